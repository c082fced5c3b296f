package unwind_test

import (
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

func TestPreciseSamples(t *testing.T) {
	const sp, rbx = 7, 3
	frameOf := func(size uint64, body byte) []byte {
		return cfi(advance(4), defCFA(sp, size+8), advance(body+4), defCFA(sp, 8))
	}
	space := program(t, machine.AMD64,
		function{"e8fb000000 f4", cfi(undefined(16))}, // 0: call outer; hlt
		function{ // outer: push %rbx; call work; call other; call pointers; pop %rbx; ret
			"53 e8fa000000 e8f5020000 e8f0030000 5b c3",
			cfi(advance(1), defCFA(sp, 16), savedBelowCFA(rbx, 16), advance(16), defCFA(sp, 8)),
		},
		function{"4883ec18 e8f7000000 4883c418 c3", frameOf(24, 5)},            // work: sub $24; call leaf; add $24; ret
		function{"eb00 c3", cfi()},                                             // leaf: jmp 1f; 1: ret
		function{"4883ec08 e8f7feffff 4883c408 c3", frameOf(8, 5)},             // other: sub $8; call leaf; add $8; ret
		function{"4883ec08 ffd0 4883c408 c3", frameOf(8, 2)},                   // pointers: sub $8; call *%rax; add $8; ret
		function{"4883ec08 ffd0 4883c408 ffe1", frameOf(8, 2)},                 // tail: the same, but ends in jmp *%rcx
		function{"e8fbfeffff f4", cfi(undefined(16))},                          // call tail; hlt
		function{"4883ec08 e8f7faffff e8f2faffff 4883c408 c3", frameOf(8, 10)}, // twice: sub $8; call leaf; call leaf; add $8; ret
		function{"e8fbfeffff f4", cfi(undefined(16))},                          // call twice; hlt
	)
	inStart, inOuter, inWork, ret := at(0, 5), at(1, 6), at(2, 9), at(3, 2)
	afterOther, afterPointers := at(1, 11), at(1, 16)
	for name, c := range map[string]struct {
		stack, want []uint64 // the stack is from after the instruction at want[0]
	}{
		"push": {[]uint64{0, inStart}, []uint64{at(1, 0), inStart}},
		"pop":  {[]uint64{inStart}, []uint64{at(1, 16), inStart}},
		"sub":  {[]uint64{1, 2, 3, inOuter, 0, inStart}, []uint64{at(2, 0), inOuter, inStart}},
		"call": {[]uint64{inWork, 1, 2, 3, inOuter, 0, inStart}, []uint64{at(2, 4), inOuter, inStart}},
		"jump": {[]uint64{inWork, 1, 2, 3, inOuter, 0, inStart}, []uint64{at(3, 0), inWork, inOuter, inStart}},
		"ret":  {[]uint64{1, 2, 3, inOuter, 0, inStart}, []uint64{ret, inWork, inOuter, inStart}},
		"ret, with an old return address in the frame": {
			[]uint64{1, afterOther, 3, inOuter, 0, inStart}, []uint64{ret, inWork, inOuter, inStart},
		},
		"ret to an indirect call": {[]uint64{1, afterPointers, 0, inStart}, []uint64{ret, at(5, 6), afterPointers, inStart}},
	} {
		t.Run(name, func(t *testing.T) {
			thread := stopped(machine.AMD64, space, c.want[0], c.stack...)
			thread.Executed = true
			expect(t, nil, thread, unwind.Complete, c.want...)
		})
	}

	thread := stopped(machine.AMD64, space, ret, inWork, 1, 2, 3, inOuter, 0, inStart)
	thread.Executed = true
	thread.Regs.SetSP(stackAddr + 8) // The copy starts below SP.
	expect(t, only(unwind.CFI), thread, unwind.Complete, ret, inWork, inOuter, inStart)

	// Either call of twice may be the one that has returned.
	thread = stopped(machine.AMD64, space, ret, 1, at(9, 5))
	thread.Executed = true
	expect(t, nil, thread, unwind.NoRule, ret)

	// The frame may be that of the function to which tail has jumped.
	thread = stopped(machine.AMD64, space, ret, 1, at(7, 5))
	thread.Executed = true
	expect(t, nil, thread, unwind.NoRule, ret)
}
