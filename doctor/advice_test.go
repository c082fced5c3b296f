package doctor_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/doctor"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// checkRemedy holds the remedy of a problem to having one text and none of some others.
func checkRemedy(t *testing.T, findings []doctor.Finding, p doctor.Problem, want string, unwanted ...string) {
	t.Helper()
	i := slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Problem == p })
	if i < 0 {
		t.Errorf("no %s among %+v", p, findings)
		return
	}
	has := func(text string) bool { return strings.Contains(findings[i].Remedy, text) }
	if !has(want) || slices.ContainsFunc(unwanted, has) {
		t.Errorf("%s: want %q and none of %q in %q", p, want, unwanted, findings[i].Remedy)
	}
}

func TestCallerWithoutAFrameIsNoLeaf(t *testing.T) {
	gcc := []string{testenv.Targets[0].Tool(t, "gcc")}
	checkLacks(t, examine(t, compile(t, gcc, t.TempDir(), "with", "", "frameless.c")))
	m := examine(t, compile(t, gcc, t.TempDir(), "without", "-fomit-frame-pointer", "frameless.c"))
	if m.FramePointers != (doctor.Share{Have: 0, Of: 2}) {
		t.Errorf("main and caller need a frame pointer, but the share is %+v", m.FramePointers)
	}
	checkRemedy(t, m.Findings, doctor.NoFramePointers, "-fno-omit-frame-pointer", "Rust", "-C ")
}

func TestRustGetsRustFlags(t *testing.T) {
	testenv.Host(t)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "app.rs"), []byte("fn main() {}\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, testenv.Tool(t, "rustc"), "app.rs")
	for _, strip := range [][]string{{"-g"}, {"-s"}, {"-s", "-R", ".comment"}} {
		testenv.Run(t, dir, slices.Concat([]string{testenv.Tool(t, "strip"), "app"}, strip)...)
		checkRemedy(t, examine(t, filepath.Join(dir, "app")).Findings, doctor.NoLines, "-C debuginfo=1", " -g")
	}
}

func TestSplitDebugInformationNeedsNoRebuild(t *testing.T) {
	dir := t.TempDir()
	lib := compile(t, []string{testenv.Tool(t, "gcc")}, dir, "librelay.so", "-shared -fPIC", "relay.c")
	testenv.Run(t, "testdata", testenv.Tool(t, "objcopy"), "--strip-debug", "--add-gnu-debuglink=relay.c", lib)
	checkRemedy(t, examine(t, lib).Findings, doctor.NoLines, "debug package", "Compile")
}

func TestRemedyForAShortCopy(t *testing.T) {
	const larger, deep, absent = "dwarf,65528", "this deep", "such a page"
	// cut returns a sample whose first return address lies past a copy of [end-size, end).
	cut := func(end, size uint64) *capture.Sample {
		s := fixtureSample(t, machine.AMD64, "calls-gcc")
		s.Event = "cpu-clock"
		s.Thread.Regs.Set(7, end-1) // rsp
		s.Thread.Stack, s.Thread.Memory = machine.Bytes{Addr: end - size, Data: make([]byte, size)}, nil
		return s
	}
	const page = 0x7ffc0000
	for _, c := range []struct {
		samples []*capture.Sample
		want    string
	}{
		{[]*capture.Sample{cut(page+8, 4096)}, larger},
		{[]*capture.Sample{cut(page, 8192)}, larger},
		{[]*capture.Sample{cut(page+8, 4096), cut(page, 4096)}, larger},
		{[]*capture.Sample{cut(page+8, 65200)}, deep},
		{[]*capture.Sample{cut(page, 1000)}, absent},
	} {
		r := diagnose(t, c.samples, unwind.Options{})
		others := slices.DeleteFunc([]string{larger, deep, absent}, func(s string) bool { return s == c.want })
		checkRemedy(t, r.Weakest, doctor.ShortStackCopy, c.want, others...)
		if len(r.Weakest) != 1 {
			t.Errorf("want one finding, got %+v", r.Weakest)
		}
	}
}

