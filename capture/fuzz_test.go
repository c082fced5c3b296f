package capture_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// Analysing code takes a hundred times as long as reading a capture, and has its
// own fuzz target.
var quickUnwinder = unwind.New(&unwind.Options{MaxFrames: 64, Methods: []unwind.Method{unwind.CFI, unwind.Signal, unwind.FramePointer}})

// exercise unwinds whatever can be read from data, and requires that it can be
// saved as a snapshot with the same registers and stacks.
func exercise(t *testing.T, data []byte) {
	samples := readStream(t, data, capture.Options{}).samples
	samples = samples[:min(len(samples), 4)]
	if len(samples) == 0 {
		return
	}
	for _, s := range samples {
		quickUnwinder.Append(nil, &s.Thread)
		s.Thread.Memory = nil // or the Writer would analyse code
	}
	back := readStream(t, snapshotOf(t, samples...), capture.Options{})
	if back.err != nil || len(back.samples) != len(samples) {
		t.Fatalf("wrote %d samples, and read %d: %v", len(samples), len(back.samples), back.err)
	}
	for i, s := range samples {
		a, b := &s.Thread, &back.samples[i].Thread
		if a.Regs != b.Regs || !slices.Equal(a.Recorded, b.Recorded) {
			t.Fatalf("sample %d changed from %+v to %+v", i, a, b)
		}
		stack := make([]byte, len(a.Stack.Data))
		if n, _ := b.Stack.ReadMemory(stack, a.Stack.Addr); n < len(stack) && b.Memory != nil {
			_, _ = b.Memory.ReadMemory(stack[n:], a.Stack.Addr+uint64(n))
		}
		if !bytes.Equal(stack, a.Stack.Data) {
			t.Fatalf("the stack of sample %d changed", i)
		}
	}
}

func FuzzSnapshot(f *testing.F) {
	for _, target := range testenv.Targets {
		f.Add(contents(f, testbins.Get(f, target.Arch, "calls-fp").Snapshot))
	}
	f.Add([]byte(everyKey))
	f.Add(compressed(f, "xz", []byte(everyKey)))
	f.Fuzz(exercise)
}

func FuzzCore(f *testing.F) {
	// Small seeds, in which most bytes are headers and notes.
	for _, core := range []*coretest.Core{sveCore(), linkedCore(f)} {
		f.Add(core.Bytes())
	}
	for _, target := range testenv.Targets {
		data := contents(f, testbins.Get(f, target.Arch, "calls-gcc").Core)
		f.Add(data[:min(len(data), 12<<10)])
	}
	f.Add(sveCore().Bytes()[:1900])
	f.Fuzz(exercise)
}

// Damage to the headers and notes of a core, where the fuzzer takes long to get.
func TestDamagedCores(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	extremes := []uint64{0, 1, 0xffff, 1 << 31, 1<<32 - 1, 1 << 40, 1 << 63, 1<<64 - 4096, 1<<64 - 1}
	for _, whole := range [][]byte{linkedCore(t).Bytes(), contents(t, testbins.Get(t, machine.RISCV64, "signals-gcc").Core)} {
		for range 1500 {
			data := slices.Clone(whole)
			for range 1 + random.IntN(3) {
				at := 4096*random.IntN(3) + 4*random.IntN(300)
				copy(data[at:], words(extremes[random.IntN(len(extremes))])[:4+4*random.IntN(2)])
			}
			exercise(t, data)
		}
	}
}
