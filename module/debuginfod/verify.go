package debuginfod

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/module"
)

// verify checks that f is the whole of the file that req names.
func verify(f *os.File, req request) error {
	data, unmap, err := objfile.Map(f)
	if err != nil {
		return err
	}
	defer unmap()
	return objfile.Guard(func() error {
		file, err := objfile.Parse("the answer", data)
		if err != nil {
			return err
		}
		if file.BuildID != string(req.id) {
			return fmt.Errorf("%w: the answer has %s", module.ErrMismatch, cmp.Or(file.BuildID, "none"))
		}
		if !isWhole(file) {
			return errors.New("the answer is an ELF file that was cut short")
		}
		return checkKind(file, req.artifact)
	})
}

// isWhole reports whether the section headers, which come last, and the sections
// are all there. A file without them must have all its segments.
func isWhole(f *objfile.ELF) bool {
	if f.SectionErr != nil {
		return false
	}
	if len(f.Sections) == 0 {
		return !slices.ContainsFunc(f.Segments, func(p elf.ProgHeader) bool { return !f.Holds(p.Off, p.Filesz) })
	}
	for _, s := range f.Sections {
		hasBytes := s.Type != elf.SHT_NOBITS && s.Type != elf.SHT_NULL
		if hasBytes && !f.Holds(s.Offset, s.Size) {
			return false
		}
	}
	return true
}

// checkKind tells a stripped executable from its debug file, which has the
// same build ID.
func checkKind(f *objfile.ELF, a module.Artifact) error {
	if a == module.Executable && f.DebugOnly {
		return errors.New("the answer is a debug file, with no code")
	}
	if a == module.DebugInfo && !slices.ContainsFunc(f.Sections, isSymbolsOrDWARF) {
		return errors.New("the answer has neither symbols nor debug information")
	}
	return nil
}

func isSymbolsOrDWARF(s objfile.Section) bool {
	return s.Type == elf.SHT_SYMTAB || strings.HasPrefix(s.Name, ".debug_") || strings.HasPrefix(s.Name, ".zdebug_")
}
