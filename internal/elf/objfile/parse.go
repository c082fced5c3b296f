package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// Sizes of the ELF64 structures.
const (
	headerSize        = 64
	programHeaderSize = 56
	sectionHeaderSize = 64
	dynamicEntrySize  = 16
)

const (
	// pnXNum, as e_phnum, says that the count is in the first section header.
	pnXNum = 0xffff
	// maxSectionName is where a name is cut. None that is looked for is long.
	maxSectionName = 4096
)

// A headerTable is where the ELF header says that the program headers or the
// section headers are.
type headerTable struct {
	offset, count uint64
	entrySize     uint16
}

// Parse reads the headers of a 64-bit little-endian ELF file. It borrows data.
//
// Package debug/elf does not serve: it copies what it reads, and refuses a file
// whose section headers are lost, as they are in a core's copy of the first page.
func Parse(name string, data []byte) (*ELF, error) {
	arch, err := Identify(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f := &ELF{Path: name, Arch: arch, data: data}
	var segments, sections headerTable
	r := binread.At(data, elf.EI_NIDENT)
	f.Type = elf.Type(r.U16())
	r.Skip(6) // e_machine, e_version
	f.Entry = r.U64()
	segments.offset = r.U64()
	sections.offset = r.U64()
	r.Skip(6) // e_flags, e_ehsize
	segments.entrySize = r.U16()
	segments.count = uint64(r.U16())
	sections.entrySize = r.U16()
	sections.count = uint64(r.U16())
	namesIndex := uint32(r.U16())

	if sections.offset != 0 {
		if err := f.parseSections(sections, namesIndex); err != nil {
			f.SectionErr = fmt.Errorf("%s: %w", name, err)
		}
	}
	if segments.count == pnXNum && len(f.Sections) > 0 {
		segments.count = uint64(f.Sections[0].Info)
	}
	if err := f.parseSegments(segments); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(f.Segments) == 0 && f.SectionErr != nil {
		return nil, f.SectionErr // nothing is left to go by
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
	const machineAt = 18 // e_machine
	switch m := elf.Machine(binary.LittleEndian.Uint16(data[machineAt:])); m {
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

func (f *ELF) parseSegments(table headerTable) error {
	if table.count == 0 {
		return nil
	}
	size := table.count * programHeaderSize
	if table.entrySize != programHeaderSize || !f.Holds(table.offset, size) {
		return errors.New("the program headers are damaged or cut short")
	}
	f.Segments = make([]elf.ProgHeader, table.count)
	r := binread.New(f.span(table.offset, size))
	for i := range f.Segments {
		f.Segments[i] = DecodeProgramHeader(r.Bytes(programHeaderSize))
	}
	return nil
}

// DecodeProgramHeader decodes the Elf64_Phdr at the start of raw.
func DecodeProgramHeader(raw []byte) elf.ProgHeader {
	r := binread.New(raw)
	return elf.ProgHeader{
		Type:   elf.ProgType(r.U32()),
		Flags:  elf.ProgFlag(r.U32()),
		Off:    r.U64(),
		Vaddr:  r.U64(),
		Paddr:  r.U64(),
		Filesz: r.U64(),
		Memsz:  r.U64(),
		Align:  r.U64(),
	}
}

// parseSections takes the index of the section that holds the names of all.
func (f *ELF) parseSections(table headerTable, namesIndex uint32) error {
	r := binread.At(f.data, table.offset)
	// Numbers that overflow the ELF header stand in the first section header.
	peek := r
	first, _ := readSection(&peek)
	if table.count == 0 {
		table.count = first.Size
	}
	if namesIndex == uint32(elf.SHN_XINDEX) {
		namesIndex = first.Link
	}
	cutShort := peek.Failed() || table.count > uint64(r.Len())/sectionHeaderSize
	if cutShort || table.entrySize != sectionHeaderSize {
		return errors.New("the section headers are damaged or cut short")
	}
	f.Sections = make([]Section, table.count)
	nameOffsets := make([]uint32, table.count)
	for i := range f.Sections {
		f.Sections[i], nameOffsets[i] = readSection(&r)
	}
	if namesIndex != 0 && uint64(namesIndex) < table.count {
		f.nameSections(f.Sections[namesIndex], nameOffsets)
	}
	return nil
}

// nameSections copies the names out of the mapped string table. One copy serves
// them all. It stops after the last name, as the table may hold the symbols' too.
func (f *ELF) nameSections(table Section, nameOffsets []uint32) {
	needed := uint64(slices.Max(nameOffsets)) + maxSectionName
	names := string(f.span(table.Offset, min(table.Size, needed)))
	for i, offset := range nameOffsets {
		if uint64(offset) >= uint64(len(names)) {
			continue
		}
		name := names[offset:]
		name = name[:min(len(name), maxSectionName)]
		f.Sections[i].Name, _, _ = strings.Cut(name, "\x00")
	}
}

func readSection(r *binread.Reader) (s Section, nameOffset uint32) {
	nameOffset = r.U32()
	s.Type = elf.SectionType(r.U32())
	s.Flags = elf.SectionFlag(r.U64())
	s.Addr = r.U64()
	s.Offset = r.U64()
	s.Size = r.U64()
	s.Link = r.U32()
	s.Info = r.U32()
	r.Skip(8) // sh_addralign
	s.EntSize = r.U64()
	return s, nameOffset
}
