package unspool

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/capture"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// TestInternalTypesMatch is what makes the conversion in Stack.internal sound.
func TestInternalTypesMatch(t *testing.T) {
	var compare func(public, internal reflect.Type)
	compare = func(public, internal reflect.Type) {
		switch {
		case public == internal:
		case public.Kind() != internal.Kind() || public.Name() != internal.Name():
			t.Errorf("%v stands for %v", public, internal)
		case public.Kind() == reflect.Pointer || public.Kind() == reflect.Slice:
			compare(public.Elem(), internal.Elem())
		case public.Kind() == reflect.Uint8:
		case public.Kind() != reflect.Struct || public.NumField() != internal.NumField():
			t.Errorf("%v and %v differ", public, internal)
		default:
			for i := range public.NumField() {
				a, b := public.Field(i), internal.Field(i)
				if a.Name != b.Name {
					t.Errorf("field %d of %v is %s, and of %v %s", i, public, a.Name, internal, b.Name)
				}
				compare(a.Type, b.Type)
			}
		}
	}
	compare(reflect.TypeFor[Stack](), reflect.TypeFor[stacks.Stack]())
	for public, internal := range map[Kind]stacks.Kind{Call: stacks.Call, Inlined: stacks.Inlined, SignalTrampoline: stacks.SignalTrampoline} {
		if public != Kind(internal) {
			t.Errorf("%v is %d internally", public, internal)
		}
	}
}

func collect(t *testing.T, path string, opts *Options) (all []*Stack) {
	t.Helper()
	for stack, err := range File(t.Context(), path, opts) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, stack)
	}
	return all
}

// copyOf writes the snapshot of f, n times over, to where its program is not.
func copyOf(t *testing.T, f testbins.Fixture, n int) string {
	t.Helper()
	data, err := os.ReadFile(f.Snapshot)
	path := filepath.Join(t.TempDir(), "crash.jsonl")
	if err := errors.Join(err, os.WriteFile(path, []byte(strings.Repeat(string(data), n)), 0o666)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFileGivesTheFramesOfTheSource(t *testing.T) {
	for _, f := range testbins.All(t) {
		if !f.Lines {
			continue
		}
		stack := collect(t, f.Snapshot, nil)[0]
		var got []testbins.Frame
		for i, frame := range stack.Frames {
			got = append(got, testbins.Frame{
				PC: frame.PC, Exact: frame.Exact, Function: frame.Function,
				File: frame.File, Line: frame.Line, Inlined: frame.Kind == Inlined,
			})
			if frame.Kind == SignalTrampoline {
				got[i].Function = ""
			} else if frame.ELFAddr != frame.PC-f.Bias || !frame.HasELFAddr || string(frame.BuildID) != f.BuildID {
				t.Errorf("%v: frame %d is at %+v", f, i, frame.Place)
			}
		}
		if diff := cmp.Diff(f.Frames, got); diff != "" || stack.Arch != f.Arch || stack.End.Reason != unwind.Complete {
			t.Errorf("%v: %v, %v (-want +got):\n%s", f, stack.Arch, stack.End, diff)
		}
	}
}

func TestCallerOwnsEachStack(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	all := collect(t, copyOf(t, f, 2), &Options{Capture: capture.Options{Executable: f.Program}})
	all[0].Frames[0].PC = 0
	if len(all) != 2 || all[1].Frames[0].PC != f.Frames[0].PC {
		t.Errorf("got %v", all)
	}
}

func TestErrorsEndTheSequence(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	for path, want := range map[string]error{f.Program + ".absent": fs.ErrNotExist, f.Program: capture.ErrFormat} {
		yielded := 0
		for stack, err := range File(t.Context(), path, nil) {
			yielded++
			if stack != nil || !errors.Is(err, want) || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v and %v, want %v", stack, err, want)
			}
		}
		if yielded != 1 {
			t.Errorf("%s: %d results", path, yielded)
		}
	}
}

func TestCancellingEndsTheSequence(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range File(ctx, copyOf(t, testbins.Get(t, machine.AMD64, "calls-gcc"), 5), nil) {
		errs = append(errs, err)
		cancel()
	}
	if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("got %v", errs)
	}
}

func TestGivenStoreStaysOpen(t *testing.T) {
	f, store := testbins.Get(t, machine.AMD64, "calls-gcc"), module.NewStore(nil)
	defer func() { _ = store.Close() }()
	for range 2 {
		if got := collect(t, f.Snapshot, &Options{Store: store})[0].Frames[0].Function; got != f.Frames[0].Function {
			t.Errorf("got %q", got)
		}
	}
}

type oneFile string

func (path oneFile) Fetch(context.Context, module.BuildID, module.Artifact) (string, error) {
	return string(path), nil
}

