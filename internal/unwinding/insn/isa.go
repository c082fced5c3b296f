package insn

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// An ISA is an instruction set with its calling convention.
type ISA struct {
	Arch machine.Arch

	// On x86-64, Link is the column of rip, and never holds a value.
	SP, FP, Link Reg
	// AltLink receives the return address of a Millicode call. It is Zero where there are none.
	AltLink Reg
	// Preserved lists the registers that a callee must restore for its caller.
	Preserved []Reg
	// Scratch holds the registers that a callee may overwrite.
	Scratch rule.RegSet

	// ProbeSize tells a stack probe the size of a frame. It is Zero where probes are not called.
	ProbeSize Reg

	// ReturnSlot is the number of bytes that a call pushes.
	ReturnSlot int64
	// RecordOffset is the distance from the saved frame pointer to where the new one points.
	RecordOffset int64
	// MinSize is the size of the shortest instruction.
	MinSize int

	// OmitsEpilogues says that a current compiler's unwind tables describe
	// prologues only.
	OmitsEpilogues bool

	SyscallNumber Reg         // selects the system call
	SyscallWrites rule.RegSet // the registers that the kernel overwrites
	Syscalls      *Syscalls

	// Skim is Decode without the slow part: it may leave e Vague.
	Skim func(e *Effect, code []byte, pc uint64)
	// written finds the registers that a vague instruction writes.
	written func(code []byte) rule.RegSet
}

// Syscalls holds the numbers of the Linux system calls that affect control flow.
type Syscalls struct{ Exit, ExitGroup, Sigreturn, Clone, Clone3 int64 }

// genericSyscalls are those of the table that Linux's newer architectures share.
var genericSyscalls = Syscalls{Exit: 93, ExitGroup: 94, Sigreturn: 139, Clone: 220, Clone3: 435}

// Of returns the ISA of a, or nil if a is no supported architecture.
func Of(a machine.Arch) *ISA {
	switch a {
	case machine.AMD64:
		return &x86
	case machine.ARM64:
		return &arm64
	case machine.RISCV64:
		return &riscv64
	}
	return nil
}

// Decode fills e from the instruction that starts code, whose address is pc.
// It is safe for concurrent use.
func (isa *ISA) Decode(e *Effect, code []byte, pc uint64) {
	isa.Skim(e, code, pc)
	if e.Vague {
		e.Clobbers = isa.written(code)
		e.Vague = false
	}
}
