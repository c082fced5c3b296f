// Package objfile owns the mapped bytes of ELF files, and the guard against
// faults on them.
//
// It knows ELF, and nothing of CFI or DWARF. Other packages keep their lazily
// built state in a [Lazy] of an [OpenModule], which accounts for the memory and
// drops it all when the file is evicted. Mapped bytes may be touched only
// inside [Handle.Use].
package objfile

import (
	"debug/elf"
	"encoding/hex"
	"fmt"
	"sync"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// A ELF is one parsed ELF file. Its exported fields hold no mapped bytes.
type ELF struct {
	Path     string
	BuildID  string // lowercase hexadecimal; empty if there is none
	Arch     machine.Arch
	Type     elf.Type
	Entry    uint64
	Segments []elf.ProgHeader
	Sections []Section
	// SectionErr is why Sections is empty although the header names some. The
	// segments still serve.
	SectionErr error
	// DebugOnly marks a separate debug file: its segments describe code that it
	// does not hold.
	DebugOnly bool

	data  []byte
	owner *OpenModule // is charged for inflated sections; may be nil
	place place       // of a debug file: where it was found

	mu       sync.Mutex
	inflated map[*Section]inflated
}

// A Section is a section header.
type Section struct {
	Name                        string
	Type                        elf.SectionType
	Flags                       elf.SectionFlag
	Addr, Offset, Size, EntSize uint64
	Link, Info                  uint32
}

// Bytes returns the whole file.
func (f *ELF) Bytes() []byte { return f.data }

// Find returns the first section of that name, or nil.
func (f *ELF) Find(name string) *Section {
	for i := range f.Sections {
		if f.Sections[i].Name == name {
			return &f.Sections[i]
		}
	}
	return nil
}

// Stored returns the section of that name if the file holds its bytes, or nil.
// A ".debug_" name also finds the ".zdebug_" form.
func (f *ELF) Stored(name string) *Section {
	s := f.Find(name)
	if s == nil && len(name) > 7 && name[:7] == ".debug_" {
		s = f.Find(".z" + name[1:])
	}
	if s == nil || s.Type == elf.SHT_NOBITS || s.Size == 0 {
		return nil
	}
	return s
}

// Section returns the decompressed bytes of a section; nil, nil if it is absent.
func (f *ELF) Section(name string) ([]byte, error) {
	if s := f.Stored(name); s != nil {
		return f.Data(s)
	}
	return nil, nil
}

// raw returns the bytes of s as they stand in the file.
func (f *ELF) raw(s *Section) ([]byte, error) {
	if s.Type == elf.SHT_NOBITS {
		return nil, nil
	}
	data := f.span(s.Offset, s.Size)
	if uint64(len(data)) < s.Size {
		return nil, fmt.Errorf("%s: section %s lies past the end of the file", f.Path, s.Name)
	}
	return data, nil
}

// span returns as many of the size bytes at offset as the file has.
func (f *ELF) span(offset, size uint64) []byte {
	n := uint64(len(f.data))
	if offset >= n {
		return nil
	}
	end := offset + min(size, n-offset)
	return f.data[offset:end:end]
}

// Segment returns the first program header of that type, or nil.
func (f *ELF) Segment(typ elf.ProgType) *elf.ProgHeader {
	for i := range f.Segments {
		if f.Segments[i].Type == typ {
			return &f.Segments[i]
		}
	}
	return nil
}

// At returns the file's bytes from an ELF address to the end of its segment.
func (f *ELF) At(addr uint64) []byte {
	if f.DebugOnly {
		return nil
	}
	for i := range f.Segments {
		if p := &f.Segments[i]; p.Type == elf.PT_LOAD && addr-p.Vaddr < p.Filesz && addr >= p.Vaddr {
			return f.span(p.Off+(addr-p.Vaddr), p.Filesz-(addr-p.Vaddr))
		}
	}
	return nil
}

// Addr converts a file offset to an ELF address. Segments may share a page of
// the file, but not a byte, so this needs no guess at a load address.
func (f *ELF) Addr(offset uint64) (addr uint64, ok bool) {
	if f.DebugOnly {
		return 0, false // the offsets are not those of the file that ran
	}
	for i := range f.Segments {
		if p := &f.Segments[i]; p.Type == elf.PT_LOAD && offset-p.Off < p.Filesz && offset >= p.Off {
			if addr, ok = p.Vaddr+(offset-p.Off), true; p.Flags&elf.PF_X != 0 {
				break
			}
		}
	}
	return addr, ok
}

// checkCode refuses a file that has lost some of its code. Its tables may have
// survived, but they mislead without the code: a signal trampoline, for one, is
// known only by its bytes.
func (f *ELF) checkCode() error {
	for i := range f.Sections {
		if s := &f.Sections[i]; s.Type == elf.SHT_NOBITS && s.Flags&elf.SHF_EXECINSTR != 0 {
			return nil // a debug file may keep the program headers of the original
		}
	}
	for _, p := range f.Segments {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && uint64(len(f.span(p.Off, p.Filesz))) < p.Filesz {
			return fmt.Errorf("%s: the file is cut short: it ends after %d bytes, before the end of its code", f.Path, len(f.data))
		}
	}
	return nil
}

// Dynamic returns the value of the first entry of PT_DYNAMIC with that tag.
func (f *ELF) Dynamic(tag elf.DynTag) (uint64, bool) {
	p := f.Segment(elf.PT_DYNAMIC)
	if p == nil || f.DebugOnly {
		return 0, false
	}
	for r := binread.New(f.span(p.Off, p.Filesz)); r.Len() >= 16; {
		switch t, v := elf.DynTag(r.U64()), r.U64(); t {
		case tag:
			return v, true
		case elf.DT_NULL:
			return 0, false
		}
	}
	return 0, false
}

const (
	ntGNUBuildID = 3
	maxBuildID   = 64 // bytes; linkers write at most 32
)

// findBuildID looks through the note sections, and then the note segments,
// which is all that the first page of a file, as kept in a core, has.
func (f *ELF) findBuildID() string {
	for i := range f.Sections {
		if s := &f.Sections[i]; s.Type == elf.SHT_NOTE && s.Name == ".note.gnu.build-id" {
			return BuildIDIn(f.span(s.Offset, s.Size), 4)
		}
	}
	for _, p := range f.Segments[:min(len(f.Segments), 64)] { // notes stand early; many could overlap
		if p.Type != elf.PT_NOTE {
			continue
		}
		if id := BuildIDIn(f.span(p.Off, p.Filesz), p.Align); id != "" {
			return id
		}
	}
	return ""
}

// BuildIDIn returns the build ID among notes of the given alignment, or "".
func BuildIDIn(notes []byte, align uint64) string {
	if align != 8 {
		align = 4
	}
	r := binread.New(notes)
	pad := func() { r.Skip(min(-uint64(r.Pos())&(align-1), uint64(r.Len()))) }
	for r.Len() > 0 {
		nameSize, size, typ := r.U32(), r.U32(), r.U32()
		name := r.Bytes(uint64(nameSize))
		pad()
		desc := r.Bytes(uint64(size))
		pad()
		if typ == ntGNUBuildID && string(name) == "GNU\x00" && len(desc) <= maxBuildID {
			return hex.EncodeToString(desc)
		}
	}
	return ""
}
