package unwind_test

import (
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// These tests are about what particular ABIs and runtimes put on a stack.

func TestTrampolineWithALandingPad(t *testing.T) {
	const savedRegs = 2 + 304/8 // after the handler's record, in words
	thread := chain(machine.RISCV64, []uint64{0, trampoline, savedRegs: code + 0x40, 0, stackAddr + 1024, savedRegs + 31: 0}...)
	// lpad 0; li a7, 139; ecall
	thread.Memory = pieces{{Addr: trampoline, Data: []byte("\x17\x00\x00\x00\x93\x08\xb0\x08\x73\x00\x00\x00")}}
	expect(t, nil, thread, unwind.ZeroLink, code+0x10, trampoline, code+0x40)
}

func TestFrameThatHoldsARISCVVector(t *testing.T) {
	riscv := abis[machine.RISCV64]
	// DW_CFA_def_cfa_expression: breg2 16; bregx 7202 0; plus. That is sp + 16 + vlenb.
	scalableCFA := []byte{0x0f, 7, 0x72, 16, 0x92, 0xa2, 0x38, 0, 0x22}
	space := program(t, machine.RISCV64,
		outermost(machine.RISCV64),
		function{filler(16), cfi(scalableCFA, savedBelowCFA(riscv.fp, 16), savedBelowCFA(riscv.ret, 8))},
	)
	thread := stopped(machine.RISCV64, space, at(1, 8), 1, 2, 3, 4, 0, at(0, 8))
	// That s0 is saved does not make it a frame pointer, whatever it points to.
	set(&thread.Regs, "fp", stackAddr+48)
	opts := only(unwind.CFI, unwind.FramePointer)
	expect(t, opts, thread, unwind.UnknownRegister, at(1, 8))
	set(&thread.Regs, "vlenb", 32)
	expect(t, opts, thread, unwind.Complete, at(1, 8), at(0, 8))
}

// A function in streaming mode has longer vectors than its caller.
func TestSavedVectorLength(t *testing.T) {
	arm := abis[machine.ARM64]
	const vg = 46
	// DW_CFA_def_cfa_expression: breg31 16; bregx 46 0; lit8; mul; plus. That is sp + 16 + 8*vg.
	scalableCFA := []byte{0x0f, 8, 0x8f, 16, 0x92, vg, 0, 0x38, 0x1e, 0x22}
	space := program(t, machine.ARM64,
		outermost(machine.ARM64),
		function{filler(16), cfi(scalableCFA, savedBelowCFA(arm.ret, 8))},
		function{filler(16), cfi(defCFA(arm.sp, 16), savedBelowCFA(vg, 16), savedBelowCFA(arm.ret, 8))},
	)
	thread := stopped(machine.ARM64, space, at(2, 8),
		2, at(1, 8), // the caller's VG, and the return address
		1, 2, // a vector of 128 bits
		0, at(0, 8),
	)
	set(&thread.Regs, "vg", 8)
	expect(t, only(unwind.CFI), thread, unwind.Complete, at(2, 8), at(1, 8), at(0, 8))
}

func TestSwitchToAHigherStack(t *testing.T) {
	const oldStack = stackAddr - 1<<20
	moves := map[machine.Arch]string{
		machine.AMD64:   "4889f4 90", // mov %rsi, %rsp
		machine.ARM64:   "3f000091",  // mov sp, x1
		machine.RISCV64: "2e81 0100", // mv sp, a1
	}
	for a, move := range moves {
		abi := abis[a]
		table := cfi(defCFA(abi.fp, 16), savedBelowCFA(abi.fp, 16), savedBelowCFA(abi.ret, 8))
		switcher, ordinary := at(3, 8), at(1, 8)
		space := program(t, a, outermost(a), function{filler(16), table}, function{}, function{move + filler(12), table})
		stoppedAt := func(pc uint64, oldFrame ...uint64) *unwind.Thread {
			thread := stopped(a, space, pc, oldStack, switcher)
			set(&thread.Regs, "fp", oldStack)
			thread.Memory = pieces{words(oldStack, oldFrame...)}
			return thread
		}
		opts := only(unwind.CFI)
		expect(t, opts, stoppedAt(switcher, 0, at(0, 8)), unwind.Complete, switcher, at(0, 8))
		expect(t, opts, stoppedAt(switcher), unwind.OtherStack, switcher)
		// With no switch in the code, the frame pointer is corrupt.
		expect(t, opts, stoppedAt(ordinary, 0, at(0, 8)), unwind.NoProgress, ordinary)
		// Each stack leads to the other.
		frames, end := walk(t, unwind.New(opts), stoppedAt(switcher, stackAddr, switcher))
		if end.Reason != unwind.NoProgress || len(frames) > 4 {
			t.Errorf("%v: a cycle gave %d frames and %v", a, len(frames), end)
		}
	}
}

func TestRISCVFiberRoot(t *testing.T) {
	riscv := abis[machine.RISCV64]
	space := program(t, machine.RISCV64,
		outermost(machine.RISCV64),
		function{code: "8294 4a85 63040900 eff03ff4 6ff0dff3"}, // jalr s1; mv a0, s2; beqz s2; jal; j
		function{filler(16), cfi(defCFA(riscv.sp, 16), savedBelowCFA(riscv.ret, 8))},
	)
	expect(t, nil, stopped(machine.RISCV64, space, at(2, 8), 0, at(1, 2)), unwind.Complete, at(2, 8), at(1, 2))
}

func TestCodeLikeAFiberRootAfterACall(t *testing.T) {
	arm := abis[machine.ARM64]
	table := cfi(defCFA(arm.sp, 16), savedBelowCFA(arm.ret, 8))
	space := program(t, machine.ARM64,
		outermost(machine.ARM64),
		function{"40000094 e00313aa 400000b5 01000014 1f2003d5", table}, // bl; mov x0, x19; cbnz x0; b; nop
		function{filler(16), table},
	)
	thread := stopped(machine.ARM64, space, at(2, 8), 0, at(1, 4), 0, at(0, 8))
	expect(t, only(unwind.CFI), thread, unwind.Complete, at(2, 8), at(1, 4), at(0, 8))
}
