package relocate

import (
	"debug/elf"
	"encoding/binary"

	"example.com/unspool/machine"
)

// An edit is what a relocation does to its field. The zero edit does nothing,
// which suits the others that DWARF has: they locate thread-local variables.
type edit struct {
	bits      int // or leb128
	operation operation
}

const leb128 = -1

type operation uint8

const (
	set operation = iota
	add
	subtract
)

// Relocations of the RISC-V psABI that debug/elf lacks.
const (
	rRISCVSetULEB128 = 60
	rRISCVSubULEB128 = 61
)

func editOf(arch machine.Arch, kind uint32) edit {
	switch {
	case arch == machine.AMD64 && kind == uint32(elf.R_X86_64_64), arch == machine.ARM64 && kind == uint32(elf.R_AARCH64_ABS64):
		return edit{64, set}
	case arch == machine.AMD64 && kind == uint32(elf.R_X86_64_32), arch == machine.ARM64 && kind == uint32(elf.R_AARCH64_ABS32):
		return edit{32, set}
	case arch == machine.RISCV64:
		return riscvEdit(elf.R_RISCV(kind))
	}
	return edit{}
}

// riscvEdit has more to do, since the linker may shorten code: each distance
// between two labels is a pair of relocations.
func riscvEdit(kind elf.R_RISCV) edit {
	switch kind {
	case elf.R_RISCV_32, elf.R_RISCV_64:
		return edit{32 << (kind - elf.R_RISCV_32), set}
	case elf.R_RISCV_SET8, elf.R_RISCV_SET16, elf.R_RISCV_SET32:
		return edit{8 << (kind - elf.R_RISCV_SET8), set}
	case elf.R_RISCV_ADD8, elf.R_RISCV_ADD16, elf.R_RISCV_ADD32, elf.R_RISCV_ADD64:
		return edit{8 << (kind - elf.R_RISCV_ADD8), add}
	case elf.R_RISCV_SUB8, elf.R_RISCV_SUB16, elf.R_RISCV_SUB32, elf.R_RISCV_SUB64:
		return edit{8 << (kind - elf.R_RISCV_SUB8), subtract}
	case rRISCVSetULEB128:
		return edit{leb128, set}
	case rRISCVSubULEB128:
		return edit{leb128, subtract}
	}
	return edit{}
}

// apply edits the field at the start of data, which keeps its size.
func (e edit) apply(data []byte, value uint64) {
	var word [8]byte
	size := copy(word[:e.bits/8], data)
	old := le.Uint64(word[:])
	if e.bits == leb128 {
		old, size = binary.Uvarint(data)
	}
	switch e.operation {
	case add:
		value = old + value
	case subtract:
		value = old - value
	}
	for i := range size {
		if e.bits == leb128 {
			data[i] = data[i]&0x80 | byte(value>>(7*i))&0x7f
		} else {
			data[i] = byte(value >> (8 * i))
		}
	}
}
