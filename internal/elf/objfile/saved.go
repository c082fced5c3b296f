package objfile

import (
	"debug/elf"
	"fmt"

	"example.com/unspool/internal/tables/gsym"
	"example.com/unspool/internal/tables/index"
	"example.com/unspool/machine"
)

// Saved is the names and lines of a module as an index or a GSYM file holds them.
// It is not an interface, through which a lookup's closure would escape to the heap.
type Saved struct {
	Path   string
	Module index.Module

	index *index.Table // one of these two is nil
	gsym  *gsym.Table
}

// SavedHeadSize is how many bytes from the start of a file SavedBuildID needs.
const SavedHeadSize = max(index.HeadSize, gsym.HeadSize)

// SavedBuildID reports whether the file that starts with head is an index or a GSYM
// file, and returns its build ID, which may be empty.
func SavedBuildID(head []byte) (id string, isSaved bool) {
	if gsym.Recognize(head) {
		return gsym.BuildID(head), true
	}
	return index.BuildID(head), index.Recognize(head)
}

func openSaved(path string, data []byte, charge func(int64)) (*Saved, error) {
	s := &Saved{Path: path}
	var err error
	if gsym.Recognize(data) {
		s.gsym, err = gsym.Open(data, charge)
		s.Module = index.Module{BuildID: gsym.BuildID(data), Sources: index.FromSymtab | index.FromDWARF}
	} else {
		s.index, err = index.Open(data, charge)
	}
	if err != nil {
		return nil, s.nameError(err)
	}
	if s.index != nil {
		s.Module = s.index.Module
	}
	return s, nil
}

func (s *Saved) nameError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.Path, err)
}

// Lookup yields the frames at addr, innermost first. After an error they are not
// the whole chain.
func (s *Saved) Lookup(addr uint64, yield func(index.Frame)) error {
	if s.gsym != nil {
		return s.nameError(s.gsym.Lookup(addr, yield))
	}
	return s.nameError(s.index.Lookup(addr, yield))
}

// LookupSymbol is Lookup for the symbols alone.
func (s *Saved) LookupSymbol(addr uint64, yield func(index.Frame)) error {
	if s.gsym != nil {
		return s.nameError(s.gsym.LookupSymbol(addr, yield))
	}
	return s.nameError(s.index.LookupSymbol(addr, yield))
}

// Address returns the address for which a name stands, as the linker spells it.
func (s *Saved) Address(name string) (addr uint64, found bool, err error) {
	match := func(other string, at uint64) bool {
		if other == name {
			addr, found = at, true
		}
		return !found && s.gsym != nil // an index starts at the name, if it has it
	}
	if s.gsym != nil {
		err = s.gsym.Addresses(match)
	} else {
		err = s.index.Addresses(name, match)
	}
	return addr, found, s.nameError(err)
}

// Addresses yields each name that Address knows, until yield returns false.
func (s *Saved) Addresses(yield func(name string, addr uint64) bool) error {
	if s.gsym != nil {
		return s.nameError(s.gsym.Addresses(yield))
	}
	return s.nameError(s.index.Addresses("", yield))
}

var archOfMachine = map[elf.Machine]machine.Arch{
	elf.EM_X86_64:  machine.AMD64,
	elf.EM_AARCH64: machine.ARM64,
	elf.EM_RISCV:   machine.RISCV64,
}

// Machine returns the file's e_machine.
func (f *ELF) Machine() elf.Machine {
	for m, arch := range archOfMachine {
		if arch == f.Arch {
			return m
		}
	}
	return elf.EM_NONE
}

// parseFile is Parse for a file on disk, which may also be an index or a GSYM file.
// One of those passes for a debug file whose sections are all empty, so that only
// code which asks for OpenModule.Saved needs to know of them.
func parseFile(name string, data []byte) (*ELF, error) {
	if _, isSaved := SavedBuildID(data); !isSaved {
		return Parse(name, data)
	}
	s, err := openSaved(name, data, func(int64) {})
	if err != nil {
		return nil, err
	}
	if len(data) < headerSize { // too short for a fingerprint, or for a function
		return nil, fmt.Errorf("%s: it names no function", name)
	}
	m := &s.Module
	f := &ELF{Path: name, BuildID: m.BuildID, Arch: archOfMachine[m.Machine], Type: m.Type, DebugOnly: true, IsSaved: true, data: data}
	for _, s := range m.Sections {
		f.Sections = append(f.Sections, Section{Name: s.Name, Type: elf.SHT_NOBITS, Flags: s.Flags, Addr: s.Addr, Size: s.Size})
	}
	return f, nil
}
