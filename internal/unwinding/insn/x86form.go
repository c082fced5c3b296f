package insn

import "encoding/binary"

// This file splits an x86-64 instruction into its fields (Intel SDM volume 2,
// chapter 2 and appendix A). x86asm cannot be asked for them: it gives wrong
// lengths for endbr64, adcx and vzeroupper, and is too slow to sweep a module.

const x86MaxSize = 15

// An x86Form is the fields of one instruction.
type x86Form struct {
	size   int
	table  uint8 // the opcode map: 0, or 1 for 0F, 2 for 0F 38, 3 for 0F 3A
	opcode uint8
	rex    uint8
	short  bool // has the operand-size prefix
	far    bool // its address is not a plain one: FS, GS or 32 bits
	addr32 bool
	vex    bool
	vvvv   uint8

	mod, reg, rm uint8 // of ModRM; reg and rm include their REX bit
	hasBase      bool  // rm is the base of a memory operand
	hasIndex     bool
	relative     bool // disp is from the next instruction
	disp, imm    int64
}

const (
	rexB = 1 << iota
	rexX
	rexR
	rexW
)

// What follows each opcode, sixteen to a line:
//
//	.  nothing    m  ModRM          b, w, d  an immediate of 1, 2, 4 bytes
//	x  invalid    B  ModRM and b    z        of the operand size, up to 4 bytes
//	p  a prefix   Z  ModRM and z    v        of the operand size
//	r  REX        t  B, T  Z, for TEST only
//	e  an escape  o  an address     n        w and b
const (
	x86OneByte = "" +
		"mmmmbzxxmmmmbzxe" + "mmmmbzxxmmmmbzxx" + "mmmmbzpxmmmmbzpx" + "mmmmbzpxmmmmbzpx" +
		"rrrrrrrrrrrrrrrr" + "................" + "xxemppppzZbB...." + "bbbbbbbbbbbbbbbb" +
		"BZxBmmmmmmmmmmmm" + "..........x....." + "oooo....bz......" + "bbbbbbbbvvvvvvvv" +
		"BBw.eeBZn.w..bx." + "mmmmxxx.mmmmmmmm" + "bbbbbbbbddxb...." + "p.pp..tT......mm"
	x86TwoByte = "" +
		"mmmmx.....x.xm.B" + "mmmmmmmmmmmmmmmm" + "mmmmxxxxmmmmmmmm" + "......x.xxxxxxxx" +
		"mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm" + "BBBBmmm.mmmmmmmm" +
		"dddddddddddddddd" + "mmmmmmmmmmmmmmmm" + "...mBmxx...mBmmm" + "mmmmmmmmmmBmmmmm" +
		"mmBmBBBm........" + "mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm"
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
	case 'x', 'p', 'r':
		return false
	}
	f.imm = f.number(w, f.immediateSize(shape))
	return f.size <= min(len(code), x86MaxSize)
}

func (f *x86Form) byte(w *x86Window) uint8 {
	f.size++
	return w[f.size-1]
}

func (f *x86Form) number(w *x86Window, size int) int64 {
	if size == 0 {
		return 0
	}
	unused := 64 - 8*size
	v := int64(binary.LittleEndian.Uint64(w[f.size:])) << unused >> unused
	f.size += size
	return v
}

func (f *x86Form) parseOpcode(w *x86Window) (shape byte) {
	for f.size < x86MaxSize {
		f.opcode = f.byte(w)
		switch shape = x86OneByte[f.opcode]; shape {
		case 'r':
			f.rex = f.opcode
		case 'p':
			f.rex = 0
			f.short = f.short || f.opcode == 0x66
			f.addr32 = f.addr32 || f.opcode == 0x67
			f.far = f.far || f.addr32 || f.opcode == 0x64 || f.opcode == 0x65
		case 'e':
			return f.parseEscape(w)
		default:
			return shape
		}
	}
	return shape
}

// parseEscape reads the opcode after 0F, a VEX prefix or an EVEX prefix.
func (f *x86Form) parseEscape(w *x86Window) (shape byte) {
	escape, b := f.opcode, f.byte(w)
	f.table, f.vex = 1, escape != 0x0f
	switch {
	case escape == 0xc5:
		f.rex, f.vvvv = ^b>>5&rexR, ^b>>3&15
	case f.vex:
		f.table, f.rex, f.vvvv = b&7, ^b>>5, ^f.byte(w)>>3&15
		if escape == 0x62 {
			f.size++
		}
	case b == 0x38:
		f.table = 2
	case b == 0x3a:
		f.table = 3
	default:
		f.size--
	}
	f.opcode = f.byte(w)
	switch f.table {
	case 0:
		return 'x'
	case 1:
		return x86TwoByte[f.opcode]
	case 3:
		return 'B'
	}
	return 'm'
}

func (f *x86Form) parseModRM(w *x86Window) {
	b := f.byte(w)
	f.mod, f.reg, f.rm = b>>6, b>>3&7|f.rex&rexR<<1, b&7
	if f.mod != 3 {
		f.relative = f.mod == 0 && f.rm == 5
		if f.rm == 4 {
			sib := f.byte(w)
			f.rm, f.hasIndex = sib&7, sib>>3&7 != 4 || f.rex&rexX != 0
		}
		f.hasBase = f.mod != 0 || f.rm != 5
		switch {
		case f.mod == 1:
			f.disp = f.number(w, 1)
		case f.mod == 2 || !f.hasBase:
			f.disp = f.number(w, 4)
		}
	}
	f.rm |= f.rex & rexB << 3
}

func (f *x86Form) immediateSize(shape byte) int {
	switch {
	case shape == '.' || shape == 'm', (shape == 't' || shape == 'T') && f.reg&7 > 1:
		return 0
	case shape == 'b' || shape == 'B' || shape == 't':
		return 1
	case shape == 'w':
		return 2
	case shape == 'n':
		return 3
	case shape == 'o' && !f.addr32, shape == 'v' && f.wide():
		return 8
	case shape != 'd' && shape != 'o' && f.short && !f.wide():
		return 2
	}
	return 4
}

// wide reports whether the operands have 64 bits.
func (f *x86Form) wide() bool { return f.rex&rexW != 0 }
