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
		if !whole(file) {
			return errors.New("the answer is an ELF file that was cut short")
		}
		return checkKind(file, req.artifact)
	})
}

// whole reports whether the section headers, which come last, and the sections
// are all there. A file without them must have all its segments.
func whole(f *objfile.ELF) bool {
	size := uint64(len(f.Bytes()))
	beyond := func(offset, length uint64) bool { return length > 0 && (offset > size || length > size-offset) }
	if len(f.Sections) == 0 {
		return f.SectionErr == nil &&
			!slices.ContainsFunc(f.Segments, func(p elf.ProgHeader) bool { return beyond(p.Off, p.Filesz) })
	}
	return !slices.ContainsFunc(f.Sections, func(s objfile.Section) bool {
		return s.Type != elf.SHT_NOBITS && s.Type != elf.SHT_NULL && beyond(s.Offset, s.Size)
	})
}

// checkKind tells a stripped executable from its debug file, which has the
// same build ID.
func checkKind(f *objfile.ELF, a module.Artifact) error {
	if a == module.Executable {
		if f.DebugOnly {
			return errors.New("the answer is a debug file, with no code")
		}
		return nil
	}
	if !slices.ContainsFunc(f.Sections, func(s objfile.Section) bool {
		return s.Type == elf.SHT_SYMTAB || strings.HasPrefix(s.Name, ".debug_") || strings.HasPrefix(s.Name, ".zdebug_")
	}) {
		return errors.New("the answer has neither symbols nor debug information")
	}
	return nil
}
