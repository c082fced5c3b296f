package unwind_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// Append and a Cursor share the code that compiles rules, so their agreement
// proves little. Here a stack is built by playing calls forwards, which gives the
// true frames without any unwinding.

// A frameLayout is how a function lays out its frame. Slots are in bytes below
// the CFA, and 0 means that the function leaves the register alone.
type frameLayout struct {
	size                       uint64
	base                       byte // the register from which the table finds the CFA
	retSlot, fpSlot, savedSlot uint64
}

// randomLayout gives every kind of frame that Append treats differently: based on
// SP, on FP or on another register, and with slots near or too far for a short rule.
func randomLayout(rng *rand.Rand, abi abi) frameLayout {
	l := frameLayout{
		size: []uint64{32, 48, 64, 96, 256, 1040, 4096, 300_000}[rng.IntN(8)],
		base: []byte{abi.sp, abi.sp, abi.sp, abi.fp, abi.fp, abi.saved}[rng.IntN(6)],
	}
	slots := []uint64{8, 16, 24}
	switch rng.IntN(4) {
	case 0:
		slots = []uint64{l.size - 8, l.size, l.size - 16}
	case 1:
		slots = []uint64{8, l.size, 16}
	case 2:
		slots = []uint64{16, 8, 24}
	}
	l.retSlot = slots[0]
	if l.base == abi.fp || rng.IntN(2) == 0 {
		l.fpSlot = slots[1]
	}
	if l.base == abi.saved || rng.IntN(2) == 0 {
		l.savedSlot = slots[2]
	}
	return l
}

func (l frameLayout) function(abi abi) function {
	table := cfi(defCFA(l.base, l.size), savedBelowCFA(abi.ret, l.retSlot))
	if l.fpSlot != 0 {
		table = append(table, savedBelowCFA(abi.fp, l.fpSlot)...)
	}
	if l.savedSlot != 0 {
		table = append(table, savedBelowCFA(abi.saved, l.savedSlot)...)
	}
	return function{filler(functionSize), table}
}

// call changes regs and stack as a call to a function with this layout does.
func (l frameLayout) call(rng *rand.Rand, abi abi, regs *machine.Regs, stack machine.Bytes) {
	cfa := regs.SP()
	store := func(slot, value uint64) { binary.LittleEndian.PutUint64(stack.Data[cfa-slot-stack.Addr:], value) }
	saveAndUse := func(slot uint64, reg machine.Reg) {
		if slot != 0 {
			value, _ := regs.Get(reg)
			store(slot, value)
			regs.Set(reg, rng.Uint64())
		}
	}
	store(l.retSlot, regs.PC())
	saveAndUse(l.fpSlot, machine.Reg(abi.fp))
	saveAndUse(l.savedSlot, machine.Reg(abi.saved))
	regs.SetSP(cfa - l.size)
	if l.base != abi.sp {
		regs.Set(machine.Reg(l.base), regs.SP())
		regs.SetSP(regs.SP() - 16*rng.Uint64N(8)) // as alloca does
	}
}

func TestSimulatedCalls(t *testing.T) {
	const functionCount, maxDepth, stacks = 60, 24, 300
	stack := machine.Bytes{Addr: stackAddr, Data: make([]byte, 8<<20)}
	top := stack.Addr + uint64(len(stack.Data))
	for _, a := range arches {
		rng, abi := rand.New(rand.NewPCG(1, uint64(a))), abis[a]
		layouts, functions := make([]frameLayout, functionCount), []function{outermost(a)}
		for i := range layouts {
			layouts[i] = randomLayout(rng, abi)
			functions = append(functions, layouts[i].function(abi))
		}
		space, u := program(t, a, functions...), unwind.New(only(unwind.CFI))

		for range stacks {
			regs := machine.NewRegs(a, at(0, 8), top)
			regs.Set(machine.Reg(abi.fp), 0)
			regs.Set(machine.Reg(abi.saved), 0)
			var want []unwind.Frame
			for range rng.IntN(maxDepth) {
				want = append(want, unwind.Frame{PC: regs.PC(), SP: regs.SP(), Method: unwind.CFI})
				callee := rng.IntN(functionCount)
				layouts[callee].call(rng, abi, &regs, stack)
				regs.SetPC(at(1+callee, 4+4*rng.Uint64N(16)))
			}
			want = append(want, unwind.Frame{PC: regs.PC(), SP: regs.SP(), Method: unwind.Registers, Exact: true})
			slices.Reverse(want)

			// The copy of the stack may stop short, and the rest is then read as other memory.
			copied := stack.Data[regs.SP()-stack.Addr:]
			if rng.IntN(4) == 0 {
				copied = copied[:rng.IntN(len(copied)+1)]
			}
			thread := unwind.Thread{Regs: regs, Space: space, Stack: machine.Bytes{Addr: regs.SP(), Data: copied}, Memory: &stack}
			if got, end := walk(t, u, &thread); !slices.Equal(got, want) || end.Reason != unwind.Complete {
				t.Fatalf("%v:\ngot  %#v, %v\nwant %#v", a, got, end, want)
			}
		}
	}
}
