package main

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/symbol"
)

// An addr2lineFormat spells answers.
type addr2lineFormat struct {
	*addr2lineOptions
	function, file lastName
}

// appendAnswer formats the locations of addr as GNU addr2line does.
func (o *addr2lineFormat) appendAnswer(b []byte, addr uint64, locations []symbol.Location) []byte {
	if o.addresses {
		var digits [8]byte
		binary.BigEndian.PutUint64(digits[:], addr)
		b = o.separate(hex.AppendEncode(append(b, "0x"...), digits[:]), ": ")
	}
	if len(locations) == 0 || len(locations) == 1 && locations[0] == (symbol.Location{}) {
		if o.functions {
			b = o.separate(append(b, "??"...), " ")
		}
		return append(b, "??:0\n"...)
	}
	if !o.inlines {
		locations = locations[:1]
	}
	for i := range locations {
		if i > 0 && o.pretty {
			b = append(b, " (inlined by) "...)
		}
		if o.functions {
			b = o.separate(o.function.append(b, o.functionOf(&locations[i])), " at ")
		}
		b = append(o.appendPlace(b, &locations[i]), '\n')
	}
	return b
}

// separate ends a part of an answer, which is a line unless it is pretty.
func (o *addr2lineFormat) separate(b []byte, pretty string) []byte {
	if o.pretty {
		return append(b, pretty...)
	}
	return append(b, '\n')
}

func (o *addr2lineFormat) functionOf(l *symbol.Location) string {
	// Mangled keeps the ".cold" of a symbol. GNU prints the name in DWARF.
	if !o.demangles() && l.StartLine != 0 && !strings.HasSuffix(l.File, ".go") {
		return demangle.TrimClone(l.Function)
	}
	return l.Function
}

func (o *addr2lineFormat) appendPlace(b []byte, l *symbol.Location) []byte {
	file := l.File
	if o.baseName {
		file = file[strings.LastIndexByte(file, '/')+1:]
	}
	b = append(o.file.append(b, file), ':')
	if l.Line == 0 {
		return append(b, '?')
	}
	b = strconv.AppendInt(b, int64(l.Line), 10)
	if l.Discriminator != 0 {
		b = append(strconv.AppendInt(append(b, " (discriminator "...), int64(l.Discriminator), 10), ')')
	}
	return b
}

// A lastName saves checking the same name for one address after another.
type lastName struct{ raw, clean string }

func (n *lastName) append(b []byte, name string) []byte {
	if name == "" {
		return append(b, "??"...)
	}
	if name != n.raw {
		n.raw, n.clean = name, textio.Clean(name)
	}
	return append(b, n.clean...)
}