func TestMissingProgramIsWarnedOfOrFetched(t *testing.T) {
	f := testbins.Get(t, machine.ARM64, "calls-gcc")
	var warnings []error
	opts := &Options{Capture: capture.Options{Warn: func(err error) { warnings = append(warnings, err) }}}
	path := copyOf(t, f, 2)

	stack := collect(t, path, opts)[0]
	if len(warnings) != 1 || !errors.Is(warnings[0], ErrNoModule) || !errors.Is(warnings[0], fs.ErrNotExist) {
		t.Errorf("the warnings are %v", warnings)
	}
	if !strings.Contains(errors.Join(warnings...).Error(), "build ID "+f.BuildID) {
		t.Errorf("%v does not give the build ID", warnings)
	}
	if top := stack.Frames[0]; stack.End.Reason != unwind.NoModule || top.HasELFAddr || !top.HasFileOffset || string(top.BuildID) != f.BuildID {
		t.Errorf("without the program, got %+v and %v", top.Place, stack.End)
	}

	warnings, opts.Fetcher = nil, oneFile(f.Program)
	if stack := collect(t, path, opts)[0]; len(stack.Frames) != len(f.Frames) || len(warnings) != 0 {
		t.Errorf("got %v and the warnings %v", stack, warnings)
	}
}

func TestWarmTraceAndWriteDoNotAllocate(t *testing.T) {
	f, store := testbins.Get(t, machine.AMD64, "signals-gcc"), module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.Open(f.Snapshot, store, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for sample, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		for _, format := range []Format{Text, JSON, Folded, Pprof} {
			tracer := NewTracer(&Options{Fetcher: oneFile(f.Program)})
			w, _ := NewWriter(io.Discard, format, &WriterOptions{Unbuffered: true})
			var stack Stack

			allocations := testing.AllocsPerRun(100, func() {
				tracer.Trace(t.Context(), &stack, sample)
				err = w.Write(&stack)
			})
			if allocations != 0 || err != nil || len(stack.Frames) != len(f.Frames) {
				t.Errorf("%s: %v allocations for %d frames, %v", format, allocations, len(stack.Frames), err)
			}
		}
	}
}

func TestProcess(t *testing.T) {
	testenv.Host(t)
	cmd := testenv.Command(t, "", testenv.Tool(t, "bash"), "-c", "echo ready; read")
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = errors.Join(stdin.Close(), cmd.Wait()) }()
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	threads := 0
	for stack, err := range Process(t.Context(), cmd.Process.Pid, nil) {
		if errors.Is(err, fs.ErrPermission) {
			testenv.Missing(t, "permission to trace a child")
		}
		if err != nil {
			t.Fatal(err)
		}
		threads++
		if stack.PID != cmd.Process.Pid || stack.Name != "bash" || stack.End.Reason != unwind.Complete {
			t.Errorf("got %v", stack)
		}
	}
	if threads != 1 {
		t.Errorf("%d threads", threads)
	}
}

func TestWriterRefusesMisuse(t *testing.T) {
	if _, err := NewWriter(io.Discard, "yaml", nil); err == nil {
		t.Error("an unknown format is taken")
	}
	var out strings.Builder
	w, _ := NewWriter(&out, Folded, nil)
	if err := w.Write(&Stack{Frames: []Frame{{}}}); err == nil {
		t.Error("a frame without a Place is taken")
	}
	made := &Stack{Frames: []Frame{{Place: &Place{Function: "f"}}}}
	if err := errors.Join(w.Write(made), w.Close(), w.Close()); err != nil || out.String() != "f 1\n" {
		t.Errorf("after two Closes, got %q, %v", &out, err)
	}
	if err := w.Write(made); err == nil {
		t.Error("a closed Writer takes a stack")
	}
}

func TestUnbufferedWritesEachStackAtOnce(t *testing.T) {
	for format, wantAtOnce := range map[Format]bool{Text: true, JSON: true, Folded: false, Pprof: false} {
		var out strings.Builder
		w, _ := NewWriter(&out, format, &WriterOptions{Unbuffered: true})
		if err := w.Write(&Stack{}); err != nil || (out.Len() > 0) != wantAtOnce {
			t.Errorf("%s: wrote %q, %v", format, &out, err)
		}
	}
}

// The stripped program has the code of calls-gcc, whose symbols say where each function starts.
func TestFunctionsOfAStrippedProgramHaveAStart(t *testing.T) {
	var starts []uint64
	for _, f := range collect(t, testbins.Get(t, machine.AMD64, "calls-gcc").Snapshot, nil)[0].Frames {
		if f.Kind == Call {
			starts = append(starts, f.ELFAddr-f.Offset)
		}
	}
	stripped := collect(t, testbins.Get(t, machine.AMD64, "calls-stripped").Snapshot, nil)[0].Frames
	for i, f := range stripped[:3] {
		if f.Function != "" || f.FunctionAddr != starts[i] {
			t.Errorf("frame %d is %q from %#x, want no name and %#x", i, f.Function, f.FunctionAddr, starts[i])
		}
	}
}
