package doctor_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"iter"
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
	"example.com/unspool/unwind"
)

func open(t *testing.T, path string) *capture.Reader {
	t.Helper()
	r, err := capture.Open(path, newStore(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func clones(t *testing.T, r *capture.Reader) (samples []*capture.Sample) {
	t.Helper()
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		samples = append(samples, s.Clone())
	}
	return samples
}

func sequence(samples []*capture.Sample, last error) iter.Seq2[*capture.Sample, error] {
	return func(yield func(*capture.Sample, error) bool) {
		for _, s := range samples {
			if !yield(s, nil) {
				return
			}
		}
		if last != nil {
			yield(nil, last)
		}
	}
}

func diagnose(t *testing.T, samples []*capture.Sample, opts unwind.Options) *doctor.Report {
	t.Helper()
	r, err := doctor.Diagnose(sequence(samples, nil), &doctor.Options{Unwind: opts})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func only(methods ...unwind.Method) unwind.Options { return unwind.Options{Methods: methods} }

func fixtureSample(t *testing.T, arch machine.Arch, name string) *capture.Sample {
	return clones(t, open(t, testbins.Get(t, arch, name).Snapshot))[0]
}

// remap changes the one mapping of a fixture's sample.
func remap(s *capture.Sample, change func(*module.Mapping)) {
	m, _ := s.Thread.Space.Find(s.Thread.Regs.PC())
	change(&m)
	s.Thread.Space = s.Thread.Space.Map(m)
}

func TestWeakestLink(t *testing.T) {
	for _, target := range testenv.Targets {
		f, store := testbins.Get(t, target.Arch, "calls-gcc"), newStore(t)
		use := func(path string) func(*capture.Sample) {
			return func(s *capture.Sample) {
				remap(s, func(m *module.Mapping) {
					m.Module = store.Module(module.Ref{Path: path, BuildID: module.BuildID(f.BuildID)})
				})
			}
		}
		// The riscv64 program faults after it has restored s0, which no build can help.
		var inEpilogue []doctor.Problem
		if f.Arch == machine.RISCV64 {
			inEpilogue = []doctor.Problem{doctor.TooFewMethods}
		}
		for _, c := range []struct {
			fixture string
			opts    unwind.Options
			change  func(*capture.Sample)
			want    []doctor.Problem
			remedy  string // of the first
		}{
			{fixture: "calls-gcc"},
			{fixture: "calls-nodebug"},
			{fixture: "signals-gcc"},
			{fixture: "calls-fp", opts: only(unwind.FramePointer), want: inEpilogue},
			{fixture: "calls-stripped", want: []doctor.Problem{doctor.NoSymbols}, remedy: testbins.Get(t, f.Arch, "calls-stripped").BuildID},
			{fixture: "calls-gcc", opts: only(unwind.FramePointer), want: []doctor.Problem{doctor.NoFramePointers}, remedy: "-fno-omit-frame-pointer"},
			{fixture: "calls-fp", opts: only(unwind.CFI), want: []doctor.Problem{doctor.NoUnwindTables}, remedy: "-fasynchronous-unwind-tables"},
			{fixture: "signals-gcc", opts: only(unwind.CFI), want: []doctor.Problem{doctor.TooFewMethods}, remedy: "--methods"},
			{fixture: "calls-gcc", opts: unwind.Options{MaxFrames: 2}, want: []doctor.Problem{doctor.FrameLimit}, remedy: "--max-frames"},
			{fixture: "calls-gcc", change: use(filepath.Join(t.TempDir(), "gone")), want: []doctor.Problem{doctor.MissingFile}, remedy: "--sysroot"},
			{fixture: "calls-gcc", change: use(testbins.Get(t, f.Arch, "calls-clang").Program), want: []doctor.Problem{doctor.WrongFile}, remedy: f.BuildID},
			{fixture: "calls-gcc", change: use(f.Snapshot), want: []doctor.Problem{doctor.BadFile}, remedy: "whole copy"},
			{fixture: "calls-gcc", want: []doctor.Problem{doctor.ShortStackCopy}, remedy: "dwarf,65528", change: func(s *capture.Sample) {
				s.Thread.Stack.Data, s.Thread.Memory = s.Thread.Stack.Data[:s.Thread.Regs.SP()-s.Thread.Stack.Addr+64], nil
			}},
			{fixture: "calls-gcc", want: []doctor.Problem{doctor.NoJITSymbols, doctor.NoJITUnwinding}, remedy: "perf-PID.map", change: func(s *capture.Sample) {
				remap(s, func(m *module.Mapping) { m.Module, m.Name = nil, "" })
			}},
			{fixture: "calls-gcc", want: []doctor.Problem{doctor.NoKernelSymbols}, remedy: "--kallsyms", change: func(s *capture.Sample) {
				s.Thread.Recorded = []unwind.Frame{{PC: 0xffffffff81000010, Method: unwind.Recorded, Exact: true}}
			}},
		} {
			s := fixtureSample(t, f.Arch, c.fixture)
			if c.change != nil {
				c.change(s)
			}
			r := diagnose(t, []*capture.Sample{s, s}, c.opts)
			var got []doctor.Problem
			for _, link := range r.Weakest {
				got = append(got, link.Problem)
			}
			ok := slices.Equal(slices.Sorted(slices.Values(got)), c.want)
			if ok && c.want != nil {
				ok = strings.Contains(r.Weakest[slices.Index(got, c.want[0])].Remedy, c.remedy)
			}
			if !ok {
				t.Errorf("%v/%s %v: want %v with %q in the remedy, got %+v", f.Arch, c.fixture, c.opts.Methods, c.want, c.remedy, r.Weakest)
			}
		}
	}
}

func TestLinksAreCountedAndRanked(t *testing.T) {
	stripped, cut := fixtureSample(t, machine.AMD64, "calls-stripped"), fixtureSample(t, machine.AMD64, "calls-gcc")
	cut.Thread.Stack.Data, cut.Thread.Memory = cut.Thread.Stack.Data[:cut.Thread.Regs.SP()-cut.Thread.Stack.Addr+64], nil
	depth := len(testbins.Get(t, machine.AMD64, "calls-stripped").PCs())
	for _, c := range []struct {
		stripped, cut int
		worst         doctor.Problem
	}{{9, 1, doctor.NoSymbols}, {1, 9, doctor.ShortStackCopy}} {
		damage := errors.New("cut off")
		samples := append(slices.Repeat([]*capture.Sample{stripped}, c.stripped), slices.Repeat([]*capture.Sample{cut}, c.cut)...)
		r, err := doctor.Diagnose(sequence(samples, damage), nil)
		if !errors.Is(err, damage) || r.Stacks != 10 || r.Ends[unwind.Truncated] != c.cut || r.Unnamed != c.stripped*depth || len(r.Modules) != 2 ||
			len(r.Weakest) != 2 || r.Weakest[0].Problem != c.worst ||
			r.Weakest[0].Stacks+r.Weakest[1].Stacks != c.cut || r.Weakest[0].Frames+r.Weakest[1].Frames != r.Unnamed {
			t.Errorf("%+v: got %+v, %v", c, r, err)
		}
	}
}

// What the kernel records of code without frame pointers is the first frame,
// and perhaps a word that is no address.
func TestRecordedChains(t *testing.T) {
	pcs := testbins.Get(t, machine.AMD64, "calls-gcc").PCs()
	chain := func(name string, pcs ...uint64) *capture.Sample {
		s := fixtureSample(t, machine.AMD64, name)
		s.Thread = unwind.Thread{Space: s.Thread.Space}
		for i, pc := range pcs {
			s.Thread.Recorded = append(s.Thread.Recorded, unwind.Frame{PC: pc, Method: unwind.Recorded, Exact: i == 0})
		}
		return s
	}
	lone, astray := chain("calls-gcc", pcs[0]), chain("calls-gcc", pcs[0], 0x1234)
	inLibc := chain("calls-gcc", pcs[0], pcs[1])
	m, _ := inLibc.Thread.Space.Find(pcs[0])
	m.Name = "/lib/libc.so.6"
	inLibc.Thread.Space = inLibc.Thread.Space.Map(m)
	for name, c := range map[string]struct {
		samples []*capture.Sample
		want    []doctor.Problem
	}{
		"no call graph":      {[]*capture.Sample{lone, lone}, []doctor.Problem{doctor.NoCallGraph, doctor.NoFramePointers}},
		"astray":             {[]*capture.Sample{lone, astray}, []doctor.Problem{doctor.NoFramePointers}},
		"inside a C library": {[]*capture.Sample{inLibc}, []doctor.Problem{doctor.NoFramePointers}},
		"whole":              {[]*capture.Sample{chain("calls-fp", testbins.Get(t, machine.AMD64, "calls-fp").PCs()...)}, nil},
	} {
		r := diagnose(t, c.samples, unwind.Options{})
		if !slices.EqualFunc(r.Weakest, c.want, func(f doctor.Finding, p doctor.Problem) bool { return f.Problem == p && f.Stacks == r.Stacks }) {
			t.Errorf("%s: want %v to break every stack, got %+v", name, c.want, r.Weakest)
		}
	}
}

// throughLibrary builds a program that has everything, and a library that
// lacks only frame pointers.
func throughLibrary(t *testing.T) (program, library string) {
	gcc, dir := []string{testenv.Tool(t, "gcc")}, t.TempDir()
	library = compile(t, gcc, dir, "librelay.so", "-shared -fPIC -fomit-frame-pointer", "relay.c")
	return compile(t, gcc, dir, "app", "", "app.c", library), library
}

func checkBlamesLibrary(t *testing.T, r *doctor.Report, program, library string) {
	t.Helper()
	if len(r.Weakest) == 0 || r.Weakest[0].Module != library || r.Weakest[0].Problem != doctor.NoFramePointers || r.Weakest[0].Stacks < r.Stacks*9/10 {
		t.Errorf("want %s to break nearly all of %d stacks, got %+v", library, r.Stacks, r.Weakest)
	}
	for name, lacks := range map[string][]doctor.Problem{program: nil, library: {doctor.NoFramePointers}} {
		i := slices.IndexFunc(r.Modules, func(m doctor.Module) bool { return m.Name == name })
		if i < 0 {
			t.Fatalf("%s is not among %+v", name, r.Modules)
		}
		checkLacks(t, r.Modules[i], lacks...)
	}
}

// asleep starts a program, and copies its threads once it has printed a line and gone to sleep.
func asleep(t *testing.T, program string) []*capture.Sample {
	t.Helper()
	cmd := testenv.Command(t, ".", program)
	stdout, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if !testenv.Eventually(func() bool { return allThreadsSleep(cmd.Process.Pid) }) {
		t.Fatalf("%s does not go to sleep", program)
	}
	r, err := capture.Process(t.Context(), cmd.Process.Pid, newStore(t), nil)
	if errors.Is(err, os.ErrPermission) {
		testenv.Missing(t, "permission to use ptrace")
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return clones(t, r)
}

func allThreadsSleep(pid int) bool {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	for _, path := range paths {
		if status, _ := os.ReadFile(path); !bytes.Contains(status, []byte("\nState:\tS")) {
			return false
		}
	}
	return true
}

func TestIdleGoThreadsAreNoWeakLink(t *testing.T) {
	testenv.Host(t)
	program := testenv.Go{}.Build(t, testenv.Targets[0], false, "testdata/idle")
	r := diagnose(t, asleep(t, program), unwind.Options{})
	for try := 0; r.Ends[unwind.OtherStack] == 0 && try < 20; try++ { // a busy host may not have let a thread go idle
		r = diagnose(t, asleep(t, program), unwind.Options{})
	}
	if r.Ends[unwind.OtherStack] == 0 || slices.ContainsFunc(r.Weakest, func(f doctor.Finding) bool { return f.Problem == doctor.OtherStack }) {
		t.Errorf("ends %v, weakest %+v", r.Ends, r.Weakest)
	}
}

// The process sleeps in the C library, which has no frame pointers either.
func TestLibraryWithoutFramePointersInAProcess(t *testing.T) {
	program, library := throughLibrary(t)
	samples := asleep(t, program)
	checkBlamesLibrary(t, diagnose(t, samples, only(unwind.FramePointer)), program, library)

	all := diagnose(t, samples, unwind.Options{})
	if all.Ends[unwind.Complete] != 1 || slices.ContainsFunc(all.Weakest, func(f doctor.Finding) bool { return f.Stacks > 0 }) {
		t.Errorf("with the default methods: %+v", all)
	}
}

func TestLibraryWithoutFramePointersInAProfile(t *testing.T) {
	program, library := throughLibrary(t)
	perf, dir := testenv.Perf(t), t.TempDir()
	record := func(callGraph string) []*capture.Sample {
		testenv.Run(t, dir, perf, "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "1000", "--call-graph", callGraph, "-o", callGraph, program, "spin")
		return clones(t, open(t, filepath.Join(dir, callGraph)))
	}
	samples := record("dwarf")
	checkBlamesLibrary(t, diagnose(t, samples, only(unwind.FramePointer)), program, library)
	if all := diagnose(t, samples, unwind.Options{}); all.Ends[unwind.Complete] != all.Stacks {
		t.Errorf("with the default methods: %v, %+v", all.Ends, all.Weakest)
	}
	// Here the kernel has walked the stacks, and there is nothing to compare with.
	checkBlamesLibrary(t, diagnose(t, record("fp"), unwind.Options{}), program, library)
}
