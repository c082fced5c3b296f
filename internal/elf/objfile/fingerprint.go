package objfile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
)

// A fingerprint is a copy of the parts of a mapped file that show whether it
// was rewritten in place, which changes the mapping without any fault. Reading
// the tail also brings out any truncation at once.
type fingerprint struct {
	words     fingerprintWords
	buildIDAt int // the file offset of the build ID, or 0
}

// fingerprintWords are few enough to compare on every use of a file.
type fingerprintWords struct {
	entry          uint64 // e_entry
	sectionHeaders uint64 // e_shoff
	buildID        uint64 // both ends of a 20-byte build ID, mixed
	// A file usually ends with its section headers. These two are then sh_offset
	// and sh_entsize of the last one.
	tailOffset, tailEnd uint64
}

// buildIDReach is how far into a file its build ID is looked for. Linkers put it
// in the first page, for the sake of cores.
const buildIDReach = 4096

// fingerprintOf needs data to hold at least an ELF header.
func fingerprintOf(data []byte, buildID string) fingerprint {
	id, _ := hex.DecodeString(buildID)
	head := data[:min(len(data), buildIDReach)]
	at := max(bytes.Index(head, id), 0)
	at = min(at, len(data)-headerSize) // so that readWords stays inside a tiny file
	return fingerprint{words: readWords(data, at), buildIDAt: at}
}

func readWords(data []byte, buildIDAt int) fingerprintWords {
	le := binary.LittleEndian
	idStart := le.Uint64(data[buildIDAt:])
	idEnd := le.Uint64(data[buildIDAt+12:])
	tail := data[len(data)-sectionHeaderSize:]
	return fingerprintWords{
		entry:          le.Uint64(data[24:]),
		sectionHeaders: le.Uint64(data[40:]),
		buildID:        idStart ^ bits.RotateLeft64(idEnd, 1), // rotated, or equal ends would cancel
		tailOffset:     le.Uint64(tail[24:]),
		tailEnd:        le.Uint64(tail[56:]),
	}
}

func (f *fingerprint) matches(data []byte) bool {
	return readWords(data, f.buildIDAt) == f.words
}
