package dwarf

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// The helpers here assemble DWARF by the numbers in the standard, so that a test
// can hold what no compiler at hand writes.

type sections map[string][]byte

// Prefix gives no more than it must, as a compressed section might.
func (s sections) Prefix(name string, n uint64) ([]byte, error) {
	return s[name][:min(n, uint64(len(s[name])))], nil
}

func u8(v ...byte) []byte  { return v }
func u16(v uint16) []byte  { return binary.LittleEndian.AppendUint16(nil, v) }
func u32(v int) []byte     { return binary.LittleEndian.AppendUint32(nil, uint32(v)) }
func u64(v uint64) []byte  { return binary.LittleEndian.AppendUint64(nil, v) }
func uleb(v uint64) []byte { return binary.AppendUvarint(nil, v) }
func str(s string) []byte  { return append([]byte(s), 0) }

func sleb(v int64) []byte {
	if v >= -64 && v < 64 {
		return u8(byte(v) & 0x7f)
	}
	return append(u8(byte(v)|0x80), sleb(v>>7)...)
}

func cat(parts ...[]byte) []byte { return slices.Concat(parts...) }

func withLength(parts ...[]byte) []byte {
	body := cat(parts...)
	return cat(u32(len(body)), body)
}

// An attr is an attribute with its encoded value, or a reference to a die.
type attr struct {
	name, form uint64
	value      []byte
	target     *die
}

type die struct {
	tag      uint64
	attrs    []attr
	children []*die
	offset   int
}

func name(s string) attr       { return attr{name: 0x03, form: 0x08, value: str(s)} }
func origin(d *die) attr       { return attr{name: 0x31, form: 0x13, target: d} }
func rangesAt(offset int) attr { return attr{name: 0x55, form: 0x17, value: u32(offset)} }
func linesAt(offset int) attr  { return attr{name: 0x10, form: 0x17, value: u32(offset)} }
func callLine(line byte) attr  { return attr{name: 0x59, form: 0x0b, value: u8(line)} }

var cPlusPlus = attr{name: 0x13, form: 0x0b, value: u8(4)}

func code(start, size uint64, more ...attr) []attr {
	return append([]attr{{name: 0x11, form: 0x01, value: u64(start)}, {name: 0x12, form: 0x07, value: u64(size)}}, more...)
}

func compileUnit(attrs []attr, children ...*die) *die {
	return &die{tag: 0x11, attrs: attrs, children: children}
}

func function(attrs []attr, children ...*die) *die {
	return &die{tag: 0x2e, attrs: attrs, children: children}
}

func inlined(attrs []attr, children ...*die) *die {
	return &die{tag: 0x1d, attrs: attrs, children: children}
}

// addUnit appends a unit of DWARF 4 or 5 with an abbreviation for each entry,
// and returns its offset.
func (s sections) addUnit(version uint16, root *die) int {
	header := cat(u16(version), u32(len(s[".debug_abbrev"])), u8(8))
	if version == 5 {
		header = cat(u16(version), u8(1, 8), u32(len(s[".debug_abbrev"])))
	}
	var info, abbrevs []byte
	var count uint64
	var emit func(d *die)
	emit = func(d *die) {
		count++
		d.offset = 4 + len(info)
		info = append(info, uleb(count)...)
		abbrevs = append(abbrevs, cat(uleb(count), uleb(d.tag), u8(byte(min(len(d.children), 1))))...)
		for _, a := range d.attrs {
			if a.target != nil {
				a.value = u32(a.target.offset)
			}
			info, abbrevs = append(info, a.value...), append(abbrevs, cat(uleb(a.name), uleb(a.form))...)
		}
		abbrevs = append(abbrevs, 0, 0)
		for _, child := range d.children {
			emit(child)
		}
		if len(d.children) > 0 {
			info = append(info, 0)
		}
	}
	for range 2 { // the first pass finds the offsets
		info, abbrevs, count = slices.Clone(header), nil, 0
		emit(root)
	}
	offset := len(s[".debug_info"])
	s[".debug_info"] = append(s[".debug_info"], withLength(info)...)
	s[".debug_abbrev"] = append(s[".debug_abbrev"], append(abbrevs, 0)...)
	return offset
}

