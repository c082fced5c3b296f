//go:build linux && amd64

package goroutines_test

import (
	"bufio"
	"bytes"
	"debug/elf"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/lang/goroutines"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
)

const (
	sources  = "testdata/parked"
	stripped = "-ldflags=-s -w"
)

var host = testenv.Targets[0]

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachToolchain runs a subtest for each toolchain whose goroutines can be read.
func eachToolchain(t *testing.T, test func(*testing.T, testenv.Go)) {
	for _, toolchain := range testenv.GoToolchains() {
		if !toolchain.Before("go1.22") {
			t.Run(toolchain.Name, func(t *testing.T) { test(t, toolchain) })
		}
	}
}

// dumpCore runs a program that crashes, and returns its core and its dump.
func dumpCore(t *testing.T, program, how string, env ...string) (core, dump string) {
	if pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern"); !strings.HasPrefix(string(pattern), "core") {
		t.Skip("needs kernel.core_pattern to name a file in the working directory")
	}
	dir := t.TempDir()
	cmd := testenv.Command(t, dir, testenv.Tool(t, "sh"), "-c", `ulimit -c unlimited && GOTRACEBACK=crash exec "$@"`, "sh", program, how)
	cmd.Env = append(cmd.Env, env...)
	out, _ := cmd.CombinedOutput()
	found, _ := filepath.Glob(filepath.Join(dir, "core*"))
	if found == nil {
		t.Fatalf("no core\n%s", out)
	}
	return found[0], string(out)
}

// start runs a program until it is ready. The function ends it, and returns its dump.
func start(t *testing.T, argv ...string) (*exec.Cmd, func() string) {
	cmd := testenv.Command(t, t.TempDir(), argv...)
	cmd.Env = append(cmd.Env, "GOTRACEBACK=system")
	var dump bytes.Buffer
	cmd.Stderr = &dump
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return cmd, func() string {
		must(t, cmd.Process.Signal(syscall.SIGQUIT))
		_ = cmd.Wait() // it fails, as it was told to
		return dump.String()
	}
}

// A reading is the stacks of a capture, and the warnings about it.
type reading struct {
	stacks   []*unspool.Stack
	warnings []string
}

func read(t *testing.T, opts capture.Options, open func(*unspool.Options) iter.Seq2[*unspool.Stack, error]) (r reading) {
	opts.Warn = func(err error) { r.warnings = append(r.warnings, err.Error()) }
	for s, err := range open(&unspool.Options{Capture: opts}) {
		must(t, err)
		r.stacks = append(r.stacks, s)
	}
	return r
}

func readFile(t *testing.T, path string, withGoroutines bool) reading {
	return read(t, capture.Options{Goroutines: withGoroutines}, func(opts *unspool.Options) iter.Seq2[*unspool.Stack, error] {
		return unspool.File(t.Context(), path, opts)
	})
}

// quiet returns the stacks of a reading that must have no warnings.
func (r reading) quiet(t *testing.T) []*unspool.Stack {
	t.Helper()
	if r.warnings != nil {
		t.Errorf("warnings: %q", r.warnings)
	}
	return r.stacks
}

func (r reading) wantWarning(t *testing.T, part string) {
	t.Helper()
	if !strings.Contains(strings.Join(r.warnings, "\n"), part) {
		t.Errorf("got the warnings %q, want one with %q", r.warnings, part)
	}
}

func (r reading) goroutineCount() int {
	return len(slices.DeleteFunc(slices.Clone(r.stacks), func(s *unspool.Stack) bool { return s.Goroutine == nil }))
}

// snapshotOf saves a capture, and returns the path.
func snapshotOf(t *testing.T, reader *capture.Reader, err error) string {
	must(t, err)
	var saved bytes.Buffer
	w := capture.NewWriter(&saved)
	for s, err := range reader.Samples() {
		must(t, err)
		must(t, w.Write(s))
	}
	must(t, reader.Close())
	path := filepath.Join(t.TempDir(), "snapshot")
	must(t, os.WriteFile(path, saved.Bytes(), 0o600))
	return path
}

// builds are the kinds of program that are read on the host.
var builds = []struct {
	name  string
	cgo   bool
	flags []string
}{
	{"stripped", false, []string{stripped}},
	{"cgo", true, nil},
	{"stripped PIE with cgo", true, []string{stripped, "-buildmode=pie"}},
}

