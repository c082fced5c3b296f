package unwind_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// TestSFrame walks a stack laid out by the rows that readelf --sframe prints.
func TestSFrame(t *testing.T) {
	const base, sp = 0x10000, 0x8000
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	library := store.Module(module.Ref{Path: "../internal/testbins/sframe/v3-x86-64.so"})
	words := []uint64{
		sp + 32, base + 0x500, // a signal frame: rbp, and the interrupted leaf
		base + 0x590, // the leaf returns to a function whose CFA rests on rbp
		0,
		0, base + 0x4f1, // its frame record returns to the outermost function
	}
	stack, _ := binary.Append(nil, binary.LittleEndian, words)
	frames, end := unwind.New(&unwind.Options{Methods: []unwind.Method{unwind.SFrame}}).Append(nil, &unwind.Thread{
		Regs:  machine.NewRegs(machine.AMD64, base+0x4f3, sp),
		Space: new(module.Space).Map(module.Mapping{Start: base, End: base + 0x1000, Module: library}),
		Stack: machine.Bytes{Addr: sp, Data: stack},
	})
	want := []unwind.Frame{
		{PC: base + 0x4f3, SP: sp, Method: unwind.Registers, Exact: true},
		{PC: base + 0x500, SP: sp + 16, Method: unwind.SFrame, Exact: true},
		{PC: base + 0x590, SP: sp + 24, Method: unwind.SFrame},
		{PC: base + 0x4f1, SP: sp + 48, Method: unwind.SFrame},
	}
	if !slices.Equal(frames, want) || end.Reason != unwind.Complete {
		t.Errorf("got  %+v, %v\nwant %+v", frames, end, want)
	}
}
