package unwind_test

import (
	"errors"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// Each test here has a frame that the fast path must leave to the full path.

func TestOffsetsThatDoNotFitAShortRule(t *testing.T) {
	x86 := abis[machine.AMD64]
	root, stale := at(0, 8), at(0, 4)
	const hugeFrame = 1 << 16 // in words, which would wrap round to none
	for name, c := range map[string]struct {
		cfaOffset uint64
		stack     []uint64
	}{
		"half a word": {4 + 8, []uint64{root << 32, 0}},
		"too large":   {8*hugeFrame + 8, []uint64{stale, hugeFrame: root}},
	} {
		t.Run(name, func(t *testing.T) {
			space := program(t, machine.AMD64, outermost(machine.AMD64), function{filler(16), cfi(defCFA(x86.sp, c.cfaOffset))})
			expect(t, only(unwind.CFI), stopped(machine.AMD64, space, at(1, 0), c.stack...), unwind.Complete, at(1, 0), root)
		})
	}
}

// The fast path checks only the return address against the end of the copy, so it
// must not take a function that saves FP above that.
func TestNothingIsReadPastTheCopy(t *testing.T) {
	x86 := abis[machine.AMD64]
	space := program(t, machine.AMD64,
		function{filler(16), cfi(defCFA(x86.fp, 16), savedBelowCFA(x86.fp, 16))},
		function{filler(16), cfi(defCFA(x86.sp, 16), savedBelowCFA(x86.ret, 16), savedBelowCFA(x86.fp, 8))},
	)
	thread := stopped(machine.AMD64, space, at(1, 0), at(0, 8), farStack)
	thread.Stack.Data = thread.Stack.Data[:8]
	_, end := expect(t, only(unwind.CFI), thread, unwind.Truncated, at(1, 0), at(0, 8))
	if end.Addr != stackAddr+8 {
		t.Errorf("the stack ended at %#x, and not at the slot of the saved FP", end.Addr)
	}
}

func TestStepperGetsRegistersThatTheFastPathDoesNotTrack(t *testing.T) {
	const inRBX = 7
	needsRBX := stepFunc(func(regs *machine.Regs, _ machine.Memory, _ uint64) (machine.Outcome, error) {
		if v, _ := regs.Get(machine.Reg(abis[machine.AMD64].saved)); v != inRBX {
			return machine.Declined, errors.New("rbx was lost")
		}
		return machine.Outermost, nil
	})
	space := program(t, machine.AMD64, outermost(machine.AMD64), function{filler(16), cfi()}).
		Map(module.Mapping{Start: code, End: 2 * code, Stepper: needsRBX})
	thread := stopped(machine.AMD64, space, at(1, 0), code+0x10)
	set(&thread.Regs, "rbx", inRBX)
	expect(t, nil, thread, unwind.Complete, at(1, 0), code+0x10)
}
