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

var arm64 = ISA{
	Arch:          machine.ARM64,
	SP:            arm64SP,
	FP:            29,
	Link:          arm64LR,
	AltLink:       Zero,
	Preserved:     []Reg{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29},
	Scratch:       (1<<19 - 1) | 1<<arm64LR, // x0-x18 and x30
	ProbeSize:     Zero,
	MinSize:       4,
	SyscallNumber: 8,
	SyscallWrites: 1 << 0,
	Syscalls:      &genericSyscalls,
	Skim:          decodeARM64,
	written:       writtenARM64,
}

// An arm64Word is an instruction.
type arm64Word uint32

func (w arm64Word) bits(low, n int) uint32 { return (uint32(w) >> low) & (1<<n - 1) }
func (w arm64Word) bit(n int) bool         { return (w>>n)&1 != 0 }
func (w arm64Word) is(mask, v uint32) bool { return uint32(w)&mask == v }

// The positions of an instruction's register fields.
const (
	arm64Rd  = 0  // the destination
	arm64Rt  = 0  // what is loaded or stored
	arm64Rn  = 5  // the first source, or the base of an address
	arm64Rt2 = 10 // the second register of a pair
	arm64Rm  = 16 // the second source
	arm64Rs  = 16 // the status of an exclusive store, or what cas compares with
)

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
	if len(code) < 4 || pc%4 != 0 {
		e.invalid(1)
		return
	}
	e.reset(4)
	w := arm64Word(binary.LittleEndian.Uint32(code))
	switch {
	case w.is(0x1c000000, 0x10000000):
		w.computeWithImmediate(e, pc)
	case w.is(0x1c000000, 0x14000000):
		w.branchOrSystem(e, pc)
	case w.is(0x0a000000, 0x08000000):
		w.loadOrStore(e)
	case w.is(0x0e000000, 0x0a000000):
		w.computeWithRegisters(e)
	case w.is(0x1e000000, 0x04000000):
		w.sve(e)
	case w.is(0xffff0000, 0): // udf
		e.trap(w == 0)
	default:
		e.Vague = true
	}
}

// The classes of "Data Processing -- Immediate", in bits 23 to 25. The two below
// arm64AddImmediate are adr and adrp.
const (
	arm64AddImmediate     = 2
	arm64LogicalImmediate = 4
	arm64MoveWide         = 5
)

func (w arm64Word) computeWithImmediate(e *Effect, pc uint64) {
	class := w.bits(23, 3)
	wide := w.bit(31) // the operands have 64 bits
	switch {
	case class < arm64AddImmediate:
		offset := signed(w.bits(5, 19)<<2|w.bits(29, 2), 21)
		if w.bit(31) { // adrp counts in pages
			pc &^= 0xfff
			offset <<= 12
		}
		e.constant(w.regOrZero(arm64Rd), int64(pc)+offset)
	case class == arm64AddImmediate && wide && !w.setsFlags():
		imm := int64(w.bits(10, 12)) << (12 * w.bits(22, 1))
		if w.subtracts() {
			imm = -imm
		}
		e.add(w.regOrSP(arm64Rd), w.regOrSP(arm64Rn), imm)
	case class == arm64LogicalImmediate && wide && w.bits(29, 2) == 0: // and
		e.op(Align, w.regOrSP(arm64Rd), w.regOrZero(arm64Rn), Zero, 0)
	case w.is(0xffc003e0, 0xb24003e0): // mov of one run of ones, which is orr with xzr
		ones := uint64(2)<<w.bits(10, 6) - 1
		rotateRight := int(w.bits(16, 6))
		e.constant(w.regOrSP(arm64Rd), int64(bits.RotateLeft64(ones, -rotateRight)))
	case class == arm64MoveWide:
		w.moveWide(e)
	default:
		e.clobber(w.regOrZero(arm64Rd))
	}
}

// subtracts and setsFlags tell add, adds, sub and subs apart.
func (w arm64Word) subtracts() bool { return w.bit(30) }
func (w arm64Word) setsFlags() bool { return w.bit(29) }

func (w arm64Word) moveWide(e *Effect) {
	dst := w.regOrZero(arm64Rd)
	imm := int64(w.bits(5, 16))
	shift := 16 * w.bits(21, 2)
	switch opc := w.bits(29, 2); {
	case opc == 2: // movz
		e.constant(dst, imm<<shift)
	case opc == 3: // movk
		e.op(Insert, dst, Reg(shift), 16, imm)
	case w.bit(31): // movn of 64 bits
		e.constant(dst, ^(imm << shift))
	default:
		e.clobber(dst)
	}
}

