//go:build linux && amd64

package gorule_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/lang/goroutines"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// crashes gives for each argument of testdata/crash the functions that its stack
// must have, in this order. Those in C have lost their names.
var crashes = map[string]string{
	"abort": "runtime.sigtramp runtime.asmcgocall runtime.cgocall main._Cfunc_dieInC main.die main.main runtime.goexit",
	"callback": "runtime.sigtramp runtime.asmcgocall main.die main.backInGo runtime.cgocallback crosscall2 " +
		"main.backInGo crosscall2 runtime.asmcgocall main._Cfunc_viaC main.main runtime.goexit",
	"thread": "runtime.sigtramp runtime.asmcgocall main.die main.backInGo runtime.cgocallback crosscall2",
	"fault":  "runtime.sigtramp runtime.asmcgocall main._Cfunc_faultInC main.die main.main runtime.goexit",
	"nil":    "runtime.fatalpanic runtime.gopanic runtime.sigpanic main.die main.main runtime.goexit",
	"fatal":  "runtime.systemstack runtime.fatalthrow main.die main.main runtime.goexit",
}

// TestCores unwinds the cores of a stripped program. qemu-user writes none for riscv64.
func TestCores(t *testing.T) {
	for _, toolchain := range testenv.GoToolchains() {
		for _, tg := range testenv.Targets[:2] {
			if tg.QEMU != "" && !toolchain.Thorough {
				continue
			}
			t.Run(toolchain.Name+"/"+tg.Arch.String(), func(t *testing.T) {
				argv := []string{toolchain.Build(t, tg, true, "testdata/crash", "-ldflags=-s -w")}
				if tg.QEMU != "" {
					argv = []string{testenv.Tool(t, tg.QEMU), "-L", tg.Sysroot, argv[0]}
				}
				for how, want := range crashes {
					// qemu's cores are slow to write. TestEmulatedCrashes has the other ways.
					if tg.QEMU != "" && how != "callback" {
						continue
					}
					t.Run(how, func(t *testing.T) { checkCrash(t, tg, argv, how, want) })
				}
			})
		}
		if toolchain.Thorough {
			t.Run(toolchain.Name+"/c-shared", func(t *testing.T) {
				host := testenv.Targets[0]
				library := toolchain.Build(t, host, true, "testdata/crash", "-buildmode=c-shared", "-ldflags=-s -w")
				testenv.Run(t, "", host.Tool(t, "gcc"), "-o", library+"-host", "testdata/host.c", library)
				checkCrash(t, host, []string{library + "-host"}, "", "abort dieInC runtime.asmcgocall main.die crosscall2 viaC main _start")
			})
		}
	}
}

// TestEmulatedCrashes stops the program where it would dump core.
func TestEmulatedCrashes(t *testing.T) {
	for _, tg := range testenv.Targets[1:] {
		t.Run(tg.Arch.String(), func(t *testing.T) { checkEmulatedCrashes(t, tg) })
	}
}

func checkEmulatedCrashes(t *testing.T, tg testenv.Target) {
	for _, toolchain := range testenv.GoToolchains() {
		if !toolchain.Thorough {
			continue
		}
		path := toolchain.Build(t, tg, true, "testdata/crash", "-ldflags=-s -w -extldflags=-static")
		for how, want := range crashes {
			t.Run(toolchain.Name+"/"+how, func(t *testing.T) {
				e := startEmulated(t, tg, []string{"GOTRACEBACK=crash", "GODEBUG=asyncpreemptoff=1"}, path, how)
				if how == "fault" { // any thread may be the one to abort
					e.runUntil(syscall.SIGSEGV)
				} else {
					e.runUntil(syscall.SIGABRT)
				}
				store := module.NewStore(nil)
				defer func() { _ = store.Close() }()
				stack, end := stackOf(&unwind.Thread{Regs: e.regs(), Space: e.space(store), Memory: e})
				if end.Reason != unwind.Complete {
					t.Error(end)
				}
				output, err := os.ReadFile(e.stderr)
				must(t, err)
				checkStack(t, stack, strings.TrimPrefix(want, "runtime.sigtramp"), string(output))
				if !toolchain.Before("go1.22") {
					checkMessage(t, e, e.space(store), string(output))
				}
			})
		}
	}
}

