package objfile

import (
	"bytes"
	"errors"
)

// A Foreign is the executable format of another operating system.
type Foreign int

// The formats that ForeignFormat knows.
const (
	NotForeign     Foreign = iota
	MachO                  // macOS
	MachOUniversal         // macOS, several architectures; a Java class has the same magic
	PE                     // Windows
)

var foreignMagics = []struct {
	magic  string
	format Foreign
}{
	{"\xcf\xfa\xed\xfe", MachO}, // MH_MAGIC_64, little-endian
	{"\xce\xfa\xed\xfe", MachO}, // MH_MAGIC, little-endian
	{"\xfe\xed\xfa", MachO},     // either of them, big-endian
	{"\xca\xfe\xba\xbe", MachOUniversal},
	{"MZ", PE},
}

// ForeignFormat returns the format of the file that starts with head.
func ForeignFormat(head []byte) Foreign {
	for _, f := range foreignMagics {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return f.format
		}
	}
	return NotForeign
}

// notELFError says what a file is that lacks the ELF magic.
func notELFError(data []byte) error {
	if len(data) == 0 {
		return errors.New("the file is empty")
	}
	switch ForeignFormat(data) {
	case MachO, MachOUniversal:
		return errors.New("a Mach-O (macOS) file, not ELF")
	case PE:
		return errors.New("a PE (Windows) file, not ELF")
	default:
		return errors.New("not an ELF file")
	}
}
