package insn

import (
	"encoding/binary"
	"math/bits"
	"sync"

	"golang.org/x/arch/arm64/arm64asm"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// The classes that shape a frame are read from the instruction word (Arm ARM,
// C4.1): arm64asm keeps their offsets unexported, and rejects retaa, the LSE
// atomics and SVE.

const (
	arm64LR Reg = 30
	arm64SP Reg = 31
)

var aarch64 = ISA{
	Arch: machine.ARM64,
	SP:   arm64SP, FP: 29, Link: arm64LR, AltLink: Zero,
	Preserved:     []Reg{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29},
	Scratch:       1<<19 - 1 | 1<<arm64LR,
	MinSize:       4,
	SyscallNumber: 8,
	SyscallWrites: 1 << 0,
	Syscalls:      &genericSyscalls,
	Skim:          decodeARM64,
	written:       writtenARM64,
}

// An arm64Word is an instruction.
type arm64Word uint32

func (w arm64Word) bits(low, n int) uint32 { return uint32(w) >> low & (1<<n - 1) }
func (w arm64Word) bit(n int) bool         { return w>>n&1 != 0 }
func (w arm64Word) is(mask, v uint32) bool { return uint32(w)&mask == v }

// regOrSP and regOrZero return the register at a bit position. They differ in
// what number 31 means.
func (w arm64Word) regOrSP(low int) Reg { return Reg(w.bits(low, 5)) }

func (w arm64Word) regOrZero(low int) Reg {
	if r := w.regOrSP(low); r != arm64SP {
		return r
	}
	return Zero
}

func decodeARM64(e *Effect, code []byte, pc uint64) {
	e.reset(4)
	if len(code) < 4 || pc%4 != 0 {
		e.Size, e.Flow = 1, Invalid
		return
	}
	switch w := arm64Word(binary.LittleEndian.Uint32(code)); {
	case w.is(0x1c000000, 0x10000000):
		w.withImmediate(e, pc)
	case w.is(0x1c000000, 0x14000000):
		w.transfer(e, pc)
	case w.is(0x0a000000, 0x08000000):
		w.access(e)
	case w.is(0x0e000000, 0x0a000000):
		w.withRegisters(e)
	case w.is(0x1e000000, 0x04000000):
		w.scalable(e)
	case w.is(0xffff0000, 0): // udf
		e.Flow, e.Padding = Trap, w == 0
	default:
		e.Vague = true
	}
}

func (w arm64Word) withImmediate(e *Effect, pc uint64) {
	wide := w.bit(31)
	switch class := w.bits(23, 3); {
	case class < 2: // adr, adrp
		offset := signed(w.bits(5, 19)<<2|w.bits(29, 2), 21)
		if wide {
			pc, offset = pc&^0xfff, offset<<12
		}
		e.constant(w.regOrZero(0), int64(pc)+offset)
	case class == 2 && wide && !w.bit(29): // add, sub
		imm := int64(w.bits(10, 12)) << (12 * w.bits(22, 1))
		if w.bit(30) {
			imm = -imm
		}
		e.add(w.regOrSP(0), w.regOrSP(5), imm)
	case class == 4 && wide && w.bits(29, 2) == 0: // and
		e.op(Align, w.regOrSP(0), w.regOrZero(5), Zero, 0)
	case w.is(0xffc003e0, 0xb24003e0): // mov of one run of ones
		e.constant(w.regOrSP(0), int64(bits.RotateLeft64(2<<w.bits(10, 6)-1, -int(w.bits(16, 6)))))
	case class == 5:
		w.moveWide(e)
	default:
		e.clobber(w.regOrZero(0))
	}
}

func (w arm64Word) moveWide(e *Effect) {
	dst, imm, shift := w.regOrZero(0), int64(w.bits(5, 16)), 16*w.bits(21, 2)
	switch opc := w.bits(29, 2); {
	case opc == 2: // movz
		e.constant(dst, imm<<shift)
	case opc == 3: // movk
		e.op(Insert, dst, Reg(shift), 16, imm)
	case w.bit(31): // movn
		e.constant(dst, ^(imm << shift))
	default:
		e.clobber(dst)
	}
}

func (w arm64Word) withRegisters(e *Effect) {
	dst, a, b := w.regOrZero(0), w.regOrZero(5), w.regOrZero(16)
	switch {
	case w.is(0xffe0ffe0, 0xaa0003e0): // mov
		e.add(dst, b, 0)
	case w.is(0x9f000000, 0x8b000000): // add, sub, cmp
		plain := w.bits(10, 6) == 0
		if w.bit(21) { // with an extended register, as the stack pointer needs
			plain, a = w.bits(10, 5) == 3<<3, w.regOrSP(5)
			if !w.bit(29) {
				dst = w.regOrSP(0)
			}
		}
		switch {
		case !plain:
			e.index(dst)
		case dst == Zero:
			e.compare(a, b)
		case w.bit(30):
			e.op(Diff, dst, a, b, 0)
		default:
			e.op(Sum, dst, a, b, 0)
		}
	case w.is(0x1fe00000, 0x1a400000): // ccmp, ccmn
	default:
		e.clobber(dst)
	}
}

func (w arm64Word) transfer(e *Effect, pc uint64) {
	switch {
	case w.is(0xfc000000, 0x14000000):
		e.direct(Jump, pc, 4*signed(uint32(w), 26))
	case w.is(0xfc000000, 0x94000000):
		e.direct(Call, pc, 4*signed(uint32(w), 26))
	case w.is(0xff000000, 0x54000000): // b.cond
		e.direct(Branch, pc, 4*signed(w.bits(5, 19), 19))
		if cond := w.bits(0, 4); cond < 2 {
			e.Cond = IfEqual + Condition(cond)
		}
	case w.is(0x7e000000, 0x34000000): // cbz, cbnz
		e.direct(Branch, pc, 4*signed(w.bits(5, 19), 19))
	case w.is(0x7e000000, 0x36000000): // tbz, tbnz
		e.direct(Branch, pc, 4*signed(w.bits(5, 14), 14))
	case w.is(0xfffffbff, 0xd65f0bff): // retaa, retab
		e.indirect(Return, arm64LR)
	case w.is(0xfefff000, 0xd65f0000):
		w.toRegister(e, Return)
	case w.is(0xfefff000, 0xd61f0000): // br, with any authentication
		w.toRegister(e, Jump)
	case w.is(0xfefff000, 0xd63f0000): // blr, likewise
		w.toRegister(e, Call)
	case w.is(0xffe0001f, 0xd4000001):
		e.Flow = Syscall
	case w.is(0xff000000, 0xd4000000): // brk, hlt
		e.Flow = Trap
	case w.is(0xfffff01f, 0xd503201f):
		// Hints. A return address stays one when signed: the unwinder strips it.
		e.Padding = w == 0xd503201f
	case w.is(0xffe00000, 0xd5200000): // mrs
		e.clobber(w.regOrZero(0))
	case !w.is(0xffe00000, 0xd5000000): // other system instructions write no register
		e.Flow = Invalid
	}
}

func (w arm64Word) toRegister(e *Effect, f Flow) { e.indirect(f, w.regOrZero(5)) }

func (w arm64Word) access(e *Effect) {
	switch {
	case w.is(0x38000000, 0x28000000):
		w.accessPair(e)
	case w.is(0x3b000000, 0x39000000):
		w.accessOne(e, int64(w.bits(10, 12))*8)
	case w.is(0x3b200000, 0x38000000):
		w.accessUnscaled(e)
	case w.is(0xffe00c00, 0xf8600800): // ldr with a register offset
		e.index(w.regOrZero(0))
	case w.is(0x3b200c00, 0x38200800):
		if !w.bit(26) && w.bits(22, 2) != 0 && w.bits(22, 10) != 0x3e2 { // a load, and no prefetch
			e.clobber(w.regOrZero(0))
		}
	case w.is(0x3f200000, 0x38200000): // atomics, ldraa
		e.clobber(w.regOrZero(0))
	case w.is(0x3fa07c00, 0x08a07c00), w.is(0x3f400000, 0x08000000): // cas, and stores that report
		e.clobber(w.regOrZero(16))
	case w.is(0xbe800000, 0x0c800000): // vector structures, moving the base
		e.clobber(w.regOrSP(5))
	default:
		e.Vague = true
	}
}

// accessOne handles a load or store of one register. The offset matters only if
// that has 64 bits.
func (w arm64Word) accessOne(e *Effect, offset int64) {
	r, base, opc, wide := w.regOrZero(0), w.regOrSP(5), w.bits(22, 2), w.bits(30, 2) == 3
	switch {
	case w.bit(26): // a vector register
	case wide && opc == 0:
		e.store(r, base, offset)
	case wide && opc == 1:
		e.load(r, base, offset)
	case !wide && opc != 0:
		e.clobber(r)
	}
}

func (w arm64Word) accessUnscaled(e *Effect) {
	base, offset := w.regOrSP(5), signed(w.bits(12, 9), 9)
	if w.bits(10, 2) == 1 { // post-indexed
		w.accessOne(e, 0)
	} else {
		w.accessOne(e, offset)
	}
	if w.bit(10) {
		e.add(base, base, offset)
	}
}

func (w arm64Word) accessPair(e *Effect) {
	first, second, base := w.regOrZero(0), w.regOrZero(10), w.regOrSP(5)
	vector, size := w.bit(26), int64(4)<<w.bits(31, 1)
	if vector {
		size = 4 << w.bits(30, 2)
	}
	step := signed(w.bits(15, 7), 7) * size
	offset := step
	if w.bits(23, 2) == 1 { // post-indexed
		offset = 0
	}
	switch load := w.bit(22); {
	case vector:
	case size == 8 && !load:
		e.store(first, base, offset)
		e.store(second, base, offset+8)
	case size == 8 && first == base:
		e.load(second, base, offset+8)
		e.load(first, base, offset)
	case size == 8:
		e.load(first, base, offset)
		e.load(second, base, offset+8)
	case load:
		e.clobber(first)
		e.clobber(second)
	}
	if w.bit(23) {
		e.add(base, base, step)
	}
}

// scalable handles SVE, of which a few instructions write a general register.
func (w arm64Word) scalable(e *Effect) {
	switch {
	case w.is(0xffa0f000, 0x04205000): // addvl, addpl
		e.clobber(w.regOrSP(0))
	case w.is(0xfffff000, 0x04bf5000), // rdvl
		w.is(0xff20e000, 0x0420e000), // cnt, inc and dec of elements
		w.is(0xff3fc000, 0x25208000), // cntp
		w.is(0xff38f800, 0x25288800), // incp, decp
		w.is(0xff2ee000, 0x0520a000): // lasta, lastb, clasta, clastb
		e.clobber(w.regOrZero(0))
	}
}

// arm64Decoder guards arm64asm.Decode, which writes a package variable.
var arm64Decoder sync.Mutex

func writtenARM64(code []byte) rule.RegSet {
	word := [4]byte(code) // mapped bytes may fault, so read them outside the lock
	arm64Decoder.Lock()
	inst, err := arm64asm.Decode(word[:])
	arm64Decoder.Unlock()
	if err != nil {
		return 0
	}
	if inst.Op == arm64asm.LDXP || inst.Op == arm64asm.LDAXP {
		return arm64Register(inst.Args[0]) | arm64Register(inst.Args[1])
	}
	return arm64Register(inst.Args[0])
}

func arm64Register(arg arm64asm.Arg) rule.RegSet {
	switch r, ok := arg.(arm64asm.Reg); {
	case ok && r <= arm64asm.W30:
		return 1 << (r - arm64asm.W0)
	case ok && r >= arm64asm.X0 && r <= arm64asm.X30:
		return 1 << (r - arm64asm.X0)
	}
	return 0
}
