package unspool_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// sampleRunningPython returns a sample whose second and third machine frames each run a
// function, and that has one more function that no frame runs. It also returns those two frames.
func sampleRunningPython(t *testing.T) (*capture.Sample, []unwind.Frame) {
	r, err := capture.Open(testbins.Get(t, machine.AMD64, "calls-gcc").Snapshot, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		s = s.Clone()
		s.Signal, s.Event = 0, "cpu-clock"
		frames, _ := unwind.New(nil).Append(nil, &s.Thread)
		s.Interpreted = []unwind.InterpretedFrame{
			{Language: "python", Function: "first", File: "a.py", Line: 1, Anchor: frames[2].SP - 1},
			{Language: "python", Function: "second", File: "a.py", Line: 2, Anchor: frames[2].SP},
			{Language: "python", Function: "beyond", File: "a.py", Line: 3, Anchor: 1 << 62},
		}
		return s, frames[1:3]
	}
	panic("the fixture has no sample")
}

func TestInterpretedFramesStandBeforeTheFrameThatRunsThem(t *testing.T) {
	s, hosts := sampleRunningPython(t)
	tracer := unspool.NewTracer(nil)
	var stack unspool.Stack
	tracer.Trace(t.Context(), &stack, s)
	for i, name := range []string{"first", "second"} {
		at := slices.IndexFunc(stack.Frames, func(f unspool.Frame) bool { return f.PC == hosts[i].PC })
		if f := stack.Frames[at]; f.Function != name || f.Kind != unspool.Interpreted || f.Language != "python" || stack.Frames[at+1].PC != f.PC {
			t.Errorf("want %s at frame %d, got %+v", name, at, *f.Place)
		}
	}
	if last := stack.Frames[len(stack.Frames)-1]; last.Function != "beyond" || last.PC != 0 {
		t.Errorf("the last frame is %s, at %#x", last.Function, last.PC)
	}
	if allocations := testing.AllocsPerRun(10, func() { tracer.Trace(t.Context(), &stack, s) }); allocations != 0 {
		t.Errorf("a warm Trace allocates %v times", allocations)
	}

	unspool.NewTracer(&unspool.Options{Unwind: unwind.Options{MaxFrames: 3}}).Trace(t.Context(), &stack, s)
	if text := stack.String(); !strings.Contains(text, "first") || strings.Contains(text, "beyond") {
		t.Errorf("with a limit on frames:\n%s", text)
	}
}

func TestProfileKeepsEachSamplesInterpretedFrames(t *testing.T) {
	s, _ := sampleRunningPython(t)
	const count = 500
	samples := func(yield func(*capture.Sample, error) bool) {
		for line := 1; line <= count && yield(s, nil); line++ {
			s.Interpreted[0].Line = line + 1 // the sample's memory is reused
		}
	}
	seen := 0
	err := unspool.NewTracer(nil).TraceEach(t.Context(), samples, func(stack *unspool.Stack) error {
		seen++
		if !slices.ContainsFunc(stack.Frames, func(f unspool.Frame) bool { return f.Function == "first" && f.Line == seen }) {
			return fmt.Errorf("sample %d is\n%v", seen, stack)
		}
		return nil
	})
	if err != nil || seen != count {
		t.Errorf("%d stacks, and the error %v", seen, err)
	}
}

// pythonStack has a frame for each of names, which is MODULE:FUNCTION, or a Python function.
func pythonStack(names ...string) *unspool.Stack {
	stack := &unspool.Stack{End: unwind.End{Reason: unwind.Complete}}
	places := map[string]*unspool.Place{}
	sp := uint64(0x1000)
	for _, name := range names {
		f := unspool.Frame{PC: 0x400, SP: sp, Kind: unspool.Interpreted, Place: &unspool.Place{Language: "python", Function: name, File: "a.py", Line: 7}}
		if module, function, isNative := strings.Cut(name, ":"); isNative {
			f.Kind, f.Place = unspool.Call, &unspool.Place{Module: module, Function: function}
			sp += 16
		}
		if places[name] == nil {
			places[name] = f.Place
		}
		f.Place = places[name]
		stack.Frames = append(stack.Frames, f)
	}
	return stack
}

func formatted(t *testing.T, format unspool.Format, stack *unspool.Stack) string {
	var out bytes.Buffer
	w, err := unspool.NewWriter(&out, format, nil)
	if err != nil || w.Write(stack) != nil || w.Close() != nil {
		t.Fatalf("cannot write %s: %v", format, err)
	}
	return out.String()
}

func TestInterpreterIsFoldedAway(t *testing.T) {
	names := []string{
		"libc.so.6:nanosleep", "python3.12:time_sleep", "python3.12:cfunction_vectorcall_O", "inner", "python3.12:",
		"python3.12:builtin_sum", "ext.so:through", "outer", "python3.12:_PyEval_EvalFrameDefault", "app:PyRun_File", "app:main",
	}
	stack := pythonStack(names...)
	if got, want := formatted(t, unspool.Folded, stack), "main;outer;through;inner;time_sleep;nanosleep 1\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	json := formatted(t, unspool.JSON, stack)
	if strings.Count(json, `"pc"`) != len(names) || strings.Count(json, `"language":"python"`) != 2 {
		t.Errorf("JSON must have every frame: %s", json)
	}
	p, err := profile.ParseData([]byte(formatted(t, unspool.Pprof, stack)))
	if err != nil || len(p.Sample[0].Location) != 6 || p.Sample[0].Location[2].Line[0].Line != 7 || p.Sample[0].Location[2].Address != 0 {
		t.Errorf("%v\n%v", err, p)
	}

	if got := formatted(t, unspool.Folded, pythonStack("f", "python3.12:", "python3.12:_start")); got != "_start;f 1\n" {
		t.Errorf("the root is lost: %q", got)
	}

	stack.Signal = 19
	if text := stack.String(); strings.Contains(text, "cfunction_vectorcall_O") {
		t.Errorf("a thread that a debugger stopped has not crashed:\n%s", text)
	}
	stack.Signal = 11
	if text := stack.String(); !strings.Contains(text, "cfunction_vectorcall_O") || !strings.Contains(text, " in inner at a.py:7 [python]\n") {
		t.Errorf("the fault may be in the interpreter:\n%s", text)
	}
	if text := pythonStack("python3.12:_PyEval_EvalFrameDefault").String(); !strings.Contains(text, "_PyEval") {
		t.Errorf("there are no Python frames to stand for the interpreter:\n%s", text)
	}
}

func TestInterpretedFramesAtOnePCAreNoRecursion(t *testing.T) {
	var names []string
	for i := range 50 {
		names = append(names, fmt.Sprint("f", i))
	}
	if text := pythonStack(names...).String(); strings.Count(text, "[python]") != len(names) {
		t.Errorf("frames are hidden:\n%s", text)
	}
}
