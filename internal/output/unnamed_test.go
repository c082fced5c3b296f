package output

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// strippedSamples builds and strips a library of two functions. It returns two samples
// in each, at its first byte and returning to its end, and the names that they should get.
func strippedSamples(t *testing.T, flags []string, removed ...string) (samples []*capture.Sample, names []string) {
	testenv.Host(t)
	dir := t.TempDir()
	const source = "static int first(int x) { return x + 1; }\nstatic int second(int x) { return first(x) * 3; }\n"
	if err := os.WriteFile(filepath.Join(dir, "two.c"), []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, append([]string{testenv.Tool(t, "gcc"), "-shared", "-nostdlib", "-o", "named", "two.c"}, flags...)...)
	testenv.Run(t, dir, append([]string{testenv.Tool(t, "strip"), "-o", "two.so", "named"}, removed...)...)
	f, err := elf.Open(filepath.Join(dir, "named"))
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := f.Symbols()
	if err := errors.Join(err, f.Close()); err != nil {
		t.Fatal(err)
	}

	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	const base = 1 << 30
	space := (*module.Space)(nil).Map(module.Mapping{
		Start: base, End: 2 * base, Name: "two.so", Module: store.Module(module.Ref{Path: filepath.Join(dir, "two.so")}),
	})
	for _, sym := range symbols {
		if elf.ST_TYPE(sym.Info) != elf.STT_FUNC {
			continue
		}
		for _, frame := range []unwind.Frame{{PC: base + sym.Value, Exact: true}, {PC: base + sym.Value + sym.Size}} {
			frame.Method = unwind.Recorded
			samples = append(samples, &capture.Sample{Thread: unwind.Thread{Space: space, Recorded: []unwind.Frame{frame}}})
		}
		names = append(names, fmt.Sprintf("two.so+%#x", sym.Value))
	}
	return samples, names
}

func TestStrippedFunctionIsOneFrame(t *testing.T) {
	for table, c := range map[string]struct{ flags, removed []string }{
		".eh_frame":    {},
		".debug_frame": {[]string{"-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"}, []string{"--keep-section=.debug_frame"}},
		".sframe":      {[]string{"-Wa,--gsframe"}, []string{"-R", ".eh_frame", "-R", ".eh_frame_hdr"}},
	} {
		t.Run(table, func(t *testing.T) {
			samples, names := strippedSamples(t, c.flags, c.removed...)
			var folded strings.Builder
			w, trace := NewFolded(&folded), newTracer()
			for _, s := range samples {
				if err := w.Write(trace(s)); err != nil {
					t.Fatal(err)
				}
			}
			if want := names[0] + " 2\n" + names[1] + " 2\n"; w.Flush() != nil || folded.String() != want {
				t.Errorf("got %q, want %q", &folded, want)
			}

			p := parsePprof(t, samples...)
			var got []string
			for _, f := range p.Function {
				got = append(got, f.Name)
			}
			if !slices.Equal(got, names) || len(p.Location) != len(samples) || p.Mapping[0].HasFunctions {
				t.Errorf("want the functions %q, a location for each sample, and a mapping that is left to pprof; got\n%v", names, p)
			}
		})
	}
}
