package gorule

import (
	"bytes"
	"encoding/binary"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// This file holds all that is particular to an architecture: a table of Go's
// conventions, and the few instruction sequences that are matched by their bytes.

// conventions says how Go uses the registers and the stack of one architecture.
// Registers have their DWARF numbers.
type conventions struct {
	*rule.ABI
	arch machine.Arch

	g           machine.Reg // points to the current goroutine
	goPreserved rule.RegSet // the registers that no Go function changes for its caller
	result      machine.Reg // receives the result of a system call

	hasLinkRegister bool
	returnSlot      int32 // the bytes that a call pushes

	// savedFP is where a compiled function keeps its caller's frame pointer.
	savedFP rule.Loc
	// savesBelowSP says that a frame has a live slot below the stack pointer.
	savesBelowSP bool

	// injectedSize is the room in which the runtime saves the link register when
	// it injects a call.
	injectedSize int32
	// preemptReturn is the register through which asyncPreempt jumps back.
	preemptReturn machine.Reg

	// A function calls morestack before it has made its frame, so two return addresses
	// are in registers: morestack's own, and that of the function.
	morestackReturn     machine.Reg
	morestackCallerLink machine.Reg

	// cgoDepthFromG is the distance on the system stack from where asmcgocall saves
	// the goroutine to where it saves the depth of that goroutine's stack.
	cgoDepthFromG int32
	// callbackArguments is where above SP cgocallback puts the arguments that it
	// passes on. They start the frame, above any saved link register.
	callbackArguments uint64
	// callbackChain is where above SP cgocallback saves the previous g0.sched.sp.
	callbackChain uint64
}

var conventionsOf = [...]conventions{
	machine.AMD64: {
		ABI:           rule.ABIOf(machine.AMD64),
		arch:          machine.AMD64,
		g:             14,
		goPreserved:   1<<6 | 1<<14, // rbp and g
		result:        0,            // rax
		returnSlot:    8,
		savedFP:       rule.Loc{Kind: rule.AtCFA, Offset: -16},
		cgoDepthFromG: -8,
	},
	machine.ARM64: {
		ABI:                 rule.ABIOf(machine.ARM64),
		arch:                machine.ARM64,
		g:                   28,
		goPreserved:         1<<28 | 1<<29, // g and the frame pointer
		result:              0,
		hasLinkRegister:     true,
		savedFP:             rule.Loc{Kind: rule.AtReg, Reg: 31, Offset: -8}, // below sp
		savesBelowSP:        true,
		injectedSize:        16,
		preemptReturn:       27,
		morestackReturn:     30,
		morestackCallerLink: 3,
		cgoDepthFromG:       8,
		callbackArguments:   8,
		callbackChain:       16,
	},
	machine.RISCV64: {
		ABI:                 rule.ABIOf(machine.RISCV64),
		arch:                machine.RISCV64,
		g:                   27,
		goPreserved:         1<<3 | 1<<4 | 1<<27, // gp, tp and g; Go has no frame pointer here
		result:              10,                  // a0
		hasLinkRegister:     true,
		injectedSize:        8,
		preemptReturn:       31,
		morestackReturn:     5, // t0
		morestackCallerLink: 1, // ra
		cgoDepthFromG:       8,
		callbackArguments:   8,
		callbackChain:       8,
	},
}

func (c *conventions) hasFramePointer() bool { return c.goPreserved.Has(c.FP) }

// keepsGInRegister reports whether the g register is one. Before Go 1.17, x86-64 has
// the goroutine only in thread-local storage, and r14 may point to any other.
func (at *funcAddr) keepsGInRegister() bool { return at.arch != machine.AMD64 || !at.table.IsGo116() }

// codeWord returns the four bytes at a distance from the address, or 0 if they lie
// outside the function.
func (at *funcAddr) codeWord(distance int) uint32 {
	offset := at.addr - at.Start + uint64(distance)
	size := uint64(len(at.code))
	if offset >= size || size-offset < 4 {
		return 0
	}
	return binary.LittleEndian.Uint32(at.code[offset:])
}

// isAboutToSaveFP reports whether the address is that of the prologue's store of the
// frame pointer. The table has the frame's full depth there, but the slot is not
// yet written.
func (at *funcAddr) isAboutToSaveFP() bool {
	if !at.exact {
		return false
	}
	if at.arch == machine.ARM64 {
		return at.codeWord(0) == 0xf81f83fd // stur x29, [sp, #-8]
	}
	// Up to Go 1.20, x86-64 has the prologue below; later releases push rbp. The
	// offset must be checked, as such a store also comes before a call to duffzero.
	//
	//	sub $depth, %rsp
	//	mov %rbp, depth-8(%rsp)
	switch at.codeWord(0) {
	case 0x246c8948: // mov %rbp, disp8(%rsp)
		return int32(int8(at.codeWord(4))) == at.depth-8
	case 0x24ac8948: // mov %rbp, disp32(%rsp)
		return int32(at.codeWord(4)) == at.depth-8
	}
	return false
}

// depthWithinSplitAdd returns the true depth between the two additions into which
// the assembler splits one large move of the stack pointer. The table has the depth
// from before both. The return address is in the link register there.
func (at *funcAddr) depthWithinSplitAdd() (depth int32, ok bool) {
	if !at.exact {
		return 0, false
	}
	previous, next := at.codeWord(-4), at.codeWord(0)
	switch at.arch {
	case machine.ARM64:
		// The second addition drops what is left of the frame:
		//
		//	add sp, sp, #low
		//	add sp, sp, #high, lsl #12
		const allButImmediate, addToSP, shiftBy12 = 0xffc003ff, 0x910003ff, 1 << 22
		if previous&allButImmediate == addToSP && next&allButImmediate == addToSP|shiftBy12 {
			high := (next >> 10) & 0xfff
			return int32(high << 12), true
		}
	case machine.RISCV64:
		// The two are one move if the table's depth does not change between them:
		//
		//	addi sp, sp, half
		//	addi sp, sp, half
		const allButImmediate, addToSP = 0xfffff, 0x10113
		if previous&allButImmediate == addToSP && next&allButImmediate == addToSP {
			if depthBefore, _ := at.Depth(at.addr - 4); depthBefore == at.depth {
				half := int32(previous) >> 20
				return at.depth - half, true
			}
		}
	}
	return 0, false
}

// cgoGoroutineSlot returns where above the stack pointer asmcgocall saves the goroutine.
func (at *funcAddr) cgoGoroutineSlot() int32 {
	if at.arch != machine.AMD64 {
		return 0
	}
	if bytes.Contains(at.code, []byte{0x48, 0x89, 0x7c, 0x24, 48}) { // mov %rdi, 48(%rsp), in older releases
		return 48
	}
	return 8
}