func TestCoresAndProcesses(t *testing.T) {
	eachToolchain(t, func(t *testing.T, toolchain testenv.Go) {
		for _, b := range builds {
			t.Run(b.name, func(t *testing.T) {
				program := toolchain.Build(t, host, b.cgo, sources, b.flags...)
				check := func(t *testing.T, stacks []*unspool.Stack, dump string) {
					checkAgainstDump(t, stacks, dump)
					checkThreads(t, stacks)
					if b.name == "cgo" {
						checkFramesInC(t, stacks)
					}
				}
				t.Run("core", func(t *testing.T) {
					core, dump := dumpCore(t, program, "panic")
					check(t, readFile(t, core, true).quiet(t), dump)
					reader, err := capture.Open(core, nil, &capture.Options{Goroutines: true})
					saved := readFile(t, snapshotOf(t, reader, err), false).quiet(t)
					check(t, saved, dump)
					checkMessage(t, saved, dump)
				})
				t.Run("process", func(t *testing.T) {
					cmd, quit := start(t, program, "wait")
					opts := capture.Options{Goroutines: true}
					var direct reading
					testenv.Eventually(func() bool {
						direct = read(t, opts, func(opts *unspool.Options) iter.Seq2[*unspool.Stack, error] {
							return unspool.Process(t.Context(), cmd.Process.Pid, opts)
						})
						return isSettled(direct.stacks) && isSpinning(direct.stacks)
					})
					var saved reading
					testenv.Eventually(func() bool {
						reader, err := capture.Process(t.Context(), cmd.Process.Pid, nil, &opts)
						saved = readFile(t, snapshotOf(t, reader, err), true)
						return isSpinning(saved.stacks)
					})
					dump := quit()
					for _, r := range []reading{direct, saved} {
						check(t, r.quiet(t), dump)
						if !isSpinning(r.stacks) {
							t.Error("main.spin is never on a thread")
						}
					}
				})
			})
		}
	})
}

// isSettled reports whether the main goroutine has got from printing to waiting.
func isSettled(stacks []*unspool.Stack) bool {
	main := withFunction(stacks, "main.main")
	return len(main) == 1 && main[0].TID == 0 && main[0].Goroutine.WaitReason != ""
}

// isSpinning is false for a moment whenever the scheduler preempts main.spin.
func isSpinning(stacks []*unspool.Stack) bool {
	spin := withFunction(stacks, "main.spin")
	return len(spin) == 1 && spin[0].TID != 0 && spin[0].Frames[0].Function == "main.spin" && spin[0].Goroutine.State == "running"
}

// checkThreads wants a system call on its thread, and an idle thread without a goroutine.
func checkThreads(t *testing.T, stacks []*unspool.Stack) {
	t.Helper()
	if in := withFunction(stacks, "main.block"); len(in) != 1 || in[0].TID == 0 || !in[0].Frames[0].Exact {
		t.Errorf("want one goroutine in main.block, from its thread's registers: %v", in)
	}
	if in := withFunction(stacks, "runtime.sysmon"); len(in) != 1 || in[0].Goroutine != nil {
		t.Errorf("want one thread in runtime.sysmon, with no goroutine: %v", in)
	}
}

// checkFramesInC wants the calls that the program was written to make.
func checkFramesInC(t *testing.T, stacks []*unspool.Stack) {
	t.Helper()
	for _, order := range [][]string{
		{"waitInC", "runtime.asmcgocall", "main.callC", "runtime.goexit"},
		{"main.receive", "main.backInGo", "crosscall2", "viaC", "main.throughC", "runtime.goexit"},
		{"main.receive", "main.backInGo", "crosscall2", "threadOfC"},
	} {
		has := func(s *unspool.Stack) bool {
			others := func(name string) bool { return !slices.Contains(order, name) }
			return s.Goroutine != nil && slices.Equal(slices.DeleteFunc(functionsOf(s), others), order)
		}
		if !slices.ContainsFunc(stacks, has) {
			t.Errorf("no goroutine has %q", order)
		}
	}
}

var messagePattern = regexp.MustCompile(`(?m)^(panic|fatal error): .*(\n\tpanic: .*)*`)

// checkMessage wants the dump's text on one stack, and none on the others.
func checkMessage(t *testing.T, stacks []*unspool.Stack, dump string) {
	t.Helper()
	var got []string
	for _, s := range stacks {
		if s.Message != "" {
			got = append(got, s.Message)
		}
	}
	if want := messagePattern.FindString(dump); len(got) != 1 || got[0] != want {
		t.Errorf("got the messages %q, want %q", got, want)
	}
}

