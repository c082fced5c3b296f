package unspool_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// crashOf returns the thread of a fixture that crashed, in memory that may be changed.
func crashOf(t *testing.T, f testbins.Fixture) *capture.Sample {
	r, err := capture.Open(f.Snapshot, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		s = s.Clone()
		s.Thread.Memory = nil
		return s
	}
	t.Fatal("no sample")
	return nil
}

// loseFile makes the code of s in [start, end) that of a file which is missing.
func loseFile(s *capture.Sample, start, end uint64) {
	gone := module.NewStore(nil).Module(module.Ref{Path: "/gone"})
	s.Thread.Space = s.Thread.Space.Map(module.Mapping{Start: start, End: end, Name: "/gone", Module: gone})
}

func loseProgram(s *capture.Sample) {
	m, _ := s.Thread.Space.Find(s.Thread.Regs.PC())
	loseFile(s, m.Start, m.End)
}

// checkGuesses traces s without guessing and with it. The second must give want, and
// mark just the frames that the first lacks.
func checkGuesses(t *testing.T, what string, s *capture.Sample, want []uint64) *unspool.Stack {
	t.Helper()
	var plain, guessed unspool.Stack
	unspool.NewTracer(nil).Trace(t.Context(), &plain, s)
	unspool.NewTracer(&unspool.Options{Guess: true}).Trace(t.Context(), &guessed, s)
	var got []uint64
	for i, f := range guessed.Frames {
		if f.Kind != unspool.Inlined {
			got = append(got, f.PC)
		}
		if f.Guess != (i >= len(plain.Frames)) {
			t.Errorf("%s: frame %d is marked wrongly:\n%v", what, i, &guessed)
		}
	}
	if !slices.Equal(got, want) || len(plain.Frames) == len(guessed.Frames) {
		t.Errorf("%s: want %x, got\n%vand without guessing\n%v", what, want, &guessed, &plain)
	}
	return &guessed
}

var allArchitectures = []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64}

func TestGuessThroughAMissingProgram(t *testing.T) {
	for _, arch := range allArchitectures {
		f := testbins.Get(t, arch, "calls-fp")
		s := crashOf(t, f)
		loseProgram(s)
		got := checkGuesses(t, f.String(), s, f.PCs())
		if method := got.Frames[len(got.Frames)-1].Method; method != unwind.FramePointer {
			t.Errorf("%v: the last frame was found by %v", f, method)
		}
	}
}

func TestGuessByScanning(t *testing.T) {
	for _, arch := range allArchitectures {
		// No frame pointer is kept, and no code can be read to check an address.
		f := testbins.Get(t, arch, "calls-clang")
		s := crashOf(t, f)
		loseProgram(s)
		checkGuesses(t, f.String(), s, f.PCs())
	}
}

// smash overwrites each copy of a return address on the stack.
func smash(s *capture.Sample, pc, with uint64) {
	for word := range slices.Chunk(s.Thread.Stack.Data, 8) {
		if len(word) == 8 && binary.LittleEndian.Uint64(word) == pc {
			binary.LittleEndian.PutUint64(word, with)
		}
	}
}

func TestGuessPastASmashedFrame(t *testing.T) {
	for _, arch := range allArchitectures {
		for _, name := range []string{"calls-gcc", "calls-clang"} {
			for _, garbage := range []uint64{0x4141414141414141, 0} {
				f := testbins.Get(t, arch, name)
				s, pcs := crashOf(t, f), f.PCs()
				smash(s, pcs[2], garbage)
				got := checkGuesses(t, f.String(), s, slices.Delete(pcs, 2, 3))
				if got.End.Reason != unwind.Complete {
					t.Errorf("%v: %v", f, got.End)
				}
			}
		}
	}
}

// Whatever the stack holds, guessing ends, and leaves the frames before it alone.
func TestGuessOnShuffledStacks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, f := range testbins.All(t) {
		s, pcs := crashOf(t, f), f.PCs()
		stack := s.Thread.Stack
		plain, guessing := unspool.NewTracer(nil), unspool.NewTracer(&unspool.Options{Guess: true})
		for round := range 40 {
			if round == 20 {
				loseProgram(s)
			}
			for range 8 {
				words := []uint64{0, random.Uint64(), pcs[random.IntN(len(pcs))], stack.Addr + 8*random.Uint64N(128)}
				binary.LittleEndian.PutUint64(stack.Data[8*random.IntN(min(len(stack.Data)/8, 128)):], words[random.IntN(len(words))])
			}
			var want, got unspool.Stack
			plain.Trace(t.Context(), &want, s)
			guessing.Trace(t.Context(), &got, s)
			certain := slices.DeleteFunc(slices.Clone(got.Frames), func(f unspool.Frame) bool { return f.Guess })
			same := slices.EqualFunc(certain, want.Frames, func(a, b unspool.Frame) bool { return a.PC == b.PC })
			if !same || got.End.Reason == unwind.FrameLimit {
				t.Fatalf("%v, round %d:\n%v%v", f, round, &want, &got)
			}
		}
	}
}

func TestGuessIsMarkedInEveryFormat(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	s, pcs := crashOf(t, f), f.PCs()
	smash(s, pcs[2], 1)
	stack := checkGuesses(t, f.String(), s, slices.Delete(pcs, 2, 3))
	for format, mark := range map[unspool.Format]string{
		unspool.Text: " [guess] [by scan]\n", unspool.JSON: `"guess":true`, unspool.Folded: " guessed frames];_start;",
		unspool.Pprof: "guessed_frames", "top": "_start [guess]", "flamegraph": "_start [guess]",
	} {
		var out bytes.Buffer
		w, err := unspool.NewWriter(&out, format, nil)
		if err != nil || w.Write(stack) != nil || w.Close() != nil {
			t.Fatal(format, err)
		}
		text := out.String()
		if format == unspool.Pprof {
			p, err := profile.Parse(&out)
			if err != nil {
				t.Fatal(err)
			}
			text = p.String()
		}
		if !strings.Contains(text, mark) {
			t.Errorf("%s lacks %q:\n%.2000s", format, mark, text)
		}
	}
}
