package postmortem

const arm64LR, arm64SP = 30, 31

func (in *interpreter) stepARM64() {
	code := in.mem.read(in.pc, 4)
	if len(code) < 4 {
		in.failed = true
		return
	}
	insn := le.Uint32(code)
	pc := in.pc
	in.pc += 4
	rd, rn, rm := &in.regs[field(insn, 0, 5)], &in.regs[field(insn, 5, 5)], &in.regs[field(insn, 16, 5)]
	// Number 31 is the zero register in some fields, and a getter has no use for that.
	usesZero := func(low int) bool { return field(insn, low, 5) == arm64SP }
	imm12 := field(insn, 10, 12)
	imm21 := signExtend(field(insn, 5, 19)<<2|field(insn, 29, 2), 21)
	isLoad := field(insn, 22, 1) == 1

	switch {
	case insn&0xfffff01f == 0xd503201f: // nop, bti, paciasp and the other hints
	case insn&0xff800000 == 0x91000000: // add xd, xn, #imm
		*rd = *rn + imm12<<(12*field(insn, 22, 1))
	case insn&0xff800000 == 0xd1000000: // sub xd, xn, #imm
		*rd = *rn - imm12<<(12*field(insn, 22, 1))
	case insn&0xffe0fc00 == 0x8b000000 && !usesZero(5) && !usesZero(16): // add xd, xn, xm
		*rd = *rn + *rm
	case insn&0xffe0ffe0 == 0xaa0003e0 && !usesZero(16): // mov xd, xm
		*rd = *rm
	case insn&0x9f000000 == 0x10000000: // adr
		*rd = pc + imm21
	case insn&0x9f000000 == 0x90000000: // adrp
		*rd = pc&^0xfff + imm21<<12
	case insn&0xff800000 == 0xf9000000 && !usesZero(0): // ldr or str xt, [xn, #imm]
		in.transfer(isLoad, rd, *rn+imm12*wordSize)
	case insn&0xffa00c00 == 0xf8000000 && !usesZero(0): // ldur or stur xt, [xn, #imm]
		in.transfer(isLoad, rd, *rn+signExtend(field(insn, 12, 9), 9))
	case insn&0xffe0fc00 == 0xf8606800 && !usesZero(0) && !usesZero(16): // ldr xt, [xn, xm]
		*rd = in.load(*rn + *rm)
	case insn&0xfe000000 == 0xa8000000 && !usesZero(0) && !usesZero(10): // ldp or stp
		const postIndex, preIndex = 1, 3
		mode := field(insn, 23, 2)
		moved := *rn + signExtend(field(insn, 15, 7), 7)*wordSize
		addr := moved
		if mode == postIndex {
			addr = *rn
		}
		in.transfer(isLoad, rd, addr)
		in.transfer(isLoad, &in.regs[field(insn, 10, 5)], addr+wordSize)
		if mode == postIndex || mode == preIndex {
			*rn = moved
		}
	case insn&0xffc00000 == 0x39400000 && !usesZero(0): // ldrb wt, [xn, #imm]
		*rd = in.loadByte(*rn + imm12)
	case insn&0xfffffc1f == 0x7200001f && !usesZero(5): // tst wn, #1
		in.test(*rn & 1)
	case insn&0xffe0ec00 == 0x9a800000 && !usesZero(0) && !usesZero(5) && !usesZero(16): // csel xd, xn, xm, eq or ne
		chosen := rm
		if onZero := field(insn, 12, 1) == 0; in.wasZero() == onZero {
			chosen = rn
		}
		*rd = *chosen
	case insn&0xfc000000 == 0x94000000: // bl
		in.regs[arm64LR] = in.pc
		fallthrough
	case insn&0xfc000000 == 0x14000000: // b
		in.pc = pc + signExtend(field(insn, 0, 26), 26)*4
	case insn&0xffbffc1f == 0xd61f0000: // br or ret
		in.pc = *rn
	default:
		in.failed = true
	}
}

// transfer loads a register from addr, or stores it there.
func (in *interpreter) transfer(isLoad bool, reg *uint64, addr uint64) {
	if isLoad {
		*reg = in.load(addr)
	} else {
		in.store(addr, *reg)
	}
}
