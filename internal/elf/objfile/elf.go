package objfile

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// An ELF is one parsed ELF file. Its exported fields hold no mapped bytes.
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
	// IsSaved marks an index or a GSYM file, which passes for an empty debug file.
	IsSaved bool

	data     []byte
	owner    *OpenModule // is charged for decompressed sections; may be nil
	location rootedPath  // where related files are looked for; zero for an image

	byAddress bool // see Ref.ByAddress

	shifts []uint64   // see Shifts
	proof  *linkProof // nil unless it is a debug file that a link names

	mu            sync.Mutex
	decompressing map[*Section]*decompression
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
	if s == nil && strings.HasPrefix(name, ".debug_") {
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

// storedBytes returns the bytes of s as they stand in the file.
func (f *ELF) storedBytes(s *Section) ([]byte, error) {
	if s.Type == elf.SHT_NOBITS {
		return nil, nil
	}
	if !f.Holds(s.Offset, s.Size) {
		return nil, fmt.Errorf("%s: section %s lies past the end of the file", f.Path, s.Name)
	}
	return f.span(s.Offset, s.Size), nil
}

// Holds reports whether the file has all of the size bytes at offset.
func (f *ELF) Holds(offset, size uint64) bool {
	return uint64(len(f.span(offset, size))) == size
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
		p := &f.Segments[i]
		if p.Type == elf.PT_LOAD && inRange(addr, p.Vaddr, p.Filesz) {
			skip := addr - p.Vaddr
			return f.span(p.Off+skip, p.Filesz-skip)
		}
	}
	return nil
}

// Addr converts a file offset to an ELF address. Segments may share a page of
// the file, but as a rule not a byte, so this needs no guess at a load address.
// If two do share the byte, the executable one wins.
func (f *ELF) Addr(offset uint64) (addr uint64, ok bool) {
	if f.byAddress {
		start, end := f.loadedSpan()
		return start + offset, offset < end-start
	}
	if f.DebugOnly {
		return 0, false // the offsets are not those of the file that ran
	}
	for i := range f.Segments {
		p := &f.Segments[i]
		if p.Type != elf.PT_LOAD || !inRange(offset, p.Off, p.Filesz) {
			continue
		}
		addr, ok = p.Vaddr+(offset-p.Off), true
		if p.Flags&elf.PF_X != 0 {
			break
		}
	}
	return addr, ok
}

// inRange never adds start and size, whose sum may overflow in a damaged file.
func inRange(x, start, size uint64) bool { return x-start < size && x >= start }

// IsCodeSegment reports whether p is loaded and executable.
func IsCodeSegment(p elf.ProgHeader) bool {
	return p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0
}

// checkCodeIsWhole refuses a file that has lost some of its code. Its tables may
// have survived, but they mislead without the code: a signal trampoline, for one,
// is known only by its bytes.
func (f *ELF) checkCodeIsWhole() error {
	if slices.ContainsFunc(f.Sections, isOmittedCode) {
		return nil // a debug file may keep the program headers of the original
	}
	for _, p := range f.Segments {
		if IsCodeSegment(p) && !f.Holds(p.Off, p.Filesz) {
			return fmt.Errorf("%s: the file is cut short: it ends after %d bytes, before the end of its code", f.Path, len(f.data))
		}
	}
	return nil
}

// isOmittedCode reports whether s is code whose bytes were left out on purpose.
func isOmittedCode(s Section) bool {
	return s.Type == elf.SHT_NOBITS && s.Flags&elf.SHF_EXECINSTR != 0
}

// Dynamic returns the value of the first entry of PT_DYNAMIC with that tag.
func (f *ELF) Dynamic(tag elf.DynTag) (uint64, bool) {
	p := f.Segment(elf.PT_DYNAMIC)
	if p == nil || f.DebugOnly {
		return 0, false
	}
	r := binread.New(f.span(p.Off, p.Filesz))
	for r.Len() >= dynamicEntrySize {
		entryTag := elf.DynTag(r.U64())
		value := r.U64()
		switch entryTag {
		case tag:
			return value, true
		case elf.DT_NULL:
			return 0, false
		}
	}
	return 0, false
}