func TestMessages(t *testing.T) {
	eachToolchain(t, func(t *testing.T, toolchain testenv.Go) {
		program := toolchain.Build(t, host, false, sources, stripped)
		for _, how := range []string{"nil", "nested", "again", "pointer", "unlock", "overflow", "deadlock"} {
			t.Run(how, func(t *testing.T) {
				core, dump := dumpCore(t, program, how)
				unasked := readFile(t, core, false)
				checkMessage(t, unasked.quiet(t), dump)
				if unasked.goroutineCount() != 0 {
					t.Error("goroutines are listed unasked")
				}
			})
		}
	})
}

// Each stop ends a call of epoll_wait, and the program reports each such end.
func TestProcessIsStoppedOnce(t *testing.T) {
	cmd, quit := start(t, testenv.GoToolchains()[0].Build(t, host, false, sources, stripped), "epoll")
	r := read(t, capture.Options{Goroutines: true}, func(opts *unspool.Options) iter.Seq2[*unspool.Stack, error] {
		return unspool.Process(t.Context(), cmd.Process.Pid, opts)
	})
	if stops := strings.Count(quit(), "interrupted\n"); stops > 1 || len(withFunction(r.stacks, "main.receive")) < 10 {
		t.Errorf("%d stops gave %v", stops, r.stacks)
	}
}

func TestRecordingHasNoHeap(t *testing.T) {
	recordings, _ := filepath.Glob(filepath.Join(testenv.Root(t), "internal/testbins/perf/*.data*"))
	r := readFile(t, recordings[0], true)
	r.wantWarning(t, "goroutines are read from the heap, which a perf.data does not hold: a core")
	if len(r.stacks) == 0 {
		t.Error("the samples are not given")
	}
}

// These two have no frame at the saved stack pointer.
func TestRunnable(t *testing.T) {
	eachToolchain(t, func(t *testing.T, toolchain testenv.Go) {
		core, dump := dumpCore(t, toolchain.Build(t, host, false, sources, stripped), "runnable", "GODEBUG=asyncpreemptoff=1")
		stacks := readFile(t, core, true).quiet(t)
		checkAgainstDump(t, stacks, dump)
		checkMessage(t, stacks, dump)
	})
}

// TestEmulated reads the memory of qemu, in which a program has its own addresses.
// There are no threads, so one in a system call is unwound from what its g has saved.
func TestEmulated(t *testing.T) {
	eachToolchain(t, func(t *testing.T, toolchain testenv.Go) {
		for _, tg := range testenv.Targets[1:] {
			t.Run(tg.Arch.String(), func(t *testing.T) {
				program := toolchain.Build(t, tg, true, sources, "-ldflags=-s -w -extldflags=-static")
				cmd, quit := start(t, testenv.Tool(t, tg.QEMU), program, "quiet")
				mem, err := os.Open(fmt.Sprintf("/proc/%d/mem", cmd.Process.Pid))
				must(t, err)
				defer func() { must(t, mem.Close()) }()
				p := &lang.Process{Arch: tg.Arch, Space: spaceOf(t, program), Memory: fileMemory{mem}, Live: true, Warn: func(error) {}}
				var stacks []*unspool.Stack
				testenv.Eventually(func() bool {
					stacks = traceRuntime(t, p)
					return isSettled(stacks)
				})
				checkAgainstDump(t, stacks, quit())
			})
		}
	})
}

type fileMemory struct{ *os.File }

func (m fileMemory) ReadMemory(p []byte, addr uint64) (int, error) { return m.ReadAt(p, int64(addr)) }

// spaceOf returns the address space of a static program.
func spaceOf(t *testing.T, program string) (space *module.Space) {
	f, err := elf.Open(program)
	must(t, err)
	defer func() { must(t, f.Close()) }()
	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	m := store.Module(module.Ref{Path: program})
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			space = space.Map(module.Mapping{Start: p.Vaddr, End: p.Vaddr + p.Memsz, Offset: p.Off, Name: program, Module: m})
		}
	}
	return space
}

func traceRuntime(t *testing.T, p *lang.Process) (stacks []*unspool.Stack) {
	runtime := goroutines.New()
	if !runtime.Find(p) {
		t.Fatal("the runtime is not found")
	}
	samples, tracer := runtime.Read(p), unspool.NewTracer(nil)
	var sample source.Sample
	for samples.Next(&sample) == nil {
		stack := new(unspool.Stack)
		tracer.Trace(t.Context(), stack, (*capture.Sample)(&sample))
		stacks = append(stacks, stack)
	}
	return stacks
}

