package index

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
)

// The magic starts with a byte that no text has, as PNG's does.
const (
	magic   = "\x89UNSPIDX"
	version = 1
)

// HeadSize is how many bytes from the start of a file Recognize and BuildID need.
const HeadSize = 104

const maxBuildID = 64

// A header starts the file, and is followed by the list of its parts.
type header struct {
	Magic       [len(magic)]byte
	Version     uint32
	Parts       uint32
	Size        uint64 // of all but the checksums, which end the file
	Stamp       uint32 // the CRC of the parts; it starts each block's checksum, and is in objfile's fingerprint
	Machine     elf.Machine
	Type        elf.Type
	Sources     Sources
	BuildIDSize uint32
	BuildID     [maxBuildID]byte
}

// A part is one table of the file.
type part struct {
	Kind         partKind
	Count        uint32 // of its records
	Offset, Size uint64
}

// A partKind says what a part holds. A reader passes over kinds that it does not
// know, so a later release may add some without a new version.
type partKind uint32

const (
	partSegments partKind = iota + 1
	partSections
	partLineChunks
	partLineRows
	partSymbolChunks
	partSymbolRows
	partScopes
	partFunctionGroups
	partFunctions
	partFileGroups
	partFiles
	partKinds // one more than the last
)

// Sizes of the records that have a fixed one.
const (
	partSize    = 24
	segmentSize = 56
	chunkSize   = 12
	groupSize   = 4
)

// Limits that the format sets. docs/limits.md lists them.
const (
	maxParts    = 256
	maxPartSize = 1<<32 - 1
	maxHeaders  = 1 << 16 // segments, or sections
	maxDepth    = 2048    // frames at one address
	maxName     = 4 << 20
)

var le = binary.LittleEndian

// Sources says what an index was made from. A reader that has more at hand than
// the writer had prefers the files themselves.
type Sources uint32

// The bits of Sources.
const (
	FromProgram Sources = 1 << iota // the file that runs, and not only its debug file
	FromSymtab                      // a .symtab, or MiniDebugInfo
	FromDWARF
	Incomplete // some of them were damaged, or referred to a file that was missing
)

// Has reports whether s has all the bits of other.
func (s Sources) Has(other Sources) bool { return s&other == other }

// A Module is what an index keeps of its ELF file besides names and lines.
type Module struct {
	BuildID string // lowercase hexadecimal; empty if there is none
	Machine elf.Machine
	Type    elf.Type
	Sources Sources
	// Segments convert file offsets to addresses. An index that was made from a
	// debug file alone has none.
	Segments []elf.ProgHeader
	Sections []Section
}

// A Section is where a section of the ELF file lies in memory.
type Section struct {
	Name       string
	Flags      elf.SectionFlag
	Addr, Size uint64
}

// Recognize reports whether the file that starts with head is an index.
func Recognize(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// BuildID returns the build ID of the index that starts with head, or "" if it has
// none or is not an index of a known version. It verifies no checksum: Open does.
func BuildID(head []byte) string {
	h, err := readHeader(head)
	if err != nil {
		return ""
	}
	return h.buildID()
}

func (h *header) buildID() string { return hex.EncodeToString(h.BuildID[:h.BuildIDSize]) }
