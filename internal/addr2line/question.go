package addr2line

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"

	"example.com/unspool/internal/base/textio"
)

// A question is one line of input. One that is not valid is answered with "??".
type question struct {
	addr  uint64 // from the target's base
	valid bool
}

// parse reads a hexadecimal address, or SYMBOL[+OFFSET].
func (t *Translator) parse(line []byte) question {
	if len(line) == 0 {
		// GNU reads a blank line as address 0. Drivers send one after each address,
		// and know by its answer that the list of inlined calls has ended.
		return question{valid: true}
	}
	addr, ok := textio.ParseHex(line)
	if !ok {
		// As GNU does, ignore what follows an address in a log or a listing.
		field, _ := textio.Field(line)
		addr, ok = textio.ParseHex(bytes.TrimRight(field, ",:;"))
	}
	if ok {
		return question{addr: addr, valid: addr <= t.target.last}
	}
	name, offset := splitOffset(string(line))
	if !mayBeSymbol(name) {
		return question{}
	}
	start, err := t.symbolizer.Address(t.target.module, name)
	if err != nil {
		t.warn(err)
		return question{}
	}
	return question{addr: start + offset - t.target.base, valid: true}
}

// mayBeSymbol spares the search of all names for a line such as ",", which perf
// sends after each address to find the end of the answer.
func mayBeSymbol(name string) bool {
	return name != "" && (name[0] == '_' || unicode.IsLetter(rune(name[0])))
}

// splitOffset splits NAME+OFFSET, with the offset in C's notation. The kernel's
// NAME+OFFSET/SIZE is taken too.
func splitOffset(line string) (name string, offset uint64) {
	plus := strings.LastIndexByte(line, '+')
	if plus < 0 {
		return line, 0
	}
	number, _, _ := strings.Cut(line[plus+1:], "/")
	offset, err := strconv.ParseUint(strings.TrimSpace(number), 0, 64)
	if err != nil { // The plus belongs to the name, as in operator+.
		return line, 0
	}
	return strings.TrimSpace(line[:plus]), offset
}