func (w arm64Word) computeWithRegisters(e *Effect) {
	switch {
	case w.is(0xffe0ffe0, 0xaa0003e0): // mov
		e.add(w.regOrZero(arm64Rd), w.regOrZero(arm64Rm), 0)
	case w.is(0x9f000000, 0x8b000000): // add, sub and cmp of 64 bits
		w.addRegisters(e)
	case w.is(0x1fe00000, 0x1a400000):
		// ccmp and ccmn write only the flags.
	default:
		e.clobber(w.regOrZero(arm64Rd))
	}
}

func (w arm64Word) addRegisters(e *Effect) {
	dst, a, b := w.regOrZero(arm64Rd), w.regOrZero(arm64Rn), w.regOrZero(arm64Rm)
	scaled := w.bits(10, 6) != 0
	if w.bit(21) {
		// Only this form, with an extended register, can name the stack pointer.
		const wholeAndUnshifted = 3 << 3 // uxtx or sxtx, by 0
		scaled = w.bits(10, 5) != wholeAndUnshifted
		a = w.regOrSP(arm64Rn)
		if !w.setsFlags() {
			dst = w.regOrSP(arm64Rd)
		}
	}
	switch {
	case scaled:
		e.index(dst)
	case dst == Zero:
		e.compare(a, b)
	case w.subtracts():
		e.op(Diff, dst, a, b, 0)
	default:
		e.op(Sum, dst, a, b, 0)
	}
}

func (w arm64Word) branchOrSystem(e *Effect, pc uint64) {
	switch {
	case w.is(0xfc000000, 0x14000000): // b
		e.direct(Jump, pc, 4*signed(uint32(w), 26))
	case w.is(0xfc000000, 0x94000000): // bl
		e.direct(Call, pc, 4*signed(uint32(w), 26))
	case w.is(0xff000000, 0x54000000): // b.cond
		e.direct(Branch, pc, 4*signed(w.bits(5, 19), 19))
		switch w.bits(0, 4) {
		case 0: // eq
			e.Cond = IfEqual
		case 1: // ne
			e.Cond = IfNotEqual
		}
	case w.is(0x7e000000, 0x34000000): // cbz, cbnz
		e.direct(Branch, pc, 4*signed(w.bits(5, 19), 19))
	case w.is(0x7e000000, 0x36000000): // tbz, tbnz
		e.direct(Branch, pc, 4*signed(w.bits(5, 14), 14))
	case w.is(0xfffffbff, 0xd65f0bff): // retaa, retab
		e.indirect(Return, arm64LR)
	case w.is(0xfefff000, 0xd65f0000): // ret
		e.indirect(Return, w.regOrZero(arm64Rn))
	case w.is(0xfefff000, 0xd61f0000): // br, with any authentication
		e.indirect(Jump, w.regOrZero(arm64Rn))
	case w.is(0xfefff000, 0xd63f0000): // blr, with any authentication
		e.indirect(Call, w.regOrZero(arm64Rn))
	case w.is(0xffe0001f, 0xd4000001): // svc
		e.Flow = Syscall
	case w.is(0xff000000, 0xd4000000): // brk, hlt
		e.Flow = Trap
	case w.is(0xfffff01f, 0xd503201f):
		// These are the hints, and include paciasp and autiasp. A signed return
		// address still counts as the return address, because the unwinder strips it.
		e.Padding = w == 0xd503201f // nop
	case w.is(0xffe00000, 0xd5200000): // mrs
		e.clobber(w.regOrZero(arm64Rt))
	case w.is(0xffe00000, 0xd5000000):
		// The other system instructions write no register.
	default:
		e.Flow = Invalid
	}
}

func (w arm64Word) loadOrStore(e *Effect) {
	switch {
	case w.is(0x38000000, 0x28000000): // ldp, stp
		w.accessPair(e)
	case w.is(0x3b000000, 0x39000000): // ldr and str with an unsigned offset
		w.accessOne(e, int64(w.bits(10, 12))*8)
	case w.is(0x3b200000, 0x38000000): // ldur, stur, and the forms that move the base
		w.accessUnscaled(e)
	case w.is(0xffe00c00, 0xf8600800): // ldr of 64 bits with a register offset
		e.index(w.regOrZero(arm64Rt))
	case w.is(0x3b200c00, 0x38200800): // the other accesses with a register offset
		isStore := w.bits(22, 2) == 0
		isPrefetch := w.bits(22, 10) == 0x3e2
		if !w.accessesVector() && !isStore && !isPrefetch {
			e.clobber(w.regOrZero(arm64Rt))
		}
	case w.is(0x3f200000, 0x38200000): // atomics, ldraa
		e.clobber(w.regOrZero(arm64Rt))
	case w.is(0x3fa07c00, 0x08a07c00), w.is(0x3f400000, 0x08000000): // cas, exclusive stores
		e.clobber(w.regOrZero(arm64Rs))
	case w.is(0xbfbf0000, 0x0c9f0000): // ld1 to ld4 and st1 to st4, post-indexed by their size
		base := w.regOrSP(arm64Rn)
		e.add(base, base, arm64NumVectors[w.bits(12, 4)]*8<<w.bits(30, 1))
	case w.is(0xbe800000, 0x0c800000): // those of single elements, or post-indexed by a register
		e.clobber(w.regOrSP(arm64Rn))
	default:
		e.Vague = true
	}
}

