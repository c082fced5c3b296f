package insn

import (
	"golang.org/x/arch/x86/x86asm"

	"example.com/unspool/internal/unwinding/rule"
)

// writtenX86 asks x86asm which registers an instruction writes. That is its first
// operand, unless it only compares, or has destinations that it does not name.
func writtenX86(code []byte) rule.RegSet {
	var padded x86Window // x86asm's AVX decoder may read past a short input
	copy(padded[:], code)
	inst, err := x86asm.Decode(padded[:], 64)
	if err != nil {
		return 0
	}
	first := x86Register(inst.Args[0])
	switch inst.Op {
	case x86asm.CMP, x86asm.TEST, x86asm.BT:
		return 0
	case x86asm.XCHG, x86asm.XADD:
		return first | x86Register(inst.Args[1])
	case x86asm.CMPXCHG:
		return first | 1<<rax
	case x86asm.CPUID:
		return 1<<rax | 1<<rbx | 1<<rcx | 1<<rdx
	case x86asm.IMUL, x86asm.MUL, x86asm.DIV, x86asm.IDIV:
		if inst.Args[1] != nil { // imul with two or three operands
			return first
		}
		return 1<<rax | 1<<rdx
	case x86asm.CBW, x86asm.CWDE, x86asm.CDQE, x86asm.LAHF, x86asm.XLATB:
		return 1 << rax
	case x86asm.CWD, x86asm.CDQ, x86asm.CQO:
		return 1 << rdx
	case x86asm.RDTSC, x86asm.RDTSCP, x86asm.XGETBV, x86asm.CMPXCHG8B, x86asm.CMPXCHG16B:
		return 1<<rax | 1<<rcx | 1<<rdx
	case x86asm.PCMPISTRI, x86asm.PCMPESTRI:
		return 1 << rcx
	}
	if isStringOpcode(uint8(inst.Opcode >> 24)) {
		return first | 1<<rcx | 1<<rsi | 1<<rdi
	}
	return first
}

// isStringOpcode reports whether op is movs, cmps, stos, lods or scas.
func isStringOpcode(op uint8) bool {
	isTest := op == 0xa8 || op == 0xa9
	return op >= 0xa4 && op <= 0xaf && !isTest
}

// x86Register returns the general register of which arg is a part, if any.
func x86Register(arg x86asm.Arg) rule.RegSet {
	switch r, _ := arg.(x86asm.Reg); {
	case r >= x86asm.AL && r <= x86asm.BL:
		return 1 << x86Regs[r-x86asm.AL]
	case r >= x86asm.AH && r <= x86asm.R15B: // AH to BH, then SPB and the rest in order
		return 1 << x86Regs[r-x86asm.AH]
	case r >= x86asm.AX && r <= x86asm.R15:
		return 1 << x86Regs[(r-x86asm.AX)%16]
	}
	return 0
}
