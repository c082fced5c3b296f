package unwind_test

import (
	"strings"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// Each test here holds one check that stands between the unwinder and a wrong frame.

// stopped returns a thread at pc, whose stack pointer points to these words.
func stopped(a machine.Arch, space *module.Space, pc uint64, stack ...uint64) *unwind.Thread {
	return &unwind.Thread{Regs: machine.NewRegs(a, pc, stackAddr), Space: space, Stack: words(stackAddr, stack...)}
}

// outermost returns a function whose table says that it has no caller.
func outermost(a machine.Arch) function {
	return function{filler(16), cfi(undefined(abis[a].ret))}
}

func TestGuessedReturnAddressMustFollowACall(t *testing.T) {
	for a, c := range map[machine.Arch]struct {
		caller, ret          string
		afterCall, afterMove uint64
	}{
		// call leaf; movabs $0x0101010101010101, %rax; hlt
		machine.AMD64: {"e8fb000000 48b80101010101010101 f4", "c3", 5, 15},
		// bl leaf; mov x0, #0; brk #0
		machine.ARM64: {"40000094 000080d2 000020d4", "c0035fd6", 4, 8},
		// jal leaf; li a0, 0; ebreak
		machine.RISCV64: {"ef000010 13050000 73001000", "67800000", 4, 8},
	} {
		t.Run(a.String(), func(t *testing.T) {
			space := program(t, a, function{c.caller, cfi(undefined(abis[a].ret))}, function{c.ret, nil}, function{c.ret, cfi()})
			space = space.Map(module.Mapping{Start: code, End: 2 * code})
			afterCall, afterMove := at(0, c.afterCall), at(0, c.afterMove)
			byAnalysis, byTable, byRecord := at(1, 0), at(2, 0), uint64(code+0x10)
			returning := func(from, to uint64) *unwind.Thread {
				thread := stopped(a, space, from, to)
				if from == byRecord {
					thread.Stack = words(stackAddr, 0, to)
					set(&thread.Regs, "fp", record(a, 0))
				} else if a != machine.AMD64 {
					set(&thread.Regs, "lr", to)
				}
				return thread
			}
			for _, guess := range []uint64{byAnalysis, byRecord} {
				u := unwind.New(nil)
				expectFrom(t, u, returning(guess, afterCall), unwind.Complete, guess, afterCall)
				// A table is believed, and leaves the address in the cache. That must not vouch for it.
				expectFrom(t, u, returning(byTable, afterMove), unwind.Complete, byTable, afterMove)
				expectFrom(t, u, returning(guess, afterMove), unwind.NoRule, guess)
				// Nor may the failed guess count against the table.
				expectFrom(t, u, returning(byTable, afterMove), unwind.Complete, byTable, afterMove)
			}
		})
	}
}

// An arm64 frame record may lie anywhere in its frame, so following one does not
// give the stack pointer that the caller's table needs.
func TestARM64StackPointerIsRecoveredAfterAFrameRecord(t *testing.T) {
	const call = "00000094 000020d4" // bl .; brk #0
	arm := abis[machine.ARM64]
	space := program(t, machine.ARM64,
		function{call + "000020d4", cfi(undefined(arm.ret))},
		function{call, cfi(defCFA(arm.sp, 32), savedBelowCFA(arm.fp, 32), savedBelowCFA(arm.ret, 24))},
		function{call, cfi(defCFA(arm.sp, 16), savedBelowCFA(arm.ret, 16))},
	).Map(module.Mapping{Start: code, End: 2 * code})
	const generated = code + 0x10
	root, withRecord, withoutRecord := at(0, 4), at(1, 4), at(2, 4)
	check := func(stack []uint64, reason unwind.Reason, want ...uint64) []unwind.Frame {
		t.Helper()
		thread := stopped(machine.ARM64, space, generated, stack...)
		set(&thread.Regs, "fp", stackAddr)
		frames, _ := expect(t, nil, thread, reason, want...)
		return frames
	}

	frames := check([]uint64{
		stackAddr + 32, withRecord, // the generated function's record, below its locals as GCC has it
		1, 2,
		0, root, // its caller's record, which x29 then points to
		3, 4,
	}, unwind.Complete, generated, withRecord, root)
	if frames[1].SP != 0 || frames[2].SP != stackAddr+64 {
		t.Errorf("got %#v", frames)
	}

	// If the caller has no record, the callee's is taken to end the callee's frame.
	check([]uint64{0, withoutRecord, root, 0}, unwind.Complete, generated, withoutRecord, root)
	// That is a guess, so what it leads to must follow a call.
	check([]uint64{0, withoutRecord, at(0, 8), 0}, unwind.NoRule, generated, withoutRecord)
}

// The second function's table wrongly says that the return address is still in
// x30 at its call. x30 then holds the function's own address, and must not be used.
func TestCallerDoesNotPassForALeaf(t *testing.T) {
	space := program(t, machine.ARM64, outermost(machine.ARM64), function{filler(16), cfi()}, function{filler(16), cfi()})
	thread := stopped(machine.ARM64, space, at(2, 0), 0)
	set(&thread.Regs, "lr", at(1, 8))
	expect(t, only(unwind.CFI), thread, unwind.UnknownRegister, at(2, 0), at(1, 8))
}

func TestLostFramePointerIsNotUsed(t *testing.T) {
	x86 := abis[machine.AMD64]
	space := program(t, machine.AMD64,
		outermost(machine.AMD64),
		function{filler(16), cfi(defCFA(x86.fp, 16), savedBelowCFA(x86.fp, 16))},
		function{filler(16), cfi(undefined(x86.fp))},
	)
	thread := stopped(machine.AMD64, space, at(2, 0),
		at(1, 8),
		0, at(0, 8), // this looks like a record, but rbp points to it only by chance
	)
	set(&thread.Regs, "fp", stackAddr+8)
	expect(t, only(unwind.CFI), thread, unwind.UnknownRegister, at(2, 0), at(1, 8))
}

func TestMisalignedFramePointerIsNotFollowed(t *testing.T) {
	for _, a := range arches {
		// Four bytes into the third word stands what would pass for a record.
		thread := chain(a, record(a, 2)+4, code+0x20, 0, (code+0x30)<<32, 0)
		expect(t, nil, thread, unwind.NoRule, code+0x10, code+0x20)
	}
}

// A call may be the last instruction of a mapping. Its return address is then the
// first byte of the next mapping, whose rules have nothing to do with it.
func TestReturnAddressAtTheStartOfAMapping(t *testing.T) {
	x86 := abis[machine.AMD64]
	file := executable(t, machine.AMD64,
		outermost(machine.AMD64),
		function{filler(functionSize), cfi(defCFA(x86.sp, 16))}, // ends the first mapping
		function{filler(functionSize), cfi()},                   // is not mapped
		function{filler(functionSize), cfi()},                   // starts the second mapping
	)
	edge := at(2, 0)
	space := new(module.Space).
		Map(module.Mapping{Start: at(0, 0), End: edge, Offset: textOffset, Module: file}).
		Map(module.Mapping{Start: edge, End: edge + functionSize, Offset: textOffset + 3*functionSize, Module: file})
	const stale, root = loadAddr + textOffset + 4, loadAddr + textOffset + 8

	calledFromSecond := stopped(machine.AMD64, space, edge+8, edge, stale, root)
	expect(t, only(unwind.CFI), calledFromSecond, unwind.Complete, edge+8, edge, root)
	calledFromFirst := stopped(machine.AMD64, space, edge-8, 0, edge, stale, root)
	expect(t, only(unwind.CFI), calledFromFirst, unwind.Complete, edge-8, edge, root)
}

// Code with no file has no architecture of its own, and one Space may be given
// threads of several.
func TestCacheKeepsArchitecturesApart(t *testing.T) {
	u, space := unwind.New(nil), chain(machine.AMD64).Space
	for _, a := range arches {
		thread := chain(a, record(a, 2), code+0x20, record(a, 4), code+0x30, 0, code+0x40)
		thread.Space = space
		expectFrom(t, u, thread, unwind.ZeroLink, code+0x10, code+0x20, code+0x30, code+0x40)
	}
}

// The rules of these two addresses differ only in that one follows a clone system
// call, which the hash of a rule leaves out.
func TestCacheKeepsRulesWithOneHashApart(t *testing.T) {
	u := unwind.New(only(unwind.FramePointer))
	thread := chain(machine.AMD64, 0, code+0x20)
	thread.Memory = pieces{{Addr: code + 0x100, Data: []byte("\xb8\x38\x00\x00\x00\x0f\x05")}} // mov $56, %eax; syscall
	set(&thread.Regs, "rax", 0)
	set(&thread.Regs, "rsi", stackAddr)
	expectFrom(t, u, thread, unwind.ZeroLink, code+0x10, code+0x20)
	thread.Regs.SetPC(code + 0x107)
	expectFrom(t, u, thread, unwind.Complete, code+0x107)
}

// glibc's _start for arm64 has this shape. Its table says too late that there is
// no caller, and says it also of the stub through which main is called.
func TestTableOfTheEntryPointIsDoubted(t *testing.T) {
	arm := abis[machine.ARM64]
	start := function{
		code: "1f2003d5" + // nop
			"1d0080d2 1e0080d2" + // mov x29, #0; mov x30, #0
			"80000010" + // adr x0, stub
			"3c000094" + // bl start_main
			"bb000094" + // bl abort
			"000020d4" + // brk #0
			"1f2003d5 78000014", // stub: nop; b main
		cfi: cfi(advance(4), undefined(arm.ret)),
	}
	startMain := function{
		code: "fd7bbfa9 00003fd6 000020d4", // stp x29, x30, [sp, #-16]!; blr x0; brk #0
		cfi:  cfi(advance(4), defCFA(arm.sp, 16), savedBelowCFA(arm.fp, 16), savedBelowCFA(arm.ret, 8)),
	}
	main, abort := function{"c0035fd6", cfi()}, function{"000020d4", cfi()}
	space := program(t, machine.ARM64, start, startMain, main, abort)

	first := stopped(machine.ARM64, space, at(0, 0), 0, 0)
	set(&first.Regs, "lr", at(1, 8)) // as the dynamic loader leaves some address there
	expect(t, nil, first, unwind.Complete, at(0, 0))

	inStub := stopped(machine.ARM64, space, at(0, 28), 0, at(0, 20))
	set(&inStub.Regs, "lr", at(1, 8))
	expect(t, nil, inStub, unwind.Complete, at(0, 28), at(1, 8), at(0, 20))
}

// Some of glibc's assembly has an FDE that says nothing of the frame it opens.
func TestEmptyFDEIsDoubted(t *testing.T) {
	space := program(t, machine.AMD64,
		function{"e8fb000000 f4", cfi(undefined(abis[machine.AMD64].ret))}, // call f; hlt
		// f: push %rbx; nop ...; pop %rbx; ret. The epilogue is too far ahead to give it away.
		function{"53" + strings.Repeat("90", 200) + "5b c3", cfi()},
	)
	const savedRBX = 7
	expect(t, nil, stopped(machine.AMD64, space, at(1, 20), savedRBX, at(0, 5)), unwind.Complete, at(1, 20), at(0, 5))
}

// The table says that the return address is in rbx, which holds an address in the
// function itself. SP rises at each step, so only the repeated PC shows the fault.
func TestFunctionDoesNotReturnToItselfThroughARegister(t *testing.T) {
	const cfaRegister = 0x09 // DW_CFA_register
	x86 := abis[machine.AMD64]
	space := program(t, machine.AMD64, function{filler(16), cfi([]byte{cfaRegister, x86.ret, x86.saved})})
	thread := stopped(machine.AMD64, space, at(0, 0), 0)
	set(&thread.Regs, "rbx", at(0, 8))
	opts := &unwind.Options{Methods: []unwind.Method{unwind.CFI}, MaxFrames: 10}
	expect(t, opts, thread, unwind.NoProgress, at(0, 0), at(0, 8))
}

// With an empty frame, the caller's return address would be the callee's once more.
func TestCallerCannotHaveAnEmptyFrame(t *testing.T) {
	space := program(t, machine.AMD64,
		function{filler(16), cfi(defCFA(abis[machine.AMD64].sp, 0))},
		function{filler(16), cfi()},
	)
	expect(t, only(unwind.CFI), stopped(machine.AMD64, space, at(1, 0), at(0, 8)), unwind.NoProgress, at(1, 0), at(0, 8))
}

func TestFrameRecordStandsInForTheVectorLength(t *testing.T) {
	arm := abis[machine.ARM64]
	// DW_CFA_def_cfa_expression: breg31 16; bregx 46 0; lit8; mul; plus. That is sp + 16 + 8*vg.
	scalableCFA := []byte{0x0f, 8, 0x8f, 16, 0x92, 46, 0, 0x38, 0x1e, 0x22}
	space := program(t, machine.ARM64,
		function{"40000094 000020d4", cfi(undefined(arm.ret))}, // bl f; brk #0
		function{filler(16), cfi(scalableCFA, savedBelowCFA(arm.fp, 16), savedBelowCFA(arm.ret, 8))},
	)
	thread := stopped(machine.ARM64, space, at(1, 8),
		1, 2, // a vector of 128 bits
		0, at(0, 4), // the frame record
	)
	set(&thread.Regs, "fp", stackAddr+16)
	expect(t, only(unwind.CFI, unwind.FramePointer), thread, unwind.Complete, at(1, 8), at(0, 4))
	expect(t, only(unwind.CFI), thread, unwind.UnknownRegister, at(1, 8))
}

// An arm64 record gives no SP, by which a loop would otherwise be noticed.
func TestFramePointersDeclineARecordThatPointsToItself(t *testing.T) {
	thread := chain(machine.ARM64, record(machine.ARM64, 0), code+0x20)
	outcome, err := unwind.FramePointers{}.Step(&thread.Regs, &thread.Stack, thread.Regs.PC())
	if outcome != machine.Declined || err != nil {
		t.Errorf("got outcome %d and error %v", outcome, err)
	}
}

// A riscv64 signal frame has PC and SP before s0. This copy ends between them, so
// the first thing missing is a part of it, and not the stack that SP leads to.
func TestCopyThatEndsInASignalFrameIsTruncated(t *testing.T) {
	const savedRegs = 2 + 304/8 // after the handler's record, in words
	thread := chain(machine.RISCV64, []uint64{0, trampoline, savedRegs: code + 0x40, 0, farStack}...)
	thread.Memory = pieces{{Addr: trampoline, Data: []byte("\x93\x08\xb0\x08\x73\x00\x00\x00")}} // li a7, 139; ecall
	expect(t, nil, thread, unwind.Truncated, code+0x10, trampoline, code+0x40)
}
