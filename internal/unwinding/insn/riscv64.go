package insn

import (
	"encoding/binary"
	"sync"

	"golang.org/x/arch/riscv64/riscv64asm"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// The base and compressed instructions are read from the word (RISC-V
// unprivileged ISA, "RV32/64G Instruction Set Listings" and "RVC Instruction
// Set Listings"): riscv64asm takes microseconds over each.

const (
	riscvRA Reg = 1
	riscvSP Reg = 2
	riscvT0 Reg = 5
)

var riscv64 = ISA{
	Arch:           machine.RISCV64,
	SP:             riscvSP,
	FP:             8,
	Link:           riscvRA,
	AltLink:        riscvT0,
	Preserved:      []Reg{8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27},
	Scratch:        1<<riscvRA | 7<<5 | 0xff<<10 | 0xf<<28, // ra, t0-t2, a0-a7 and t3-t6
	RecordOffset:   16,
	ProbeSize:      Zero,
	MinSize:        2,
	OmitsEpilogues: true,
	SyscallNumber:  17,
	SyscallWrites:  1 << 10,
	Syscalls:       &genericSyscalls,
	Skim:           decodeRISCV,
	written:        writtenRISCV,
}

// A riscvWord is an instruction of either length.
type riscvWord uint32

// field moves n bits at position from to position to.
func (w riscvWord) field(from, n, to int) uint32 {
	return ((uint32(w) >> from) & (1<<n - 1)) << to
}

// reg returns the register in the five bits from low up.
func (w riscvWord) reg(low int) Reg {
	if r := Reg(w.field(low, 5, 0)); r != 0 {
		return r
	}
	return Zero
}

// shortReg returns one of the eight registers that a three-bit field can name.
func (w riscvWord) shortReg(low int) Reg { return 8 + Reg(w.field(low, 3, 0)) }

func decodeRISCV(e *Effect, code []byte, pc uint64) {
	if pc%2 != 0 || len(code) < 2 {
		e.invalid(1)
		return
	}
	isCompressed := code[0]&3 != 3
	switch {
	case isCompressed:
		e.reset(2)
		riscvWord(binary.LittleEndian.Uint16(code)).compressed(e, pc)
	case len(code) >= 4:
		e.reset(4)
		riscvWord(binary.LittleEndian.Uint32(code)).uncompressed(e, pc)
	default:
		e.invalid(1)
	}
}

// The major opcodes, by their names in the specification's opcode map.
const (
	riscvLoad    = 0x03
	riscvLoadFP  = 0x07
	riscvMiscMem = 0x0f
	riscvOpImm   = 0x13
	riscvAUIPC   = 0x17
	riscvOpImm32 = 0x1b
	riscvStore   = 0x23
	riscvStoreFP = 0x27
	riscvAMO     = 0x2f
	riscvOp      = 0x33
	riscvLUI     = 0x37
	riscvOp32    = 0x3b
	riscvBranch  = 0x63
	riscvJALR    = 0x67
	riscvJAL     = 0x6f
	riscvSystem  = 0x73
)

func (w riscvWord) uncompressed(e *Effect, pc uint64) {
	const word, doubleword = 2, 3 // the funct3 of lw, and of ld and sd
	rd, rs1, rs2 := w.reg(7), w.reg(15), w.reg(20)
	funct3 := w.field(12, 3, 0)
	imm := int64(int32(w) >> 20)
	upperImm := int64(int32(w &^ 0xfff))

	switch opcode := w & 0x7f; opcode {
	case riscvOpImm:
		switch {
		case funct3 == 0: // addi, of which nop is one
			e.add(rd, rs1, imm)
			e.Padding = rd == Zero
		case funct3 == 7 && imm < 0: // andi that keeps the high bits
			e.op(Align, rd, rs1, Zero, 0)
		case funct3 == 1 && w.field(26, 6, 0) == 0: // slli
			e.op(Shift, rd, rs1, Zero, imm)
		default:
			e.clobber(rd)
		}
	case riscvOpImm32:
		if funct3 == 0 {
			addWord(e, rd, rs1, imm)
		} else {
			e.clobber(rd)
		}
	case riscvLUI:
		e.constant(rd, upperImm)
	case riscvAUIPC:
		e.constant(rd, int64(pc)+upperImm)
	case riscvOp:
		switch funct7 := w.field(25, 7, 0); {
		case funct7 == 0 && funct3 == 0: // add
			e.op(Sum, rd, rs1, rs2, 0)
		case funct7 == 0x20 && funct3 == 0: // sub
			e.op(Diff, rd, rs1, rs2, 0)
		case funct7 == 0x10 && funct3%2 == 0: // sh1add, sh2add, sh3add
			e.index(rd)
		default:
			e.clobber(rd)
		}
	case riscvOp32, riscvAMO:
		e.clobber(rd)
	case riscvLoad:
		switch funct3 {
		case doubleword:
			e.load(rd, rs1, imm)
		case word: // a jump to 32 bits is a switch, in code that is not position-independent
			e.index(rd)
		default:
			e.clobber(rd)
		}
	case riscvStore:
		if funct3 == doubleword {
			e.store(rs2, rs1, (imm&^31)|int64(w.field(7, 5, 0)))
		}
	case riscvLoadFP, riscvStoreFP, riscvMiscMem:
		// These write no general register.
	case riscvBranch:
		offset := w.field(31, 1, 12) | w.field(7, 1, 11) | w.field(25, 6, 5) | w.field(8, 4, 1)
		e.direct(Branch, pc, signed(offset, 13))
		switch funct3 {
		case 0: // beq
			e.compare(rs1, rs2)
			e.Cond = IfEqual
		case 1: // bne
			e.compare(rs1, rs2)
			e.Cond = IfNotEqual
		}
	case riscvJAL:
		offset := w.field(31, 1, 20) | w.field(12, 8, 12) | w.field(20, 1, 11) | w.field(21, 10, 1)
		e.Target = pc + uint64(signed(offset, 21))
		jumpAndLink(e, rd, Zero)
	case riscvJALR:
		e.Target = uint64(imm)
		jumpAndLink(e, rd, rs1)
	case riscvSystem:
		switch w {
		case 0x00000073: // ecall
			e.Flow = Syscall
		case 0x00100073, 0xc0001073: // ebreak, unimp
			e.Flow = Trap
		default:
			e.Vague = true
		}
	default:
		if opcode&0x1f == 0x1f { // the start of an instruction longer than 32 bits
			e.invalid(2)
		} else {
			e.Vague = true
		}
	}
}

// addWord handles addiw, which matters only where it completes a constant that lui
// began. With an immediate of 0 it is sext.w, and cuts a value to 32 bits.
func addWord(e *Effect, rd, rs1 Reg, imm int64) {
	if imm == 0 || rd == riscvSP {
		e.clobber(rd)
	} else {
		e.add(rd, rs1, imm)
	}
}

// jumpAndLink classifies jal and jalr. Only ra and t0 link: the "jalr t1, t3" of
// a PLT entry never comes back.
func jumpAndLink(e *Effect, rd, rs1 Reg) {
	switch {
	case rd == riscvRA:
		e.indirect(Call, rs1)
	case rd == riscvT0:
		e.indirect(Millicode, rs1)
	case rd == Zero && rs1 == riscvRA:
		e.indirect(Return, rs1)
	default:
		e.indirect(Jump, rs1)
		if rd != rs1 {
			e.clobber(rd)
		}
	}
}

func (w riscvWord) compressed(e *Effect, pc uint64) {
	rd := w.reg(7)
	imm := signed(w.field(12, 1, 5)|w.field(2, 5, 0), 6)
	offset := int64(w.field(10, 3, 3) | w.field(5, 2, 6)) // of c.ld and c.sd
	// In octal, the first digit of a case is the quadrant and the second is funct3.
	// Those left out load or store floating-point registers, or store 32 bits.
	switch w.field(0, 2, 3) | w.field(13, 3, 0) {
	case 0o00: // c.addi4spn
		fromSP := w.field(11, 2, 4) | w.field(7, 4, 6) | w.field(6, 1, 2) | w.field(5, 1, 3)
		if fromSP != 0 {
			e.add(w.shortReg(2), riscvSP, int64(fromSP))
		} else { // reserved, so that zeroed memory traps
			e.trap(w == 0)
		}
	case 0o02: // c.lw
		e.index(w.shortReg(2))
	case 0o03: // c.ld
		e.load(w.shortReg(2), w.shortReg(7), offset)
	case 0o04: // c.lbu, c.lh, c.lhu, and their stores
		if w.field(11, 2, 0) == 0 {
			e.clobber(w.shortReg(2))
		}
	case 0o07: // c.sd
		e.store(w.shortReg(2), w.shortReg(7), offset)
	case 0o10: // c.addi
		e.add(rd, rd, imm)
		e.Padding = rd == Zero
	case 0o11: // c.addiw
		addWord(e, rd, rd, imm)
	case 0o12: // c.li
		e.constant(rd, imm)
	case 0o13:
		if rd == riscvSP { // c.addi16sp
			step := w.field(12, 1, 9) | w.field(3, 2, 7) | w.field(5, 1, 6) | w.field(2, 1, 5) | w.field(6, 1, 4)
			e.add(rd, rd, signed(step, 10))
		} else { // c.lui
			e.constant(rd, imm<<12)
		}
	case 0o14: // c.sub, c.and, c.srli and the other arithmetic
		e.clobber(w.shortReg(7))
	case 0o15: // c.j
		distance := w.field(12, 1, 11) | w.field(8, 1, 10) | w.field(9, 2, 8) | w.field(6, 1, 7) |
			w.field(7, 1, 6) | w.field(2, 1, 5) | w.field(11, 1, 4) | w.field(3, 3, 1)
		e.direct(Jump, pc, signed(distance, 12))
	case 0o16, 0o17: // c.beqz, c.bnez
		distance := w.field(12, 1, 8) | w.field(5, 2, 6) | w.field(2, 1, 5) | w.field(10, 2, 3) | w.field(3, 2, 1)
		e.direct(Branch, pc, signed(distance, 9))
	case 0o20: // c.slli
		e.op(Shift, rd, rd, Zero, imm&63)
	case 0o22: // c.lwsp
		e.clobber(rd)
	case 0o23: // c.ldsp
		e.load(rd, riscvSP, int64(w.field(2, 3, 6)|w.field(12, 1, 5)|w.field(5, 2, 3)))
	case 0o24:
		w.compressedRegisters(e)
	case 0o27: // c.sdsp
		e.store(w.reg(2), riscvSP, int64(w.field(7, 3, 6)|w.field(10, 3, 3)))
	}
}

func (w riscvWord) compressedRegisters(e *Effect) {
	rd, rs2 := w.reg(7), w.reg(2)
	addsOrLinks := w.field(12, 1, 0) != 0
	switch {
	case rs2 != Zero && addsOrLinks: // c.add
		e.op(Sum, rd, rd, rs2, 0)
	case rs2 != Zero: // c.mv
		e.add(rd, rs2, 0)
	case rd == Zero: // c.ebreak
		e.Flow = Trap
	case addsOrLinks: // c.jalr
		jumpAndLink(e, riscvRA, rd)
	default: // c.jr
		jumpAndLink(e, Zero, rd)
	}
}

// riscvDecoder guards riscv64asm.Decode, which writes a package variable.
var riscvDecoder sync.Mutex

// writtenRISCV asks riscv64asm which register an instruction writes.
func writtenRISCV(code []byte) rule.RegSet {
	word := [4]byte(code) // mapped bytes may fault, so read them outside the lock
	riscvDecoder.Lock()
	inst, err := riscv64asm.Decode(word[:])
	riscvDecoder.Unlock()
	if err != nil {
		return 0
	}
	// Vector instructions list their destination last, so look for rd's field.
	rd := riscv64asm.X0 + riscv64asm.Reg((inst.Enc>>7)&31)
	for _, arg := range inst.Args {
		if arg == rd && rd != riscv64asm.X0 {
			return 1 << (rd - riscv64asm.X0)
		}
	}
	return 0
}
