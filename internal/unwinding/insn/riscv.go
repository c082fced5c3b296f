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

var riscv = ISA{
	Arch: machine.RISCV64,
	SP:   riscvSP, FP: 8, Link: riscvRA, AltLink: riscvT0,
	Preserved:      []Reg{8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27},
	Scratch:        1<<riscvRA | 7<<5 | 0xff<<10 | 0xf<<28,
	RecordOffset:   16,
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
func (w riscvWord) field(from, n, to int) uint32 { return uint32(w) >> from & (1<<n - 1) << to }

func (w riscvWord) reg(low int) Reg {
	if r := Reg(w.field(low, 5, 0)); r != 0 {
		return r
	}
	return Zero
}

// popular returns one of the eight registers that a three-bit field can name.
func (w riscvWord) popular(low int) Reg { return 8 + Reg(w.field(low, 3, 0)) }

func decodeRISCV(e *Effect, code []byte, pc uint64) {
	switch {
	case pc%2 == 0 && len(code) >= 2 && code[0]&3 != 3:
		e.reset(2)
		riscvWord(binary.LittleEndian.Uint16(code)).compressed(e, pc)
	case pc%2 == 0 && len(code) >= 4:
		e.reset(4)
		riscvWord(binary.LittleEndian.Uint32(code)).full(e, pc)
	default:
		e.reset(1)
		e.Flow = Invalid
	}
}

func (w riscvWord) full(e *Effect, pc uint64) {
	rd, rs1, rs2 := w.reg(7), w.reg(15), w.reg(20)
	funct3, imm, upper := w.field(12, 3, 0), int64(int32(w)>>20), int64(int32(w&^0xfff))
	switch opcode := w & 0x7f; {
	case opcode == 0x13 && funct3 == 0: // addi
		e.add(rd, rs1, imm)
		e.Padding = rd == Zero
	case opcode == 0x13 && funct3 == 7 && imm < 0: // andi
		e.op(Align, rd, rs1, Zero, 0)
	case w&0xfc00707f == 0x1013: // slli
		e.op(Shift, rd, rs1, Zero, imm)
	case opcode == 0x1b && funct3 == 0: // addiw
		addWord(e, rd, rs1, imm)
	case opcode == 0x37: // lui
		e.constant(rd, upper)
	case opcode == 0x17: // auipc
		e.constant(rd, int64(pc)+upper)
	case w&0xfe00707f == 0x33:
		e.op(Sum, rd, rs1, rs2, 0)
	case w&0xfe00707f == 0x40000033:
		e.op(Diff, rd, rs1, rs2, 0)
	case w&0xfe00107f == 0x20000033: // sh1add, sh2add, sh3add
		e.index(rd)
	case opcode == 0x03 && funct3 == 3:
		e.load(rd, rs1, imm)
	case opcode == 0x23 && funct3 == 3:
		e.store(rs2, rs1, imm&^31|int64(w.field(7, 5, 0)))
	case opcode == 0x03, opcode == 0x13, opcode == 0x1b, opcode == 0x33, opcode == 0x3b, opcode == 0x2f:
		e.clobber(rd)
	case opcode == 0x23, opcode == 0x07, opcode == 0x27, opcode == 0x0f: // write no general register
	case opcode == 0x63:
		e.direct(Branch, pc, signed(w.field(31, 1, 12)|w.field(7, 1, 11)|w.field(25, 6, 5)|w.field(8, 4, 1), 13))
		if funct3 < 2 {
			e.compare(rs1, rs2)
			e.Cond = IfEqual + Condition(funct3)
		}
	case opcode == 0x6f: // jal
		e.Target = pc + uint64(signed(w.field(31, 1, 20)|w.field(12, 8, 12)|w.field(20, 1, 11)|w.field(21, 10, 1), 21))
		jumpAndLink(e, rd, Zero)
	case opcode == 0x67: // jalr
		e.Target = uint64(imm)
		jumpAndLink(e, rd, rs1)
	case w == 0x73:
		e.Flow = Syscall
	case w == 0x00100073, w == 0xc0001073: // ebreak, unimp
		e.Flow = Trap
	case opcode&0x1f == 0x1f: // longer than 32 bits
		e.Size, e.Flow = 2, Invalid
	default:
		e.Vague = true
	}
}

// addWord is addiw, which matters only where it completes a constant.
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
	rd, imm := w.reg(7), signed(w.field(12, 1, 5)|w.field(2, 5, 0), 6)
	offset := int64(w.field(10, 3, 3) | w.field(5, 2, 6))
	switch w.field(0, 2, 3) | w.field(13, 3, 0) { // the quadrant and funct3, in octal
	case 0o00: // c.addi4spn
		if imm := w.field(11, 2, 4) | w.field(7, 4, 6) | w.field(6, 1, 2) | w.field(5, 1, 3); imm != 0 {
			e.add(w.popular(2), riscvSP, int64(imm))
		} else {
			e.Flow, e.Padding = Trap, w == 0
		}
	case 0o02: // c.lw
		e.clobber(w.popular(2))
	case 0o03: // c.ld
		e.load(w.popular(2), w.popular(7), offset)
	case 0o04: // c.lbu, c.lh, c.lhu, and their stores
		if w.field(11, 2, 0) == 0 {
			e.clobber(w.popular(2))
		}
	case 0o07: // c.sd
		e.store(w.popular(2), w.popular(7), offset)
	case 0o10: // c.addi
		e.add(rd, rd, imm)
		e.Padding = rd == Zero
	case 0o11: // c.addiw
		addWord(e, rd, rd, imm)
	case 0o12: // c.li
		e.constant(rd, imm)
	case 0o13:
		if rd != riscvSP { // c.lui
			e.constant(rd, imm<<12)
			break
		}
		e.add(rd, rd, signed(w.field(12, 1, 9)|w.field(3, 2, 7)|w.field(5, 1, 6)|w.field(2, 1, 5)|w.field(6, 1, 4), 10))
	case 0o14: // arithmetic on popular registers
		e.clobber(w.popular(7))
	case 0o15: // c.j
		e.direct(Jump, pc, signed(w.field(12, 1, 11)|w.field(8, 1, 10)|w.field(9, 2, 8)|w.field(6, 1, 7)|
			w.field(7, 1, 6)|w.field(2, 1, 5)|w.field(11, 1, 4)|w.field(3, 3, 1), 12))
	case 0o16, 0o17: // c.beqz, c.bnez
		e.direct(Branch, pc, signed(w.field(12, 1, 8)|w.field(5, 2, 6)|w.field(2, 1, 5)|w.field(10, 2, 3)|w.field(3, 2, 1), 9))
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
	switch rd, rs2, flag := w.reg(7), w.reg(2), w.field(12, 1, 0) != 0; {
	case rs2 != Zero && flag: // c.add
		e.op(Sum, rd, rd, rs2, 0)
	case rs2 != Zero: // c.mv
		e.add(rd, rs2, 0)
	case rd == Zero: // c.ebreak
		e.Flow = Trap
	case flag: // c.jalr
		jumpAndLink(e, riscvRA, rd)
	default: // c.jr
		jumpAndLink(e, Zero, rd)
	}
}

// riscvDecoder guards riscv64asm.Decode, which writes a package variable.
var riscvDecoder sync.Mutex

func writtenRISCV(code []byte) rule.RegSet {
	word := [4]byte(code) // mapped bytes may fault, so read them outside the lock
	riscvDecoder.Lock()
	inst, err := riscv64asm.Decode(word[:])
	riscvDecoder.Unlock()
	if err != nil {
		return 0
	}
	// Vector instructions list their destination last, so look for rd's field.
	rd := riscv64asm.X0 + riscv64asm.Reg(inst.Enc>>7&31)
	for _, arg := range inst.Args {
		if arg == rd && rd != riscv64asm.X0 {
			return 1 << (rd - riscv64asm.X0)
		}
	}
	return 0
}
