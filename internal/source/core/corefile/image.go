package corefile

import (
	"debug/elf"
	"slices"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/machine"
)

// A linker writes a dozen program headers, and a few hundred bytes of notes.
const (
	maxImageSegments = 256
	maxImageNotes    = 16 << 10
)

// An Image is what the headers of a loaded ELF file say about it.
type Image struct {
	Entry    uint64
	Segments []elf.ProgHeader
	BuildID  string // in hexadecimal; empty if there is none or it cannot be read
}

// ReadImage reads the headers of the ELF file whose first page is at addr, or
// returns nil. A core keeps that page so that the build ID is known.
func ReadImage(mem machine.Memory, addr uint64) *Image {
	var raw [headerSize]byte
	if _, err := mem.ReadMemory(raw[:], addr); err != nil || !isELF64(raw[:]) {
		return nil
	}
	h := decodeHeader(raw[:])
	if h.Phentsize != programHeaderSize || h.Phnum > maxImageSegments {
		return nil
	}
	table := make([]byte, int(h.Phnum)*programHeaderSize)
	if _, err := mem.ReadMemory(table, addr+h.Phoff); err != nil {
		return nil
	}
	img := &Image{Entry: h.Entry}
	for entry := range slices.Chunk(table, programHeaderSize) {
		img.Segments = append(img.Segments, objfile.DecodeProgramHeader(entry))
	}
	if first := img.Find(elf.PT_LOAD); first != nil {
		// The bias is how far the file's first byte is from where it was linked.
		bias := addr - (first.Vaddr - first.Off)
		img.BuildID = img.readBuildID(mem, bias)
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
		// The notes may run past the page that the core keeps, so a part will do.
		n, _ := mem.ReadMemory(notes, bias+p.Vaddr)
		if id := objfile.BuildIDIn(notes[:n], p.Align); id != "" {
			return id
		}
	}
	return ""
}
