package unwind_test

import (
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// An x86-64 table that describes each instruction is believed with no look at the code
// only if the stack bears it out. Each case has one sign alone that it does not.
func TestPushThatTheTableOmits(t *testing.T) {
	const a = machine.AMD64
	abi := abis[a]
	// The table has the frame of the sub, until the add is done.
	table := func(bodySize byte) []byte {
		return cfi(advance(4), defCFA(abi.sp, 16), advance(bodySize+4), defCFA(abi.sp, 8))
	}
	space := program(t, a,
		function{code: "ffd0 f4", cfi: cfi(undefined(abi.ret))}, // call *%rax; hlt
		// sub $8,%rsp; push $3; inc %eax; pop %rsi; add $8,%rsp; ret
		function{code: "4883ec08 6a03 ffc0 5e 4883c408 c3", cfi: table(5)},
		// sub $8,%rsp; push %rax; push %rcx; inc %eax; pop %rcx; pop %rax; add $8,%rsp; ret
		function{code: "4883ec08 50 51 ffc0 59 58 4883c408 c3", cfi: table(6)},
	)
	caller, stale := at(0, 2), at(2, 1)
	for _, test := range []struct {
		name  string
		pc    uint64
		stack machine.Bytes
	}{
		{"the CFA is out of alignment", at(1, 6), words(stackAddr+8, 3, stale, caller)},
		{"the return address is none", at(2, 6), words(stackAddr, 1, 2, stale, caller)},
	} {
		t.Run(test.name, func(t *testing.T) {
			thread := &unwind.Thread{Regs: machine.NewRegs(a, test.pc, test.stack.Addr), Space: space, Stack: test.stack}
			frames, _ := expect(t, nil, thread, unwind.Complete, test.pc, caller)
			if frames[1].Method != unwind.Instructions {
				t.Errorf("the caller was found by %v", frames[1].Method)
			}
		})
	}
}
