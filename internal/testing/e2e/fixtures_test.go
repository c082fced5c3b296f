package e2e

import (
	"bytes"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// wantFixture requires the frames of the sources, with as much of their names
// and lines as the program kept.
func wantFixture(t *testing.T, f testbins.Fixture, path string) []stack {
	t.Helper()
	s := newInspector(t)
	stacks := s.open(path)
	st := stacks[0]
	var want, got []testbins.Frame
	for _, frame := range f.Frames {
		if !f.Symbols {
			frame.Function = ""
		}
		if !f.Lines {
			frame.File, frame.Line = "", 0
		}
		if f.Lines || !frame.Inlined {
			want = append(want, frame)
		}
	}
	for _, frame := range st.frames {
		locations, _ := s.symbolizer.AppendProcess(nil, st.Thread.Space, frame.Addr())
		for _, l := range locations {
			if l.Function == "restorer" { // x86-64's trampoline is in the program
				l.Function = ""
			}
			got = append(got, testbins.Frame{PC: frame.PC, Exact: frame.Exact, Function: l.Function, File: l.File, Line: l.Line, Inlined: l.Inlined})
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || st.end.Reason != unwind.Complete {
		t.Errorf("ended: %v\n(-want +got):\n%s", st.end, diff)
	}
	return stacks
}

func TestFixtures(t *testing.T) {
	for _, f := range testbins.All(t) {
		t.Run(f.String(), func(t *testing.T) {
			wantSameFromSnapshot(t, wantFixture(t, f, f.Snapshot))
			if f.Core != "" {
				wantSameFromSnapshot(t, wantFixture(t, f, f.Core))
			}
		})
	}
}

// The second sample of each frozen snapshot has the keys that a crash has no use for.
func TestFrozenSnapshots(t *testing.T) {
	for _, f := range testbins.Frozen(t) {
		t.Run(f.String(), func(t *testing.T) {
			stacks := wantFixture(t, f, f.Snapshot)
			if crash := stacks[0]; crash.PID != 100 || crash.TID != 100 || crash.Name != f.Name || crash.Signal != 11 || len(stacks) != 2 {
				t.Fatalf("got %d samples, the first %+v", len(stacks), crash.Sample)
			}
			st := stacks[1]
			if !slices.Equal(st.names, []string{"schedule", "inner", "generated", "main"}) || st.end.Reason != unwind.RecordedOnly ||
				st.TID != 101 || st.Time != 1_500_000_000 || st.Event != "cpu-clock" || st.Weight != 250_000 {
				t.Errorf("got %v in %+v", st, st.Sample)
			}
		})
	}
}

// A copy of the stack that is cut at any length gives a prefix of the whole
// stack, and says that it is complete only if it is.
func TestEveryCutOfAStack(t *testing.T) {
	for _, f := range testbins.All(t) {
		t.Run(f.String(), func(t *testing.T) {
			s := newInspector(t)
			whole := s.open(f.Snapshot)[0]
			thread := whole.Thread
			var frames []unwind.Frame
			for size := range len(whole.Thread.Stack.Data) {
				thread.Stack.Data = whole.Thread.Stack.Data[:size]
				var end unwind.End
				frames, end = s.unwinder.Append(frames[:0], &thread)
				isPrefix := len(frames) <= len(whole.frames) && slices.Equal(frames, whole.frames[:len(frames)])
				shortWithoutSayingSo := len(frames) < len(whole.frames) && end.Reason != unwind.Truncated
				if !isPrefix || shortWithoutSayingSo {
					t.Fatalf("%d bytes give %v: %v\nand all give %v", size, frames, end, whole.frames)
				}
			}
		})
	}
}

// scatteredMemory is a Memory of a caller's own, of which the Writer knows nothing.
type scatteredMemory []machine.Memory

func (m scatteredMemory) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for _, part := range m {
		n, err = part.ReadMemory(p, addr)
		if n > 0 {
			break
		}
	}
	return n, err
}

// Any sequence of samples, of any processes, with stacks that are cut or damaged
// and held anywhere, is the same after being written and read.
func TestSnapshotRoundTrip(t *testing.T) {
	s := newInspector(t)
	var originals []*capture.Sample
	for _, f := range testbins.All(t) {
		originals = append(originals, s.open(f.Snapshot)[0].Sample)
	}
	samples := rapid.Custom(func(t *rapid.T) *capture.Sample {
		s := rapid.SampledFrom(originals).Draw(t, "fixture").Clone()
		s.PID, s.TID, s.Signal = rapid.IntRange(-1, 2).Draw(t, "pid"), int(rapid.Int32().Draw(t, "tid")), rapid.IntRange(0, 64).Draw(t, "signal")
		s.Name, s.Event, s.Weight = rapid.String().Draw(t, "name"), rapid.String().Draw(t, "event"), rapid.Uint64().Draw(t, "weight")
		for _, pc := range rapid.SliceOfN(rapid.Uint64(), 0, 3).Draw(t, "recorded") {
			s.Thread.Recorded = append(s.Thread.Recorded, unwind.Frame{PC: pc, Method: unwind.Recorded, Exact: rapid.Bool().Draw(t, "exact")})
		}
		stack := &s.Thread.Stack
		place := rapid.IntRange(0, len(stack.Data)-1)
		for range rapid.IntRange(0, 3).Draw(t, "damage") {
			stack.Data[place.Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		if rest := *stack; rapid.Bool().Draw(t, "cut") {
			stack.Data = stack.Data[:place.Draw(t, "length")]
			if s.Thread.Memory != nil && rapid.Bool().Draw(t, "rest is elsewhere") {
				s.Thread.Memory, s.Ranges = scatteredMemory{&rest, s.Thread.Memory}, nil
			}
		}
		return s
	})
	for seed := range 40 {
		written := rapid.SliceOfN(samples, 1, 8).Example(seed)
		var out bytes.Buffer
		w := capture.NewWriter(&out)
		for _, sample := range written {
			if err := w.Write(sample); err != nil {
				t.Fatal(err)
			}
		}
		read := s.read(capture.NewReader(&out, s.store, nil))
		if len(read) != len(written) {
			t.Fatalf("seed %d: wrote %d samples and read %d", seed, len(written), len(read))
		}
		for i, want := range written {
			got := read[i]
			frames, end := s.unwinder.Append(nil, &want.Thread)
			if !slices.Equal(got.frames, frames) || got.end.Reason != end.Reason {
				t.Errorf("seed %d, sample %d: got %v (%v)\nwant %v (%v)", seed, i, got.frames, got.end, frames, end)
			}
			attributes := func(s *capture.Sample) []any { return []any{s.Arch, s.PID, s.TID, s.Signal, s.Name, s.Event, s.Weight} }
			if diff := cmp.Diff(attributes(want), attributes(got.Sample)); diff != "" || got.Thread.Regs != want.Thread.Regs {
				t.Errorf("seed %d, sample %d (-want +got):\n%s", seed, i, diff)
			}
		}
	}
}
