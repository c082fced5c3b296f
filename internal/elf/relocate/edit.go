package relocate

import (
	"debug/elf"
	"encoding/binary"

	"example.com/unspool/machine"
)

// An edit is what a relocation does to its field. The zero edit does nothing.
// That suits the kinds that are not listed below, which in DWARF only locate
// thread-local variables.
type edit struct {
	bits      int // the width of the field, or leb128
	operation operation
}

// leb128 is the width of a field that is an unsigned LEB128 number.
const leb128 = -1

type operation uint8

const (
	set operation = iota
	add
	subtract
	setRelative // to the distance from the field
)

// Relocations of the RISC-V psABI that debug/elf lacks.
const (
	rRISCVSetULEB128 = 60
	rRISCVSubULEB128 = 61
)

var amd64Edits = map[elf.R_X86_64]edit{
	elf.R_X86_64_32: {32, set},
	elf.R_X86_64_64: {64, set},

	elf.R_X86_64_PC32: {32, setRelative},
	elf.R_X86_64_PC64: {64, setRelative},
}

var arm64Edits = map[elf.R_AARCH64]edit{
	elf.R_AARCH64_ABS32: {32, set},
	elf.R_AARCH64_ABS64: {64, set},

	elf.R_AARCH64_PREL32: {32, setRelative},
	elf.R_AARCH64_PREL64: {64, setRelative},
}

// On RISC-V the linker may shorten code, so each distance between two labels is a
// pair of relocations: one adds or sets the end, and one subtracts the start.
var riscv64Edits = map[elf.R_RISCV]edit{
	elf.R_RISCV_32: {32, set},
	elf.R_RISCV_64: {64, set},

	elf.R_RISCV_32_PCREL: {32, setRelative},

	elf.R_RISCV_SET6:  {6, set},
	elf.R_RISCV_SET8:  {8, set},
	elf.R_RISCV_SET16: {16, set},
	elf.R_RISCV_SET32: {32, set},
	rRISCVSetULEB128:  {leb128, set},

	elf.R_RISCV_ADD8:  {8, add},
	elf.R_RISCV_ADD16: {16, add},
	elf.R_RISCV_ADD32: {32, add},
	elf.R_RISCV_ADD64: {64, add},

	elf.R_RISCV_SUB6:  {6, subtract},
	elf.R_RISCV_SUB8:  {8, subtract},
	elf.R_RISCV_SUB16: {16, subtract},
	elf.R_RISCV_SUB32: {32, subtract},
	elf.R_RISCV_SUB64: {64, subtract},
	rRISCVSubULEB128:  {leb128, subtract},
}

func editOf(arch machine.Arch, kind uint32) edit {
	switch arch {
	case machine.AMD64:
		return amd64Edits[elf.R_X86_64(kind)]
	case machine.ARM64:
		return arm64Edits[elf.R_AARCH64(kind)]
	case machine.RISCV64:
		return riscv64Edits[elf.R_RISCV(kind)]
	}
	return edit{}
}

// result returns what a field that held old should hold.
func (op operation) result(old, value uint64) uint64 {
	switch op {
	case add:
		return old + value
	case subtract:
		return old - value
	default:
		return value
	}
}

// apply edits the field at the start of data, which keeps its size. A field that
// data cuts short is edited as far as it goes.
func (e edit) apply(data []byte, value uint64) {
	if e.bits == leb128 {
		old, size := binary.Uvarint(data)
		result := e.operation.result(old, value)
		for i := range size { // size is not positive for a damaged number
			continues := data[i] & 0x80
			data[i] = continues | (byte(result>>(7*i)) & 0x7f)
		}
		return
	}
	var word [8]byte
	size := copy(word[:(e.bits+7)/8], data)
	old := le.Uint64(word[:])
	field := uint64(1)<<e.bits - 1 // DW_CFA_advance_loc keeps its opcode in the same byte
	le.PutUint64(word[:], (old&^field)|(e.operation.result(old, value)&field))
	copy(data, word[:size])
}
