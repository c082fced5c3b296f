package core_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// coreOf returns the only sample of a core with these segments.
func coreOf(t *testing.T, sp uint64, segments ...coretest.Segment) *capture.Sample {
	t.Helper()
	core := coretest.Core{Arch: machine.AMD64, Threads: []coretest.Thread{{Regs: map[string]uint64{"rsp": sp}}}, Segments: segments}
	return capturetest.ReadStream(t, core.Bytes(), capture.Options{}).Only(t)
}

func TestDataOfAFileIsNotCode(t *testing.T) {
	s := coreOf(t, 0,
		coretest.Segment{Start: 0x1000, End: 0x2000, Flags: elf.PF_R | elf.PF_X, Path: "/no/such/lib.so"},
		coretest.Segment{Start: 0x2000, End: 0x3000, Flags: elf.PF_R | elf.PF_W, Path: "/no/such/lib.so", Offset: 0x1000})
	if mappings := slices.Collect(s.Thread.Space.All()); len(mappings) != 1 || mappings[0].End != 0x2000 {
		t.Errorf("the mappings are %+v", mappings)
	}
}

// A library was replaced and loaded again, and only the new one is on disk.
func TestTwoFilesAtOnePathOfACore(t *testing.T) {
	old, current := testbins.Get(t, machine.AMD64, "calls-fp"), testbins.Get(t, machine.AMD64, "calls-gcc")
	loaded := func(start uint64, f testbins.Fixture) coretest.Segment {
		data := capturetest.Contents(t, f.Program)
		return coretest.Segment{Start: start, End: start + 0x1000, Flags: elf.PF_R | elf.PF_X, Path: current.Program, Data: data[:min(len(data), 0x1000)]}
	}
	space := coreOf(t, 0, loaded(0x10000, old), loaded(0x20000, current)).Thread.Space
	for addr, want := range map[uint64]error{0x10000: module.ErrMismatch, 0x20000: nil} {
		m, _ := space.Find(addr)
		if _, err := m.Module.Info(); !errors.Is(err, want) {
			t.Errorf("the file at %#x gives %v, want %v", addr, err, want)
		}
	}
}

func TestStackOfAThreadThatOverflowed(t *testing.T) {
	const start = 0x400000
	stack := coretest.Segment{Start: start, End: start + 0x1000, Flags: elf.PF_R | elf.PF_W, Data: capturetest.Words(1)}
	guard := coretest.Segment{Start: start - 0x1000, End: start, Data: capturetest.Words(0)} // gcore saves it
	for _, c := range []struct {
		name     string
		sp       uint64
		segments []coretest.Segment
		want     uint64
	}{
		{"into a guard page", start - 8, []coretest.Segment{guard, stack}, start},
		{"into the gap", start - 1<<20, []coretest.Segment{stack}, start},
		{"far from any stack", start - 1<<20 - 8, []coretest.Segment{stack}, 0},
	} {
		if got := coreOf(t, c.sp, c.segments...).Thread.Stack.Addr; got != c.want {
			t.Errorf("%s: the stack was copied from %#x, want %#x", c.name, got, c.want)
		}
	}
}

// In a real core one thread is on the main stack. Here all claim to be.
func TestThreadsCannotMultiplyTheMainStack(t *testing.T) {
	const start, size, atRandom = 0x10000000, 8 << 20, 25
	core := coretest.Core{
		Arch: machine.AMD64, Aux: [][2]uint64{{atRandom, start + size - 16}},
		Threads:  slices.Repeat([]coretest.Thread{{Regs: map[string]uint64{"rsp": start}}}, 20),
		Segments: []coretest.Segment{{Start: start, End: start + size, Flags: elf.PF_R | elf.PF_W, Data: slices.Repeat([]byte{1}, size)}},
	}
	r, err := capture.NewReader(bytes.NewReader(core.Bytes()), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	var sizes []int
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		sizes = append(sizes, len(s.Thread.Stack.Data))
	}
	if sizes[0] != size || sizes[19] != 128<<10 {
		t.Errorf("the copies have %d bytes", sizes)
	}
}

// The program's headers must be where the auxiliary vector says, and as many.
func TestProgramMustAgreeWithTheAuxiliaryVector(t *testing.T) {
	const atPhnum = 5
	core := linkedCore(t)
	core.Aux = append(core.Aux, [2]uint64{atPhnum, 3})
	capturetest.WantText(t, "the warning", capturetest.ReadStream(t, core.Bytes(), capture.Options{}).Warnings, "not the file that ran")
}
