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

// The table has the return address in its slot from the start. During a call of outlined
// code it is in x5, and the slot holds a stale one.
func TestReturnAddressKeptAcrossOutlinedCall(t *testing.T) {
	const a = machine.ARM64
	abi := abis[a]
	space := program(t, a,
		function{code: "20003fd6 000020d4", cfi: cfi(undefined(abi.ret))}, // blr x1; brk #0
		function{
			// sub sp,sp,#16; mov x5,x30; blr x2; mov x30,x5; str x30,[sp]; blr x1; ldr x30,[sp],#16; ret
			code: "ff4300d1 e5031eaa 40003fd6 fe0305aa fe0300f9 20003fd6 fe0741f8 c0035fd6",
			cfi:  cfi(advance(4), defCFA(abi.sp, 16), savedBelowCFA(abi.ret, 16)),
		},
		function{code: "c0035fd6", cfi: cfi()}, // ret
	)
	leaf, caller, root, stale := at(2, 0), at(1, 12), at(0, 4), at(1, 24)
	thread := &unwind.Thread{Regs: machine.NewRegs(a, leaf, stackAddr), Space: space, Stack: words(stackAddr, stale, 0, 0, 0)}
	set(&thread.Regs, "x30", caller)
	set(&thread.Regs, "x5", root)
	expect(t, nil, thread, unwind.Complete, leaf, caller, root)
}
