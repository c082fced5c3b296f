// Package truth measures how often the unwinder is right, in two ways.
//
// [Grade] unwinds a recording of every instruction that a program ran, made by
// package record, and holds each stack against the one that the program's calls
// and returns made. [CompareTables] holds instruction analysis against the unwind
// tables of a whole library, and so also covers code that no workload reaches.
//
// The command in internal/tools/accuracy runs both, and docs/accuracy.md has
// its results.
package truth

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
)

// A Variant is how much of a program the unwinder is given.
type Variant uint8

// The variants, each with less than the last.
const (
	AsCompiled Variant = iota
	NoTables           // no unwind tables
	Bare               // no symbols either
	NoFile             // only the bytes of the code, as captured memory
	NumVariants
)

func (v Variant) String() string {
	return [...]string{"as compiled", "no tables", "bare", "no file"}[v]
}

// Target returns the least share of exact stacks and the greatest share of wrong
// ones, in percent, that the project accepts. NoFile has no target, and is only
// reported: how well it does depends on how near to a function its callees lie.
func (v Variant) Target() (exact, wrong float64) {
	switch v {
	case AsCompiled:
		return 99.8, 0.1
	case NoTables:
		return 99, 0.2
	case Bare:
		return 97, 0.5
	}
	return 0, 100
}

// hides reports whether v leaves a section out.
func (v Variant) hides(s *elf.Section) bool {
	isTable := slices.Contains([]string{".eh_frame", ".eh_frame_hdr", ".debug_frame", ".sframe"}, s.Name)
	isSymbols := s.Type == elf.SHT_SYMTAB || s.Type == elf.SHT_DYNSYM || s.Name == ".gnu_debugdata"
	return (isTable && v >= NoTables) || (isSymbols && v >= Bare)
}

// Reduce returns a copy of an ELF file that has only what v allows. Its code
// stays where it was, so one recording serves all variants.
func (v Variant) Reduce(program []byte) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return nil, err
	}
	var header elf.Header64
	if _, err := binary.Decode(program, binary.LittleEndian, &header); err != nil {
		return nil, err
	}
	reduced := slices.Clone(program)
	for i, s := range file.Sections {
		if !v.hides(s) {
			continue
		}
		if s.Offset+s.FileSize > uint64(len(reduced)) {
			return nil, fmt.Errorf("section %s lies outside the file", s.Name)
		}
		clear(reduced[s.Offset:][:s.FileSize])
		sectionHeader := header.Shoff + uint64(i)*uint64(header.Shentsize)
		clear(reduced[sectionHeader:][:header.Shentsize])
	}
	return reduced, nil
}
