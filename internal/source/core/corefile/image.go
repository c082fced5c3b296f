package corefile

import (
	"debug/elf"
	"encoding/binary"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/machine"
)

const (
	headerSize = 64 // Elf64_Ehdr
	progSize   = 56 // Elf64_Phdr

	// A linker writes a dozen program headers, and a few hundred bytes of notes.
	maxImageSegments = 256
	maxImageNotes    = 16 << 10
)

// An Image is what the headers of a loaded ELF file say about it.
type Image struct {
	Entry    uint64
	Segments []elf.ProgHeader
	BuildID  string // in hexadecimal; empty if there is none or it cannot be read
}

func decodeHeader(raw []byte) *elf.Header64 {
	le := binary.LittleEndian
	return &elf.Header64{
		Type: le.Uint16(raw[16:]), Entry: le.Uint64(raw[24:]), Phoff: le.Uint64(raw[32:]), Shoff: le.Uint64(raw[40:]),
		Phentsize: le.Uint16(raw[54:]), Phnum: le.Uint16(raw[56:]),
	}
}

func decodeProg(raw []byte) elf.ProgHeader {
	r := binread.New(raw)
	return elf.ProgHeader{
		Type: elf.ProgType(r.U32()), Flags: elf.ProgFlag(r.U32()),
		Off: r.U64(), Vaddr: r.U64(), Paddr: r.U64(), Filesz: r.U64(), Memsz: r.U64(), Align: r.U64(),
	}
}

// ReadImage reads the headers of the ELF file whose first page is at addr, or
// returns nil. A core keeps that page so that the build ID is known.
func ReadImage(mem machine.Memory, addr uint64) *Image {
	var raw [headerSize]byte
	if _, err := mem.ReadMemory(raw[:], addr); err != nil || string(raw[:4]) != elf.ELFMAG || elf.Class(raw[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return nil
	}
	h := decodeHeader(raw[:])
	if h.Phentsize != progSize || h.Phnum > maxImageSegments {
		return nil
	}
	table := make([]byte, int(h.Phnum)*progSize)
	if _, err := mem.ReadMemory(table, addr+h.Phoff); err != nil {
		return nil
	}
	img := &Image{Entry: h.Entry}
	for ; len(table) > 0; table = table[progSize:] {
		img.Segments = append(img.Segments, decodeProg(table))
	}
	if first := img.Find(elf.PT_LOAD); first != nil {
		img.BuildID = img.readBuildID(mem, addr-(first.Vaddr-first.Off))
	}
	return img
}

// Find returns the first program header of a type, or nil.
func (img *Image) Find(typ elf.ProgType) *elf.ProgHeader {
	for i := range img.Segments {
		if img.Segments[i].Type == typ {
			return &img.Segments[i]
		}
	}
	return nil
}

func (img *Image) readBuildID(mem machine.Memory, bias uint64) string {
	budget := uint64(maxImageNotes)
	for _, p := range img.Segments {
		if p.Type != elf.PT_NOTE {
			continue
		}
		notes := make([]byte, min(p.Filesz, budget))
		budget -= uint64(len(notes))
		n, _ := mem.ReadMemory(notes, bias+p.Vaddr)
		if id := objfile.BuildIDIn(notes[:n], p.Align); id != "" {
			return id
		}
	}
	return ""
}
