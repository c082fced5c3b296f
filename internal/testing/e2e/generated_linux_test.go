package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/testenv"
)

// wantInEveryCapture runs a program that ends in stop.h's function. Its core, the
// running process and the snapshots of both must show those callers, and no warning.
func (w workshop) wantInEveryCapture(command, callers string) (live []stack) {
	w.Helper()
	s := newInspector(w)
	fromCore := s.open(w.crash(command))
	fromCore[0].want(w, "stop "+callers)
	wantSameFromSnapshot(w, fromCore)

	c := w.start(append([]string{"env", "WAIT=1"}, strings.Fields(command)...)...)
	if strings.HasSuffix(command, " map") {
		w.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/perf-%d.map", c.pid)) })
	}
	c.await("State", "S")
	live = s.process(c.pid)
	live[0].want(w, "... stop "+callers)
	wantSameFromSnapshot(w, live)
	if len(s.warnings) > 0 {
		w.Errorf("got warnings: %q", s.warnings)
	}
	return live
}

func TestGeneratedCodeInEveryCapture(t *testing.T) {
	for mode, callers := range map[string]string{
		"bare": "?? ?? main",
		"map":  "compiled interpreter main",
		"dump": "?? interpreter main",
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.build("gcc generated.c")
			w.wantInEveryCapture("./prog "+mode, callers)
		})
	}
}

func TestGDBJITInterface(t *testing.T) {
	for _, kind := range []string{"mcjit", "orc"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.run("clang-19 -fPIC -S -emit-llvm -o prog.ll jitted.c")
			st := w.wantInEveryCapture(testenv.Tool(t, "lli-19")+" --jit-kind="+kind+" prog.ll", "folded middle main")[0]

			caller := st.frames[slices.Index(st.names, "stop")+1]
			got, err := newInspector(t).symbolizer.AppendProcess(nil, st.Thread.Space, caller.Addr())
			if err != nil || len(got) != 2 || !strings.HasSuffix(got[0].File, "jitted.c") || got[0].Line != 5 || got[1].Line != 9 {
				t.Errorf("got %+v, %v; want lines 5 and 9 of jitted.c", got, err)
			}
		})
	}
}

func TestTextOnAnonymousPages(t *testing.T) {
	for _, build := range []string{"gcc", "gcc -no-pie -Wl,-z,noseparate-code", "clang-19 -fuse-ld=lld"} {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.build(build + " moved.c")
			w.wantInEveryCapture("./prog", "main")
		})
	}
}

func TestImageInsideAnotherFile(t *testing.T) {
	for _, outer := range []string{"archive", "program"} {
		t.Run(outer, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.build("gcc embedding.c")
			w.run("gcc -DPLUGIN -fPIC -shared -nostdlib -Wl,-e,plugin_entry -o plugin.so embedding.c")
			path, data := "app.zip", []byte("PK\x03\x04")
			if outer == "program" {
				path, data = "prog", capturetest.Contents(t, w.path("prog"))
			}
			// The second copy is the one that runs.
			var offset int
			for range 2 {
				data = append(data, make([]byte, -len(data)&4095)...)
				offset = len(data)
				data = append(data, capturetest.Contents(t, w.path("plugin.so"))...)
			}
			capturetest.PutFile(t, w.path(path), data)
			w.wantInEveryCapture(fmt.Sprint("./prog ", path, " ", offset), "plugin_inner plugin_entry main")
		})
	}
}
