package insn

import "encoding/binary"

// This file splits an x86-64 instruction into its fields (Intel SDM volume 2,
// chapter 2 and appendix A). x86asm cannot be asked for them: it gives wrong
// lengths for endbr64, adcx and vzeroupper, and is too slow to sweep a module.

const x86MaxSize = 15

// An x86Form is the fields of one instruction.
type x86Form struct {
	size      int // the bytes parsed so far, and in the end all of them
	opcodeMap uint8
	opcode    uint8

	rex            uint8
	operand16      bool  // it has the operand-size prefix
	address32      bool  // it has the address-size prefix
	specialAddress bool  // its address has 32 bits, or is relative to FS or GS
	vex            bool  // it has a VEX or an EVEX prefix
	vvvv           uint8 // the register that such a prefix names

	mod, reg, rm uint8 // the fields of ModRM; reg and rm include their REX bit
	hasBase      bool  // rm is the base of a memory operand
	hasIndex     bool  // the memory operand has an index register
	ripRelative  bool  // disp counts from the next instruction
	disp, imm    int64
}

// wide reports whether the operands have 64 bits.
func (f *x86Form) wide() bool { return f.rex&rexW != 0 }

// rmIsRegister reports whether the r/m operand is a register, and not memory.
func (f *x86Form) rmIsRegister() bool { return f.mod == 3 }

// digit returns ModRM's reg field where it extends the opcode, as the 2 in "FF /2".
func (f *x86Form) digit() uint8 { return f.reg & 7 }

// The opcode maps, as a VEX prefix numbers them.
const (
	x86MapOneByte = iota
	x86Map0F
	x86Map0F38
	x86Map0F3A
)

// The bits of a REX prefix.
const (
	rexB = 1 << iota // extends rm, or the register in the opcode
	rexX             // extends the index register
	rexR             // extends reg
	rexW             // makes the operands 64 bits wide
)

// These tables give each opcode's shape, which is what follows it:
//
//	.  nothing    m  ModRM          b, w, d  an immediate of 1, 2, 4 bytes
//	x  invalid    B  ModRM and b    z        one of the operand size, up to 4 bytes
//	p  a prefix   Z  ModRM and z    v        one of the operand size
//	r  REX        o  an address     n        w and b
//	e  an escape  t, T  B and Z for test, and m for the others of its group
const (
	x86OneByte = "" +
		"mmmmbzxxmmmmbzxe" + // 00
		"mmmmbzxxmmmmbzxx" + // 10
		"mmmmbzpxmmmmbzpx" + // 20
		"mmmmbzpxmmmmbzpx" + // 30
		"rrrrrrrrrrrrrrrr" + // 40
		"................" + // 50
		"xxemppppzZbB...." + // 60
		"bbbbbbbbbbbbbbbb" + // 70
		"BZxBmmmmmmmmmmmm" + // 80
		"..........x....." + // 90
		"oooo....bz......" + // A0
		"bbbbbbbbvvvvvvvv" + // B0
		"BBw.eeBZn.w..bx." + // C0
		"mmmmxxx.mmmmmmmm" + // D0
		"bbbbbbbbddxb...." + // E0
		"p.pp..tT......mm" // F0
	x86TwoByte = "" +
		"mmmmx.....x.xm.B" + // 00
		"mmmmmmmmmmmmmmmm" + // 10
		"mmmmxxxxmmmmmmmm" + // 20
		"......x.xxxxxxxx" + // 30
		"mmmmmmmmmmmmmmmm" + // 40
		"mmmmmmmmmmmmmmmm" + // 50
		"mmmmmmmmmmmmmmmm" + // 60
		"BBBBmmm.mmmmmmmm" + // 70
		"dddddddddddddddd" + // 80
		"mmmmmmmmmmmmmmmm" + // 90
		"...mBmmm...mBmmm" + // A0, with VIA's PadLock
		"mmmmmmmmmmBmmmmm" + // B0
		"mmBmBBBm........" + // C0
		"mmmmmmmmmmmmmmmm" + // D0
		"mmmmmmmmmmmmmmmm" + // E0
		"mmmmmmmmmmmmmmmm" // F0
)

// An x86Window is longer than any way through parse, so that it needs no checks.
type x86Window [40]byte

// parse reports whether code starts with a whole instruction.
func (f *x86Form) parse(code []byte) bool {
	var w *x86Window
	if len(code) >= len(w) {
		w = (*x86Window)(code)
	} else {
		var padded x86Window
		copy(padded[:], code)
		w = &padded
	}
	shape := f.parseOpcode(w)
	switch shape {
	case 'm', 'B', 'Z', 't', 'T':
		f.parseModRM(w)
	case 'x', 'p', 'r': // invalid, or nothing but prefixes
		return false
	}
	f.imm = f.readSigned(w, f.immediateSize(shape))
	return f.size <= min(len(code), x86MaxSize)
}

