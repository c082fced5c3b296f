package debuginfod

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/module"
)

// verify checks that f is the whole of the file that req names.
func (c *cache) verify(f *os.File, req request) error {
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
			return fmt.Errorf("%w: the answer is an ELF file that was cut short", objfile.ErrDamaged)
		}
		if err := checkKind(file, req.artifact); err != nil {
			return err
		}
		return c.verifySections(file, req)
	})
}

const (
	// verifiedSuffix names the note beside a file whose sections have been verified.
	verifiedSuffix = ".verified"
	// minNotedSize is the size of a file from which such a note is worth keeping.
	minNotedSize = 512 << 10
)

// verifySections checks the compressed sections against their checksums. That takes
// seconds for a large file, so the file's CRC is noted, and stands for the check after that.
func (c *cache) verifySections(f *objfile.ELF, req request) error {
	if len(f.Bytes()) < minNotedSize {
		return f.Verify()
	}
	name := req.name() + verifiedSuffix
	crc := fmt.Sprintf("%08x\n", crc32.ChecksumIEEE(f.Bytes()))
	if info := c.statRegular(name); info != nil && info.Size() == int64(len(crc)) {
		if noted, _ := c.root.ReadFile(name); string(noted) == crc {
			return nil
		}
	}
	if err := f.Verify(); err != nil {
		return err
	}
	_ = c.replace(name, crc) // without the note, the file is only verified again
	return nil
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
