// Package relocate makes an object file or kernel module readable as a program.
//
// In such a file every section is at address 0, and the DWARF is full of holes
// that relocations describe. Link does as much of a linker's work as naming
// addresses needs.
package relocate

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
)

// Offsets of the fields that Link reads or changes.
const (
	// These are in Elf64_Ehdr.
	eType      = 16
	eShoff     = 40
	eShentsize = 58

	// These are in Elf64_Shdr.
	shFlags  = 8
	shAddr   = 16
	shOffset = 24
	shSize   = 32

	// These are in Elf64_Sym.
	stShndx = 6
	stValue = 8
)

const (
	// firstAddress is not 0, which in DWARF marks code that a linker discarded.
	firstAddress = 0x10000
	sectionAlign = 16
	relaSize     = 24
	// maxGrowth bounds the image, as sections may overlap in the file.
	maxGrowth = 64
)

var le = binary.LittleEndian

// A linker builds the linked copy of one file.
type linker struct {
	file      *objfile.ELF
	image     []byte   // the file, followed by the sections that had to change
	addresses []uint64 // the address given to each section, by index
	symbols   []byte   // .symtab, with the symbols' final values
	isLoaded  bool     // the sections have their addresses already
}

// Link returns a copy of f in which each section has an address of its own,
// and the symbols and the DWARF use those addresses.
func Link(f *objfile.ELF) ([]byte, error) { return linkObject(f, false) }

// LinkLoaded is Link for an object that a JIT compiler has loaded, and in whose
// section headers it has noted where. It keeps those addresses, and fills in
// .eh_frame too.
func LinkLoaded(f *objfile.ELF) ([]byte, error) { return linkObject(f, true) }

func linkObject(f *objfile.ELF, isLoaded bool) ([]byte, error) {
	if len(f.Sections) == 0 {
		return nil, fmt.Errorf("%s: the object file has no readable sections", f.Path)
	}
	l := linker{file: f, image: bytes.Clone(f.Bytes()), isLoaded: isLoaded}
	le.PutUint16(l.image[eType:], uint16(elf.ET_EXEC))
	l.placeSections()
	if err := l.placeSymbols(); err != nil {
		return nil, err
	}
	for i := range f.Sections {
		relocations := &f.Sections[i]
		if !l.relocatesDWARF(relocations) {
			continue
		}
		if err := l.applyRelocations(relocations); err != nil {
			return nil, err
		}
	}
	return l.image, nil
}

// relocatesDWARF reports whether s holds the relocations of a section that is
// read. Those of code and data do not matter, since the image never runs.
func (l *linker) relocatesDWARF(s *objfile.Section) bool {
	if s.Type != elf.SHT_RELA { //nolint:misspell // the name in ELF
		return false
	}
	if int64(s.Info) >= int64(len(l.file.Sections)) {
		return false
	}
	target := l.file.Sections[s.Info].Name
	return strings.HasPrefix(target, ".debug_") || (l.isLoaded && target == ".eh_frame")
}

// setField changes an 8-byte field in the header of section i.
func (l *linker) setField(i int, field, value uint64) {
	headers := le.Uint64(l.image[eShoff:])
	headerSize := uint64(le.Uint16(l.image[eShentsize:]))
	at := headers + uint64(i)*headerSize + field
	// In a damaged file the headers may overlap e_shoff, which an earlier call then changed.
	if at < uint64(len(l.image)-8) {
		le.PutUint64(l.image[at:], value)
	}
}

// placeSections lays out the sections that would be loaded. It leaves a gap after
// each, so that the end of one is not the start of the next.
func (l *linker) placeSections() {
	l.addresses = make([]uint64, len(l.file.Sections))
	next := uint64(firstAddress)
	for i, s := range l.file.Sections {
		switch {
		case s.Flags&elf.SHF_ALLOC == 0:
			// Its symbols are offsets.
		case l.isLoaded:
			l.addresses[i] = s.Addr
		default:
			l.addresses[i] = next
			l.setField(i, shAddr, next)
			next += s.Size&^(sectionAlign-1) + sectionAlign
		}
	}
}

// moveToEnd appends section i to the image, decompressed, and returns its bytes
// there. They can be edited until the next call, which may reallocate the image.
func (l *linker) moveToEnd(i int) ([]byte, error) {
	s := &l.file.Sections[i]
	data, err := l.file.Data(s)
	if err != nil {
		return nil, err
	}
	at := len(l.image)
	if at+len(data) > maxGrowth*len(l.file.Bytes()) {
		return nil, fmt.Errorf("%s: its sections exceed the limit of %d times its size", l.file.Path, maxGrowth)
	}
	l.image = append(l.image, data...)
	l.setField(i, shFlags, uint64(s.Flags&^elf.SHF_COMPRESSED))
	l.setField(i, shOffset, uint64(at))
	l.setField(i, shSize, uint64(len(data)))
	return l.image[at:], nil
}

// placeSymbols turns each symbol's offset in its section into an address.
func (l *linker) placeSymbols() error {
	symtab := slices.IndexFunc(l.file.Sections, func(s objfile.Section) bool { return s.Type == elf.SHT_SYMTAB })
	if symtab < 0 {
		return nil
	}
	symbols, err := l.moveToEnd(symtab)
	if err != nil {
		return err
	}
	l.symbols = symbols
	for i := range len(symbols) / elf.Sym64Size {
		symbol := symbols[i*elf.Sym64Size:]
		section := elf.SectionIndex(le.Uint16(symbol[stShndx:]))
		if section == elf.SHN_XINDEX {
			return fmt.Errorf("%s: the object file exceeds the limit of %d sections", l.file.Path, elf.SHN_LORESERVE)
		}
		if section < elf.SHN_LORESERVE && int(section) < len(l.addresses) {
			offset := le.Uint64(symbol[stValue:])
			le.PutUint64(symbol[stValue:], l.addresses[section]+offset)
		}
	}
	return nil
}

// applyRelocations fills the holes in the section that relocations refers to.
func (l *linker) applyRelocations(relocations *objfile.Section) error {
	records, err := l.file.Data(relocations)
	if err != nil {
		return err
	}
	target, err := l.moveToEnd(int(relocations.Info))
	if err != nil {
		return err
	}
	for i := range len(records) / relaSize {
		record := records[i*relaSize:]
		offset := le.Uint64(record)
		info := le.Uint64(record[8:])
		addend := le.Uint64(record[16:])
		symbolAt := uint64(elf.R_SYM64(info)) * elf.Sym64Size
		if offset > uint64(len(target)) || symbolAt+elf.Sym64Size > uint64(len(l.symbols)) {
			return fmt.Errorf("%s: a relocation in %s is out of range", l.file.Path, relocations.Name)
		}
		value := le.Uint64(l.symbols[symbolAt+stValue:]) + addend
		e := editOf(l.file.Arch, elf.R_TYPE64(info))
		if e.operation == setRelative {
			value -= l.addresses[relocations.Info] + offset
		}
		e.apply(target[offset:], value)
	}
	return nil
}
