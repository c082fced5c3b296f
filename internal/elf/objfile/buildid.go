package objfile

import (
	"debug/elf"
	"encoding/hex"
	"fmt"
	"strings"

	"example.com/unspool/internal/base/binread"
)

const (
	ntGNUBuildID = 3  // NT_GNU_BUILD_ID
	maxBuildID   = 64 // bytes; linkers write at most 32

	// perfDigits is the length of a build ID as perf records it.
	perfDigits = 40

	// maxSegmentsSearched bounds the search for notes. They stand among the first
	// segments, and a damaged file could have thousands that each cover all of it.
	maxSegmentsSearched = 64
)

// findBuildID looks through the note sections, and then the note segments,
// which is all that the first page of a file, as kept in a core, has.
func (f *ELF) findBuildID() string {
	for i := range f.Sections {
		s := &f.Sections[i]
		if s.Type == elf.SHT_NOTE && s.Name == ".note.gnu.build-id" {
			return BuildIDIn(f.span(s.Offset, s.Size), 4)
		}
	}
	for _, p := range f.Segments[:min(len(f.Segments), maxSegmentsSearched)] {
		if p.Type != elf.PT_NOTE {
			continue
		}
		if id := BuildIDIn(f.span(p.Off, p.Filesz), p.Align); id != "" {
			return id
		}
	}
	return ""
}

// BuildIDIn returns the build ID among notes of the given alignment, or "".
func BuildIDIn(notes []byte, align uint64) string {
	if align != 8 {
		align = 4
	}
	r := binread.New(notes)
	skipPadding := func() {
		// The last note may lack its padding.
		r.Skip(min(paddingAfter(r.Pos(), align), uint64(r.Len())))
	}
	for r.Len() > 0 {
		nameSize := r.U32()
		descSize := r.U32()
		noteType := r.U32()
		name := r.Bytes(uint64(nameSize))
		skipPadding()
		desc := r.Bytes(uint64(descSize))
		skipPadding()
		isBuildID := noteType == ntGNUBuildID && string(name) == "GNU\x00"
		if isBuildID && len(desc) <= maxBuildID {
			return hex.EncodeToString(desc)
		}
	}
	return ""
}

// paddingAfter returns the distance from offset to the next multiple of align,
// which is a power of two.
func paddingAfter(offset int, align uint64) uint64 { return -uint64(offset) & (align - 1) }

// BuildIDMatches reports whether a file's build ID is the one that a capture
// recorded. perf has room for 20 bytes: every perf cuts a longer ID to that, and
// an old one pads a shorter ID with zeros. A file with no ID matches no recorded one.
func BuildIDMatches(inFile, recorded string) bool {
	if inFile == recorded {
		return true
	}
	if inFile == "" || len(recorded) != perfDigits {
		return false
	}
	padded := inFile + strings.Repeat("0", perfDigits)
	return padded[:perfDigits] == recorded
}

// checkBuildID accepts any file if want is empty.
func checkBuildID(path, got, want string) error {
	if want == "" || BuildIDMatches(got, want) {
		return nil
	}
	if got == "" {
		got = "none"
	}
	return fmt.Errorf("%s: %w: the file has %s, but %s is needed", path, ErrMismatch, got, want)
}
