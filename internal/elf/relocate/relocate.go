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
	"strings"

	"example.com/unspool/internal/elf/objfile"
)

// Offsets of the fields that Link changes, in Elf64_Ehdr, Elf64_Shdr and Elf64_Sym.
const (
	eType, eShoff, eShentsize         = 16, 40, 58
	shFlags, shAddr, shOffset, shSize = 8, 16, 24, 32
	stShndx, stValue                  = 6, 8
)

const (
	firstAddress = 0x10000
	relaSize     = 24
	// maxGrowth bounds the image, as sections may overlap in the file.
	maxGrowth = 64
)

var le = binary.LittleEndian

type linker struct {
	file      *objfile.ELF
	image     []byte
	addresses []uint64 // of the sections
	symbols   []byte   // with their final values
}

// Link returns a copy of f in which each section has an address of its own,
// and the symbols and the DWARF use those addresses.
func Link(f *objfile.ELF) ([]byte, error) {
	if len(f.Sections) == 0 {
		return nil, fmt.Errorf("%s: the object file has no readable sections", f.Path)
	}
	l := linker{file: f, image: bytes.Clone(f.Bytes())}
	le.PutUint16(l.image[eType:], uint16(elf.ET_EXEC))
	l.placeSections()
	if err := l.placeSymbols(); err != nil {
		return nil, err
	}
	for i := range f.Sections {
		list := &f.Sections[i]
		//nolint:misspell // the name in ELF
		if list.Type != elf.SHT_RELA || int64(list.Info) >= int64(len(f.Sections)) || !strings.HasPrefix(f.Sections[list.Info].Name, ".debug_") {
			continue
		}
		if err := l.relocate(int(list.Info), list); err != nil {
			return nil, err
		}
	}
	return l.image, nil
}

// setField changes a field in the header of section i.
func (l *linker) setField(i int, field, value uint64) {
	at := le.Uint64(l.image[eShoff:]) + uint64(i)*uint64(le.Uint16(l.image[eShentsize:])) + field
	if at < uint64(len(l.image)-8) {
		le.PutUint64(l.image[at:], value)
	}
}

func (l *linker) placeSections() {
	l.addresses = make([]uint64, len(l.file.Sections))
	next := uint64(firstAddress)
	for i, s := range l.file.Sections {
		if s.Flags&elf.SHF_ALLOC != 0 {
			l.addresses[i] = next
			l.setField(i, shAddr, next)
			next += s.Size&^15 + 16
		}
	}
}

// replace moves section i to the end of the image, and returns its bytes there.
func (l *linker) replace(i int) ([]byte, error) {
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

func (l *linker) placeSymbols() (err error) {
	for i, s := range l.file.Sections {
		if s.Type == elf.SHT_SYMTAB {
			l.symbols, err = l.replace(i)
			break
		}
	}
	for sym := l.symbols; len(sym) >= elf.Sym64Size; sym = sym[elf.Sym64Size:] {
		switch section := le.Uint16(sym[stShndx:]); {
		case section == uint16(elf.SHN_XINDEX):
			return fmt.Errorf("%s: the object file exceeds the limit of %d sections", l.file.Path, elf.SHN_LORESERVE)
		case section < uint16(elf.SHN_LORESERVE) && int(section) < len(l.addresses):
			le.PutUint64(sym[stValue:], le.Uint64(sym[stValue:])+l.addresses[section])
		}
	}
	return err
}

func (l *linker) relocate(target int, list *objfile.Section) error {
	records, err := l.file.Data(list)
	if err != nil {
		return err
	}
	data, err := l.replace(target)
	if err != nil {
		return err
	}
	for ; len(records) >= relaSize; records = records[relaSize:] {
		offset, info, addend := le.Uint64(records), le.Uint64(records[8:]), le.Uint64(records[16:])
		symbol := uint64(elf.R_SYM64(info)) * elf.Sym64Size
		if offset > uint64(len(data)) || symbol+elf.Sym64Size > uint64(len(l.symbols)) {
			return fmt.Errorf("%s: a relocation in %s is out of range", l.file.Path, list.Name)
		}
		editOf(l.file.Arch, elf.R_TYPE64(info)).apply(data[offset:], le.Uint64(l.symbols[symbol+stValue:])+addend)
	}
	return nil
}