// checkMessage wants the text of a panic or a fatal error as the program printed it.
// Package goroutines has no other way to the registers of an emulated thread.
func checkMessage(t *testing.T, e *emulated, space *module.Space, output string) {
	thread := source.Sample{Thread: unwind.Thread{Regs: e.regs(), Space: space}}
	p := &lang.Process{Arch: e.arch, Space: space, Memory: e, Threads: []source.Sample{thread}}
	if runtime := goroutines.NewMessages(); runtime.Find(p) {
		runtime.Read(p)
	}
	if want := regexp.MustCompile(`(?m)^(panic|fatal error): .*`).FindString(output); p.Threads[0].Message != want {
		t.Errorf("got the message %q, want %q", p.Threads[0].Message, want)
	}
}

// dumpCore runs a program that crashes, and returns its core and its output.
func dumpCore(t *testing.T, argv []string) (core, output string) {
	if pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern"); !strings.HasPrefix(string(pattern), "core") {
		t.Skip("needs kernel.core_pattern to name a file in the working directory")
	}
	dir := t.TempDir()
	script := `ulimit -c unlimited && GOTRACEBACK=crash exec "$@"`
	if strings.Contains(filepath.Base(argv[0]), "qemu") { // keep the emulator's own core small
		script = "echo 0 >/proc/self/coredump_filter && " + script
	}
	out, _ := testenv.Command(t, dir, append([]string{testenv.Tool(t, "sh"), "-c", script, "sh"}, argv...)...).CombinedOutput()
	for _, pattern := range []string{"qemu_*.core", "core*"} {
		if found, _ := filepath.Glob(filepath.Join(dir, pattern)); found != nil {
			return found[0], string(out)
		}
	}
	t.Fatalf("no core\n%s", out)
	return "", ""
}

func checkCrash(t *testing.T, tg testenv.Target, argv []string, how, want string) {
	core, output := dumpCore(t, append(slices.Clone(argv), how))
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	reader, err := capture.Open(core, store, &capture.Options{Root: tg.Sysroot, Executable: argv[len(argv)-1]})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()

	// The runtime passes the signal from thread to thread, so the first need not be the one.
	var crashed []symbol.Location
	for sample, err := range reader.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		stack, end := stackOf(&sample.Thread)
		names := functions(stack)
		if slices.Contains(names, "main.die") {
			crashed = stack
		}
		idle := end.Reason == unwind.OtherStack && slices.Contains(names, "runtime.schedule")
		if i := slices.Index(names, "runtime.mcall"); i >= 0 && slices.Contains(names[i:], "runtime.mstart") {
			t.Errorf("thread %d: the system stack is taken for a goroutine's\n%s", sample.TID, names)
		}
		if end.Reason != unwind.Complete && !idle {
			t.Errorf("thread %d: %v\n%s", sample.TID, end, names)
		}
	}
	checkStack(t, crashed, want, output)
}

func stackOf(thread *unwind.Thread) (stack []symbol.Location, end unwind.End) {
	frames, end := unwind.New(nil).Append(nil, thread)
	symbolizer := symbol.New(nil)
	for _, f := range frames {
		stack, _ = symbolizer.AppendProcess(stack, thread.Space, f.Addr()) // libc may have no names
	}
	return stack, end
}

func checkStack(t *testing.T, stack []symbol.Location, want, output string) {
	if !isSubsequence(strings.Fields(want), functions(stack)) {
		t.Fatalf("got  %s\nwant %s", functions(stack), want)
	}
	checkCallers(t, stack, output)
}

func functions(stack []symbol.Location) (names []string) {
	for _, loc := range stack {
		names = append(names, loc.Function)
	}
	return names
}

func isSubsequence(part, whole []string) bool {
	for _, s := range whole {
		if len(part) > 0 && part[0] == s {
			part = part[1:]
		}
	}
	return len(part) == 0
}

// checkCallers compares the callers of main.die with the runtime's. Those leave
// out C, the code between it and Go, and the compiler's wrappers.
func checkCallers(t *testing.T, stack []symbol.Location, output string) {
	var got []string
	inC := false
	for _, loc := range stack[slices.Index(functions(stack), "main.die")+1:] {
		switch loc.Function {
		case "crosscall2":
			inC = true
		case "runtime.cgocall":
			inC = false
		}
		if !inC && loc.File != "<autogenerated>" {
			got = append(got, fmt.Sprintf("caller %s %s %d", loc.Function, loc.File, loc.Line))
		}
	}
	// The runtime also has stand-ins for the frames under a callback.
	want := slices.DeleteFunc(regexp.MustCompile(`(?m)^caller .*`).FindAllString(output, -1), func(line string) bool {
		return strings.Contains(line, "systemstack_switch") || (inC && strings.Contains(line, "runtime.goexit"))
	})
	if len(want) < 3 || !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