func (s sections) addArange(unit int, start, size uint64) {
	set := withLength(u16(2), u32(unit), u8(8, 0), u32(0), u64(start), u64(size), u64(0), u64(0))
	s[".debug_aranges"] = append(s[".debug_aranges"], set...)
}

type lineHeader struct {
	version                          uint16
	minLength, lineRange, opcodeBase byte
	lineBase                         int8
	dirs                             []string // with entry 0, in every version
	files                            []lineFile
}

type lineFile struct {
	name string
	dir  uint64
}

func plainHeader(file string) lineHeader {
	return lineHeader{4, 1, 14, 13, -5, []string{""}, []lineFile{{}, {name: file}}}
}

// addLines appends a line program and returns its offset. An opcode past the
// twelve of the standard has two operands.
func (s sections) addLines(h lineHeader, program []byte) int {
	start, fields := u16(h.version), u8(h.minLength)
	if h.version >= 4 {
		fields = append(fields, 1)
	}
	fields = cat(fields, u8(1, byte(h.lineBase), h.lineRange, h.opcodeBase), u8(0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 2, 2)[:h.opcodeBase-1])
	if h.version == 5 {
		start = append(start, 8, 0)
		fields = cat(fields, u8(1, 1, 0x08), uleb(uint64(len(h.dirs))))
		for _, dir := range h.dirs {
			fields = append(fields, str(dir)...)
		}
		fields = cat(fields, u8(3, 1, 0x08, 5, 0x1e, 2, 0x0f), uleb(uint64(len(h.files))))
		for _, f := range h.files {
			fields = append(fields, cat(str(f.name), make([]byte, 16), uleb(f.dir))...)
		}
	} else {
		for _, dir := range h.dirs[1:] {
			fields = append(fields, str(dir)...)
		}
		fields = append(fields, 0)
		for _, f := range h.files[1:] {
			fields = append(fields, cat(str(f.name), uleb(f.dir), u8(0, 0))...)
		}
		fields = append(fields, 0)
	}
	offset := len(s[".debug_line"])
	s[".debug_line"] = append(s[".debug_line"], withLength(start, withLength(fields), program)...)
	return offset
}

func setAddress(addr uint64) []byte { return cat(u8(0, 9, 2), u64(addr)) }

var endSequence = u8(0, 1, 1)

// oneRow is a sequence whose code is all on one line.
func oneRow(start, size uint64, line int64) []byte {
	return cat(setAddress(start), u8(3), sleb(line-1), u8(1, 2), uleb(size), endSequence)
}

// addSimpleUnit appends a unit with one function, NAME in NAME.c on line 7.
func (s sections) addSimpleUnit(called string, start, size uint64) int {
	lines := s.addLines(plainHeader(called+".c"), oneRow(start, size, 7))
	return s.addUnit(4, compileUnit(code(start, size, linesAt(lines)), function(code(start, size, name(called)))))
}

func newTable(s sections) *Table { return New(s, Options{CodeStart: 0x1000}) }

// chain spells the frames at addr as "inner file:line < outer file:line".
func chain(t *Table, addr uint64) (string, error) {
	var parts []string
	err := t.Lookup(addr, func(f Frame) {
		function := "?"
		if f.Function != nil {
			function = f.Function.Symbol
		}
		if f.File != "" || f.Line != 0 {
			function += fmt.Sprintf(" %s:%d", f.File, f.Line)
		}
		parts = append(parts, function)
	})
	return strings.Join(parts, " < "), err
}

func wantChains(t *testing.T, table *Table, want map[uint64]string) {
	t.Helper()
	for addr, want := range want {
		if got, err := chain(table, addr); got != want || err != nil {
			t.Errorf("%#x: got %q, %v; want %q", addr, got, err, want)
		}
	}
}

func wantDamage(t *testing.T, table *Table, addr uint64, want, cause string) {
	t.Helper()
	if got, err := chain(table, addr); got != want || err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%#x: got %q, %v; want %q and an error with %q", addr, got, err, want, cause)
	}
}