func TestRemedyLeavesOutWhatIsInUse(t *testing.T) {
	copied := []*capture.Sample{fixtureSample(t, machine.AMD64, "calls-gcc")}
	checkRemedy(t, diagnose(t, copied, only(unwind.FramePointer)).Weakest, doctor.NoFramePointers, "leave out --methods", "dwarf")
	checkRemedy(t, diagnose(t, copied, unwind.Options{}).Modules[0].Findings, doctor.NoFramePointers, "-fno-omit-frame-pointer", "by tables")

	copied[0].Event = "cpu-clock"
	copied[0].Thread.Space = nil
	checkRemedy(t, diagnose(t, copied, unwind.Options{}).Weakest, doctor.UnmappedCode, "(-m)", "dwarf")

	root := t.TempDir()
	missing := doctor.Examine(newStore(t).Module(module.Ref{Path: "/no/such/file", Root: root}))
	checkRemedy(t, missing.Findings, doctor.MissingFile, root, "--sysroot")
}

// generatedNames names the code at each multiple of 16 above generatedAt.
type generatedNames []string

const generatedAt = 0x10000000

func (names generatedNames) Resolve(dst []symbol.Location, addr uint64) ([]symbol.Location, error) {
	return append(dst, symbol.Location{Function: names[(addr-generatedAt)/16]}), nil
}

// inRuntime diagnoses a chain of generated functions, in a process that has loaded file.
func inRuntime(t *testing.T, file string, names ...string) []doctor.Finding {
	program := newStore(t).Module(module.Ref{Path: testbins.Get(t, machine.AMD64, "calls-fp").Program})
	s := &capture.Sample{Arch: machine.AMD64}
	s.Thread.Space = s.Thread.Space.
		Map(module.Mapping{Start: 0x400000, End: 0x401000, Name: file, Module: program}).
		Map(module.Mapping{Start: generatedAt, End: 2 * generatedAt, Resolver: generatedNames(names)})
	for i := range names {
		s.Thread.Recorded = append(s.Thread.Recorded, unwind.Frame{PC: generatedAt + 16*uint64(i) + 8, Method: unwind.Recorded})
	}
	return diagnose(t, []*capture.Sample{s}, unwind.Options{}).Weakest
}

func TestRemedyIsForTheRuntimeInUse(t *testing.T) {
	checkRemedy(t, inRuntime(t, "/usr/bin/node", "", ""), doctor.NoJITSymbols, "node --perf-basic-prof", "java", "python")
	checkRemedy(t, inRuntime(t, "/lib/libjvm.so", "", ""), doctor.NoJITSymbols, "DumpPerfMapAtExit", "node", "python")
	checkRemedy(t, inRuntime(t, "/bin/python3.13", "", ""), doctor.NoJITSymbols, "-X perf", "node", "java")
	checkRemedy(t, inRuntime(t, "/bin/node_exporter", "", ""), doctor.NoJITSymbols, "perf-PID.map", "node", "java")
	checkRemedy(t, inRuntime(t, "/usr/bin/node", "", "JS:*fib"), doctor.NoJITSymbols, "recording has ended", "--perf-basic-prof")
}

func TestInterpretedJavaScript(t *testing.T) {
	const interpreter, flag = "Builtins_InterpreterEntryTrampoline", "--interpreted-frames-native-stack"
	checkRemedy(t, inRuntime(t, "node", interpreter, interpreter), doctor.InterpretedFrames, "--perf-basic-prof "+flag)
	checkRemedy(t, inRuntime(t, "node", "JS:*fib", interpreter), doctor.InterpretedFrames, flag, "--perf-basic-prof")
	if got := inRuntime(t, "node", interpreter, "JS:~fib a.js:1:13"); len(got) > 0 {
		t.Errorf("the flag is in use, yet got %+v", got)
	}
}

func TestZigGetsZigFlags(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "comment"), []byte("zig 0.15.2\x00"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, mark := range []string{"--update-section=.comment=comment", "--redefine-sym=caller=start.posixCallMainAndExit"} {
		app := compile(t, []string{testenv.Tool(t, "gcc")}, dir, "app", "-g0", "frameless.c")
		testenv.Run(t, dir, testenv.Tool(t, "objcopy"), mark, app)
		checkRemedy(t, examine(t, app).Findings, doctor.NoLines, "-fno-strip", " -g")
	}
}
