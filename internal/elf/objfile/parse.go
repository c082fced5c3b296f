package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// Sizes of the ELF64 structures.
const (
	headerSize        = 64
	programHeaderSize = 56
	sectionHeaderSize = 64
)

const (
	pnXNum = 0xffff // e_phnum: the count is in the first section header

	maxSectionName = 4096 // longer names are cut; none that is looked for is long
)

// Parse reads the headers of a 64-bit little-endian ELF file. It borrows data.
func Parse(name string, data []byte) (*ELF, error) {
	arch, err := Identify(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r := binread.At(data, elf.EI_NIDENT)
	f := &ELF{Path: name, Arch: arch, Type: elf.Type(r.U16()), data: data}
	r.Skip(6) // e_machine, e_version
	f.Entry = r.U64()
	phoff, shoff := r.U64(), r.U64()
	r.Skip(6) // e_flags, e_ehsize
	phentsize, phnum := r.U16(), uint64(r.U16())
	shentsize, shnum, shstrndx := r.U16(), uint64(r.U16()), uint32(r.U16())

	if shoff != 0 {
		if f.SectionErr = f.parseSections(shoff, shnum, shentsize, shstrndx); f.SectionErr != nil {
			f.SectionErr = fmt.Errorf("%s: %w", name, f.SectionErr)
		}
	}
	if phnum == pnXNum && len(f.Sections) > 0 {
		phnum = uint64(f.Sections[0].Info)
	}
	if err := f.parseSegments(phoff, phnum, phentsize); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(f.Segments) == 0 && f.SectionErr != nil {
		return nil, f.SectionErr
	}
	f.BuildID = f.findBuildID()
	text := f.Find(".text")
	f.DebugOnly = text != nil && text.Type == elf.SHT_NOBITS
	return f, nil
}

// Identify returns the architecture of an ELF file from its first 64 bytes, or
// says what the file is instead.
func Identify(data []byte) (machine.Arch, error) {
	if !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return 0, notELFError(data)
	}
	switch {
	case len(data) > elf.EI_CLASS && elf.Class(data[elf.EI_CLASS]) == elf.ELFCLASS32:
		return 0, errors.New("a 32-bit ELF file: only 64-bit ones are supported")
	case len(data) < headerSize:
		return 0, errors.New("the ELF header is cut short")
	case elf.Data(data[elf.EI_DATA]) == elf.ELFDATA2MSB:
		return 0, errors.New("a big-endian ELF file: only x86-64, arm64 and riscv64 are supported")
	case elf.Class(data[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(data[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return 0, errors.New("the ELF header is damaged: unknown class or byte order")
	}
	switch m := elf.Machine(binary.LittleEndian.Uint16(data[18:])); m {
	case elf.EM_X86_64:
		return machine.AMD64, nil
	case elf.EM_AARCH64:
		return machine.ARM64, nil
	case elf.EM_RISCV:
		return machine.RISCV64, nil
	default:
		return 0, fmt.Errorf("an ELF file for machine %v: only x86-64, arm64 and riscv64 are supported", m)
	}
}

func (f *ELF) parseSegments(offset, count uint64, entrySize uint16) error {
	if count == 0 {
		return nil
	}
	table := f.span(offset, count*programHeaderSize)
	if entrySize != programHeaderSize || uint64(len(table)) < count*programHeaderSize {
		return errors.New("the program headers are damaged or cut short")
	}
	f.Segments = make([]elf.ProgHeader, count)
	r := binread.New(table)
	for i := range f.Segments {
		f.Segments[i] = elf.ProgHeader{
			Type: elf.ProgType(r.U32()), Flags: elf.ProgFlag(r.U32()),
			Off: r.U64(), Vaddr: r.U64(), Paddr: r.U64(), Filesz: r.U64(), Memsz: r.U64(), Align: r.U64(),
		}
	}
	return nil
}

func (f *ELF) parseSections(offset, count uint64, entrySize uint16, namesIndex uint32) error {
	r := binread.At(f.data, offset)
	// Counts that overflow the ELF header stand in the first section header.
	peek := r
	first, _ := readSection(&peek)
	if count == 0 {
		count = first.Size
	}
	if namesIndex == uint32(elf.SHN_XINDEX) {
		namesIndex = first.Link
	}
	if peek.Failed() || entrySize != sectionHeaderSize || count > uint64(r.Len())/sectionHeaderSize {
		return errors.New("the section headers are damaged or cut short")
	}
	sections, nameOffsets := make([]Section, count), make([]uint32, count)
	for i := range sections {
		sections[i], nameOffsets[i] = readSection(&r)
	}
	if namesIndex != 0 && uint64(namesIndex) < count {
		// One copy serves all names. It is capped, as the table may be shared with the symbols.
		var last uint32
		for _, offset := range nameOffsets {
			last = max(last, offset)
		}
		s := sections[namesIndex]
		names := string(f.span(s.Offset, min(s.Size, uint64(last)+maxSectionName)))
		for i, offset := range nameOffsets {
			if uint64(offset) < uint64(len(names)) {
				name := names[offset:]
				sections[i].Name, _, _ = strings.Cut(name[:min(len(name), maxSectionName)], "\x00")
			}
		}
	}
	f.Sections = sections
	return nil
}

func readSection(r *binread.Reader) (s Section, name uint32) {
	name = r.U32()
	s = Section{
		Type: elf.SectionType(r.U32()), Flags: elf.SectionFlag(r.U64()),
		Addr: r.U64(), Offset: r.U64(), Size: r.U64(), Link: r.U32(), Info: r.U32(),
	}
	r.Skip(8) // sh_addralign
	s.EntSize = r.U64()
	return s, name
}
