package corefile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
)

const (
	headerSize        = 64 // Elf64_Ehdr
	programHeaderSize = 56 // Elf64_Phdr
)

func isELF64(header []byte) bool {
	return bytes.HasPrefix(header, []byte(elf.ELFMAG)) && elf.Class(header[elf.EI_CLASS]) == elf.ELFCLASS64
}

// decodeHeader decodes those fields of an Elf64_Ehdr that this package uses.
func decodeHeader(raw []byte) *elf.Header64 {
	le := binary.LittleEndian
	return &elf.Header64{
		Type:      le.Uint16(raw[16:]),
		Entry:     le.Uint64(raw[24:]),
		Phoff:     le.Uint64(raw[32:]),
		Shoff:     le.Uint64(raw[40:]),
		Phentsize: le.Uint16(raw[54:]),
		Phnum:     le.Uint16(raw[56:]),
	}
}
