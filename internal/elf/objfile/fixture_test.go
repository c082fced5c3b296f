package objfile

import (
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
)

// Build IDs of the usual 20 bytes.
const (
	ourID   = "1111111111111111111111111111111111111111"
	otherID = "2222222222222222222222222222222222222222"
)

// A testSection is a section of a file that buildELF writes.
type testSection struct {
	name string
	kind elf.SectionType
	data []byte
}

func appendLE(b []byte, value any) []byte {
	b, err := binary.Append(b, binary.LittleEndian, value)
	if err != nil {
		panic(err)
	}
	return b
}

// buildELF lays out an x86-64 file: the header, the program headers, the contents
// of the sections, and last the section headers.
func buildELF(segments []elf.Prog64, sections ...testSection) []byte {
	file := appendLE(make([]byte, headerSize), segments)
	names, headers := []byte{0}, []elf.Section64{{}}
	for _, s := range sections {
		headers = append(headers, elf.Section64{Name: uint32(len(names)), Type: uint32(s.kind), Off: uint64(len(file)), Size: uint64(len(s.data))})
		names = append(names, s.name+"\x00"...)
		file = append(file, s.data...)
	}
	headers = append(headers, elf.Section64{Type: uint32(elf.SHT_STRTAB), Off: uint64(len(file)), Size: uint64(len(names))})
	file = append(file, names...)

	header := elf.Header64{
		Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64),
		Phoff: headerSize, Phentsize: programHeaderSize, Phnum: uint16(len(segments)),
		Shoff: uint64(len(file)), Shentsize: sectionHeaderSize, Shnum: uint16(len(headers)), Shstrndx: uint16(len(headers) - 1),
	}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	copy(file, appendLE(nil, header))
	return appendLE(file, headers)
}

func unhex(id string) []byte {
	raw, _ := hex.DecodeString(id)
	return raw
}

func buildIDNote(id string) testSection {
	note := appendLE(nil, []uint32{4, uint32(len(id) / 2), ntGNUBuildID})
	note = append(note, "GNU\x00"...)
	return testSection{".note.gnu.build-id", elf.SHT_NOTE, append(note, unhex(id)...)}
}

// debugLink names a debug file, and holds the CRC of its contents.
func debugLink(name string, contents []byte) testSection {
	link := make([]byte, len(name)&^3+4)
	copy(link, name)
	return testSection{".gnu_debuglink", elf.SHT_PROGBITS, appendLE(link, crc32.ChecksumIEEE(contents))}
}

var debugInfo = testSection{".debug_info", elf.SHT_PROGBITS, []byte("units")}

func writeFile(t *testing.T, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666)); err != nil {
		t.Fatal(err)
	}
	return path
}

// newTestStore returns a Store that looks for debug files in debugDirs alone.
func newTestStore(t *testing.T, debugDirs ...string) *Store {
	s := NewStore(append([]string{}, debugDirs...), 0)
	t.Cleanup(s.Close)
	return s
}

func tryOpen(h *Handle) error {
	return h.Use(func(*OpenModule) error { return nil })
}

// pathOf returns the path of the file that find gives for h, or "".
func pathOf(h *Handle, find func(*OpenModule) (*ELF, error)) (path string, err error) {
	err = h.Use(func(o *OpenModule) error {
		f, err := find(o)
		if f != nil {
			path = f.Path
		}
		return err
	})
	return path, err
}
