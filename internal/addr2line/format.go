package addr2line

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"unsafe"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/symbol"
)

// A format spells answers.
type format struct {
	*Options
	names cleanNames
}

// appendAnswer formats the locations of addr as GNU addr2line does.
func (o *format) appendAnswer(b []byte, addr uint64, locations []symbol.Location) []byte {
	if o.Addresses {
		var digits [8]byte
		binary.BigEndian.PutUint64(digits[:], addr)
		b = o.separate(hex.AppendEncode(append(b, "0x"...), digits[:]), ": ")
	}
	if isUnknown(locations) {
		if o.Functions {
			b = o.separate(append(b, "??"...), " ")
		}
		return append(b, "??:0\n"...)
	}
	if !o.Inlines {
		locations = locations[:1]
	}
	for i := range locations {
		if i > 0 && o.Pretty {
			b = append(b, " (inlined by) "...)
		}
		if o.Functions {
			b = o.separate(append(b, o.functionOf(&locations[i])...), " at ")
		}
		b = append(o.appendPlace(b, &locations[i]), '\n')
	}
	return b
}

func isUnknown(locations []symbol.Location) bool {
	return len(locations) == 0 || (len(locations) == 1 && locations[0] == symbol.Location{})
}

// separate ends a part of an answer, which is a line unless it is pretty.
func (o *format) separate(b []byte, pretty string) []byte {
	if o.Pretty {
		return append(b, pretty...)
	}
	return append(b, '\n')
}

func (o *format) functionOf(l *symbol.Location) string {
	// Mangled keeps the ".cold" of a symbol. GNU prints the name in DWARF.
	if !o.Demangle && l.StartLine != 0 && !strings.HasSuffix(l.File, ".go") {
		return o.names.find(l.Function).withoutClone()
	}
	return o.names.find(l.Function).clean
}

func (o *format) appendPlace(b []byte, l *symbol.Location) []byte {
	file := l.File
	if o.BaseNames {
		file = file[strings.LastIndexByte(file, '/')+1:]
	}
	b = append(append(b, o.names.find(file).clean...), ':')
	if l.Line == 0 {
		return append(b, '?')
	}
	b = strconv.AppendInt(b, int64(l.Line), 10)
	if l.Discriminator != 0 {
		b = append(b, " (discriminator "...)
		b = strconv.AppendInt(b, int64(l.Discriminator), 10)
		b = append(b, ')')
	}
	return b
}

// cleanNames saves checking a name each time that it is printed. Lookups give the
// same string for the same name, so the address of its bytes serves as a hash.
type cleanNames [1 << cleanNameBits]cleanName

const cleanNameBits = 12

type cleanName struct {
	raw, clean string
	trimmed    int // the length of clean without suffixes such as ".cold"; 0 until it is needed
}

func (n *cleanName) withoutClone() string {
	if n.trimmed == 0 {
		n.trimmed = len(demangle.TrimClone(n.clean))
	}
	return n.clean[:n.trimmed]
}

func (c *cleanNames) find(name string) *cleanName {
	if name == "" {
		name = "??"
	}
	const goldenRatio = 0x9e3779b97f4a7c15
	address := uint64(uintptr(unsafe.Pointer(unsafe.StringData(name))))
	n := &c[address*goldenRatio>>(64-cleanNameBits)]
	// Comparing the bytes of two long names would cost as much as checking one.
	if unsafe.StringData(n.raw) != unsafe.StringData(name) || len(n.raw) != len(name) {
		*n = cleanName{raw: name, clean: textio.Clean(name)}
	}
	return n
}