// arm64NumVectors is how many registers a load or store of multiple structures moves, by its opcode.
var arm64NumVectors = [16]int64{0b0000: 4, 0b0010: 4, 0b0100: 3, 0b0110: 3, 0b0111: 1, 0b1000: 2, 0b1010: 2}

func (w arm64Word) accessesVector() bool { return w.bit(26) }

// accessOne handles a load or store of one register. The offset matters only if
// that has 64 bits.
func (w arm64Word) accessOne(e *Effect, offset int64) {
	if w.accessesVector() {
		return
	}
	const store, load = 0, 1 // the other values are sign-extending loads and prefetches
	opc := w.bits(22, 2)
	wide := w.bits(30, 2) == 3
	r, base := w.regOrZero(arm64Rt), w.regOrSP(arm64Rn)
	switch {
	case wide && opc == store:
		e.store(r, base, offset)
	case wide && opc == load:
		e.load(r, base, offset)
	case !wide && opc != store:
		e.clobber(r)
	}
}

func (w arm64Word) accessUnscaled(e *Effect) {
	offset := signed(w.bits(12, 9), 9)
	if w.bits(10, 2) == 1 { // post-indexed
		w.accessOne(e, 0)
	} else {
		w.accessOne(e, offset)
	}
	if w.bit(10) { // pre- or post-indexed
		base := w.regOrSP(arm64Rn)
		e.add(base, base, offset)
	}
}

func (w arm64Word) accessPair(e *Effect) {
	first, second, base := w.regOrZero(arm64Rt), w.regOrZero(arm64Rt2), w.regOrSP(arm64Rn)
	size := int64(4) << w.bits(31, 1)
	if w.accessesVector() {
		size = 4 << w.bits(30, 2)
	}
	step := signed(w.bits(15, 7), 7) * size
	offset := step
	if w.bits(23, 2) == 1 { // post-indexed
		offset = 0
	}
	isLoad := w.bit(22)
	switch {
	case w.accessesVector():
		// Only the base can change.
	case size == 8 && !isLoad:
		e.store(first, base, offset)
		e.store(second, base, offset+8)
	case size == 8 && first == base:
		// The base must be overwritten last, as both loads use it.
		e.load(second, base, offset+8)
		e.load(first, base, offset)
	case size == 8:
		e.load(first, base, offset)
		e.load(second, base, offset+8)
	case isLoad:
		e.clobber(first)
		e.clobber(second)
	}
	if w.bit(23) { // pre- or post-indexed
		e.add(base, base, step)
	}
}

// sve handles the scalable vector instructions, of which a few write a general register.
func (w arm64Word) sve(e *Effect) {
	switch {
	case w.is(0xffa0f000, 0x04205000): // addvl, addpl
		e.clobber(w.regOrSP(arm64Rd))
	case w.is(0xfffff000, 0x04bf5000), // rdvl
		w.is(0xff20e000, 0x0420e000), // cnt, inc and dec of elements
		w.is(0xff3fc000, 0x25208000), // cntp
		w.is(0xff38f800, 0x25288800), // incp, decp
		w.is(0xff2ee000, 0x0520a000): // lasta, lastb, clasta, clastb
		e.clobber(w.regOrZero(arm64Rd))
	}
}

// arm64Decoder guards arm64asm.Decode, which writes a package variable.
var arm64Decoder sync.Mutex

// writtenARM64 asks arm64asm which registers an instruction writes. It takes the first
// operand for a destination, since one register too many does no harm.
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

// arm64Register returns the general register that arg names, if any.
func arm64Register(arg arm64asm.Arg) rule.RegSet {
	switch r, ok := arg.(arm64asm.Reg); {
	case ok && r <= arm64asm.W30:
		return 1 << (r - arm64asm.W0)
	case ok && r >= arm64asm.X0 && r <= arm64asm.X30:
		return 1 << (r - arm64asm.X0)
	}
	return 0
}
