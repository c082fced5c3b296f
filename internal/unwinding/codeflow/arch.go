package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// stackAlignment is what every supported ABI asks of the stack pointer at a call.
const stackAlignment = 16

// An architecture is an instruction set with the habits of its compilers. No
// other file of this package names one.
type architecture struct {
	insn.ISA

	// hasLinkRegister says that a call leaves the return address in ISA.Link.
	// Otherwise it pushes it.
	hasLinkRegister bool
	// hasPush says that there are push and pop instructions. Compilers then push a
	// call's arguments, so the size of a frame differs from call to call. Without
	// them, prologues and epilogues are made of stores and loads.
	hasPush bool
	// pushConstant is the first byte of the instruction that pushes a small constant.
	pushConstant byte
	// calleeMayPop says that a callee that is not C's may pop its own arguments,
	// so a frame pointer is safer to go by than the stack pointer.
	calleeMayPop bool
	// realignsWithoutFP says that compilers may round the stack pointer down before
	// they set up a frame pointer, as GCC does with lea 8(%rsp),%r10; and $-32,%rsp.
	realignsWithoutFP bool
	// functionAlignment is what compilers and most assembly align a function to.
	functionAlignment uint64
	// doubtsIndirectJumps says that a Lookahead takes every indirect jump for a
	// possible tail call. Each false alarm costs the analysis of a function, and
	// x86-64 has too many switches for that.
	doubtsIndirectJumps bool
	// exactTables says that compilers describe each instruction of a prologue and an
	// epilogue where it stands, so that a table of fine grain needs hardly a look.
	exactTables bool
	// patience is how many instructions that leave the stack alone a Lookahead
	// reads. Compilers put few among x86-64's pops, which are also costly to decode,
	// and more among arm64's loads. It does not apply to a rule that the code must
	// bear out, which may be wrong at any distance from the return.
	patience int
}

var (
	amd64 = architecture{
		ISA:               *insn.Of(machine.AMD64),
		functionAlignment: 16,
		hasPush:           true,
		pushConstant:      0x6a,
		calleeMayPop:      true,
		realignsWithoutFP: true,
		exactTables:       true,
		patience:          2,
	}
	arm64 = architecture{
		ISA:                 *insn.Of(machine.ARM64),
		functionAlignment:   4,
		hasLinkRegister:     true,
		doubtsIndirectJumps: true,
		patience:            8,
	}
	riscv64 = architecture{
		ISA:                 *insn.Of(machine.RISCV64),
		functionAlignment:   2,
		hasLinkRegister:     true,
		doubtsIndirectJumps: true,
		patience:            maxLookahead,
	}
)

// architectureOf returns nil if arch is not supported.
func architectureOf(arch machine.Arch) *architecture {
	switch arch {
	case machine.AMD64:
		return &amd64
	case machine.ARM64:
		return &arm64
	case machine.RISCV64:
		return &riscv64
	}
	return nil
}

// hasMillicode reports whether there are routines that are called through a
// second link register. See millicode.go.
func (a *architecture) hasMillicode() bool { return a.AltLink != insn.Zero }
