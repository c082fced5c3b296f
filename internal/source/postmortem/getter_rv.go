package postmortem

import "golang.org/x/arch/riscv64/riscv64asm"

const riscvRA, riscvSP, riscvA0 = 1, 2, 10

// stepRISCV64 relies on the decoder to give a compressed instruction as the one that it stands for.
func (in *interpreter) stepRISCV64() {
	insn, err := riscv64asm.Decode(in.mem.read(in.pc, 4))
	if err != nil {
		in.failed = true
		return
	}
	pc := in.pc
	in.pc += uint64(insn.Len)
	value := func(i int) uint64 { return in.valueRISCV64(insn.Args[i]) }
	var result uint64
	switch insn.Op {
	case riscv64asm.ADD, riscv64asm.ADDI:
		result = value(1) + value(2)
	case riscv64asm.LUI:
		result = signExtend(value(1)<<12, 32)
	case riscv64asm.AUIPC:
		result = pc + signExtend(value(1)<<12, 32)
	case riscv64asm.LD:
		result = in.load(value(1))
	case riscv64asm.LBU:
		result = in.loadByte(value(1))
	case riscv64asm.ANDI:
		result = value(1) & value(2)
	case riscv64asm.BEQ, riscv64asm.BNE:
		if isEqual := value(0) == value(1); isEqual == (insn.Op == riscv64asm.BEQ) {
			in.pc = pc + value(2)
		}
		return
	case riscv64asm.SD:
		in.store(value(1), value(0))
		return
	case riscv64asm.JAL:
		result, in.pc = in.pc, pc+value(1)
	case riscv64asm.JALR:
		result, in.pc = in.pc, value(1)
	default:
		in.failed = true
		return
	}
	if rd, ok := insn.Args[0].(riscv64asm.Reg); ok && riscv64asm.X0 < rd && rd <= riscv64asm.X31 {
		in.regs[rd-riscv64asm.X0] = result
	}
}

// valueRISCV64 returns the value of an operand, or the address of one in memory.
func (in *interpreter) valueRISCV64(arg riscv64asm.Arg) uint64 {
	switch arg := arg.(type) {
	case riscv64asm.Simm:
		return uint64(arg.Imm)
	case riscv64asm.Uimm:
		return uint64(arg.Imm)
	case riscv64asm.RegOffset:
		return in.valueRISCV64(arg.OfsReg) + uint64(arg.Ofs.Imm)
	case riscv64asm.Reg:
		if arg <= riscv64asm.X31 {
			return in.regs[arg-riscv64asm.X0]
		}
	}
	in.failed = true
	return 0
}
