package core_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

func FuzzCore(f *testing.F) {
	// Small seeds, in which most bytes are headers and notes.
	for _, core := range []*coretest.Core{sveCore(), linkedCore(f)} {
		f.Add(core.Bytes())
	}
	for _, target := range testenv.Targets {
		data := capturetest.Contents(f, testbins.Get(f, target.Arch, "calls-gcc").Core)
		f.Add(data[:min(len(data), 12<<10)])
	}
	f.Add(sveCore().Bytes()[:1900])
	f.Fuzz(capturetest.CheckRoundTrip)
}

// Damage to the headers and notes of a core, where the fuzzer takes long to get.
func TestDamagedCores(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	extremes := []uint64{0, 1, 0xffff, 1 << 31, 1<<32 - 1, 1 << 40, 1 << 63, 1<<64 - 4096, 1<<64 - 1}
	for _, whole := range [][]byte{linkedCore(t).Bytes(), capturetest.Contents(t, testbins.Get(t, machine.RISCV64, "signals-gcc").Core)} {
		for range 1500 {
			data := slices.Clone(whole)
			for range 1 + random.IntN(3) {
				at := 4096*random.IntN(3) + 4*random.IntN(300)
				copy(data[at:], capturetest.Words(extremes[random.IntN(len(extremes))])[:4+4*random.IntN(2)])
			}
			capturetest.CheckRoundTrip(t, data)
		}
	}
}