func (f *x86Form) readByte(w *x86Window) uint8 {
	f.size++
	return w[f.size-1]
}

func (f *x86Form) readSigned(w *x86Window, size int) int64 {
	if size == 0 {
		return 0
	}
	unused := 64 - 8*size
	v := int64(binary.LittleEndian.Uint64(w[f.size:])) << unused >> unused
	f.size += size
	return v
}

// parseOpcode reads the prefixes and the opcode.
func (f *x86Form) parseOpcode(w *x86Window) (shape byte) {
	for f.size < x86MaxSize {
		f.opcode = f.readByte(w)
		shape = x86OneByte[f.opcode]
		switch shape {
		case 'r':
			f.rex = f.opcode
		case 'p':
			f.notePrefix(f.opcode)
		case 'e':
			return f.parseEscape(w)
		default:
			return shape
		}
	}
	return shape
}

func (f *x86Form) notePrefix(prefix uint8) {
	f.rex = 0 // REX counts only just before the opcode
	switch prefix {
	case 0x66:
		f.operand16 = true
	case 0x67:
		f.address32 = true
		f.specialAddress = true
	case 0x64, 0x65: // FS, GS
		f.specialAddress = true
	}
}

// parseEscape reads the opcode after 0F, a VEX prefix or an EVEX prefix. Those
// prefixes hold vvvv and their REX bits inverted.
func (f *x86Form) parseEscape(w *x86Window) (shape byte) {
	const vex2, vex3, evex = 0xc5, 0xc4, 0x62
	switch escape := f.opcode; escape {
	case vex2:
		inverted := ^f.readByte(w)
		f.vex = true
		f.opcodeMap = x86Map0F
		f.rex = (inverted >> 5) & rexR
		f.vvvv = (inverted >> 3) & 15
	case vex3, evex:
		first := f.readByte(w)
		second := f.readByte(w)
		f.vex = true
		f.opcodeMap = first & 7
		f.rex = ^first >> 5
		f.vvvv = (^second >> 3) & 15
		if escape == evex {
			f.size++ // its third byte concerns only vectors
		}
	default:
		f.opcodeMap = x86Map0F
		switch w[f.size] {
		case 0x38:
			f.opcodeMap = x86Map0F38
			f.size++
		case 0x3a:
			f.opcodeMap = x86Map0F3A
			f.size++
		}
	}
	f.opcode = f.readByte(w)
	switch f.opcodeMap {
	case x86MapOneByte: // no prefix may select it
		return 'x'
	case x86Map0F:
		return x86TwoByte[f.opcode]
	case x86Map0F3A:
		return 'B'
	}
	return 'm'
}

// parseModRM reads ModRM, and any SIB byte and displacement.
func (f *x86Form) parseModRM(w *x86Window) {
	// These register numbers have a special meaning in a memory operand.
	const sibFollows, noIndex, noBase = 4, 4, 5

	modRM := f.readByte(w)
	f.mod = modRM >> 6
	f.reg = ((modRM >> 3) & 7) | (f.rex&rexR)<<1
	f.rm = modRM & 7
	if !f.rmIsRegister() {
		f.ripRelative = f.mod == 0 && f.rm == noBase
		if f.rm == sibFollows {
			sib := f.readByte(w)
			f.rm = sib & 7
			f.hasIndex = (sib>>3)&7 != noIndex || f.rex&rexX != 0
		}
		f.hasBase = f.mod != 0 || f.rm != noBase
		switch {
		case f.mod == 1:
			f.disp = f.readSigned(w, 1)
		case f.mod == 2 || !f.hasBase:
			f.disp = f.readSigned(w, 4)
		}
	}
	f.rm |= (f.rex & rexB) << 3
}

func (f *x86Form) immediateSize(shape byte) int {
	switch shape {
	case '.', 'm':
		return 0
	case 'b', 'B':
		return 1
	case 'w':
		return 2
	case 'n':
		return 3
	case 'd':
		return 4
	case 'o':
		if f.address32 {
			return 4
		}
		return 8
	case 'v':
		if f.wide() {
			return 8
		}
	case 't', 'T':
		if f.digit() > 1 { // not, neg, mul or div
			return 0
		}
		if shape == 't' {
			return 1
		}
	}
	// The immediate has the operand size, up to 4 bytes.
	if f.operand16 && !f.wide() {
		return 2
	}
	return 4
}