func TestUnknownVersionIsRefusedByName(t *testing.T) {
	toolchain := testenv.GoToolchains()[0]
	program := toolchain.Build(t, host, false, sources, stripped)
	data, err := os.ReadFile(program)
	must(t, err)
	future := "go1.99" + toolchain.Name[len("go1.99"):]
	must(t, os.WriteFile(program, bytes.ReplaceAll(data, []byte(toolchain.Name), []byte(future)), 0o700))
	core, _ := dumpCore(t, program, "panic")

	r := readFile(t, core, true)
	r.wantWarning(t, `it was built by "`+future+`", and only go1.22 to go1.27 are known`)
	if r.goroutineCount() != 0 || len(withFunction(r.stacks, "main.main")) != 1 {
		t.Errorf("want the threads alone, got %v", r.stacks)
	}
	readFile(t, core, false).quiet(t)
}

// TestCoreWithoutHeap takes the bytes out of the segments that hold the g's, whose
// addresses are in the dump.
func TestCoreWithoutHeap(t *testing.T) {
	core, dump := dumpCore(t, testenv.GoToolchains()[0].Build(t, host, false, sources, stripped), "panic")
	threads := len(readFile(t, core, false).stacks)
	var g uint64
	_, err := fmt.Sscanf(dump[strings.Index(dump, " gp="):], " gp=%v", &g)
	must(t, err)
	headers, err := elf.Open(core)
	must(t, err)
	defer func() { must(t, headers.Close()) }()
	f, err := os.OpenFile(core, os.O_WRONLY, 0)
	must(t, err)
	const firstHeader, headerSize, fileSizeAt = 64, 56, 32
	for i, p := range headers.Progs {
		if p.Type == elf.PT_LOAD && g-p.Vaddr < p.Memsz {
			_, err := f.WriteAt(make([]byte, 8), int64(firstHeader+i*headerSize+fileSizeAt))
			must(t, err)
		}
	}
	must(t, f.Close())

	r := readFile(t, core, true)
	r.wantWarning(t, "not in the capture")
	if len(r.stacks) != threads {
		t.Errorf("got %d stacks, want those of the %d threads", len(r.stacks), threads)
	}
}

// TestCommand follows what a user does: the flag is suggested, and then given.
func TestCommand(t *testing.T) {
	core, dump := dumpCore(t, testenv.GoToolchains()[0].Build(t, host, false, sources, stripped), "panic")
	run := func(args ...string) string {
		out, err := testenv.Command(t, "", append([]string{testenv.Unspool(t)}, args...)...).CombinedOutput()
		must(t, err)
		return string(out)
	}
	want := func(got string, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(got) {
				t.Errorf("want %q in\n%s", pattern, got)
			}
		}
	}
	const suggestion = "--goroutines"
	want(run("stack", core), suggestion, "^Message: panic: out of patience$")
	want(run("doctor", core), suggestion)

	text := run("stack", "--goroutines", core)
	want(text, `^Goroutine 1 \[running\] on thread \d+`, `^Goroutine \d+ \[sleep\]$`, `^Created by goroutine 1 in main.park at \S+main.go:\d+$`)
	if got := strings.Count(text, "Goroutine "); got != len(parseDump(dump)) || strings.Contains(text, suggestion) {
		t.Errorf("got %d goroutines, want %d and no suggestion:\n%s", got, len(parseDump(dump)), text)
	}
	want(run("stack", "--goroutines", "--group", core), `^10 goroutines \[chan receive\]: \d`, `^Created in main.park`)
	want(run("stack", "--goroutines", "--group", "--format", "json", core),
		`"count":10,.*"state":"waiting","wait_reason":"chan receive","parent":1,"created_by":\{"pc":"0x.*"function":"main.park".*"goroutines":\[(\d+,){9}\d+\]`)

	threadsOnly := filepath.Join(t.TempDir(), "snapshot")
	run("snapshot", core, "-o", threadsOnly)
	want(run("stack", threadsOnly), "a snapshot has them if it is taken .* with --goroutines")
	for _, command := range []string{"stack", "snapshot"} {
		want(run(command, "-q", "--goroutines", "--python", threadsOnly), "the snapshot has no goroutines", "the snapshot has no Python frames")
	}
	whole := filepath.Join(t.TempDir(), "snapshot")
	run("snapshot", "--goroutines", core, "-o", whole)
	if text := run("stack", "--goroutines", "--thread", "0", whole); strings.Contains(text, "oroutine") {
		t.Errorf("the snapshot has its goroutines, and none is on that thread, but got\n%s", text)
	}
}
