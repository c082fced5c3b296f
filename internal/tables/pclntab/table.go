// Package pclntab reads the table that the Go linker puts in every program for
// the runtime's own tracebacks. It survives stripping, and gives each address
// its function, file, line, inlined calls and stack depth.
//
// The table is a header followed by five parts: function names, each
// compilation unit's file numbers, file names, value tables keyed by program
// counter, and the functions by address. Two addresses that it depends on, the
// start of the code and of the inline trees, stand in the runtime's module
// data, which has to be found apart.
//
// find.go finds the table in a file, and moduledata.go the module data. record.go
// reads one function and its value tables, and resolve.go turns those into source
// locations. Names in comments, such as _func and pcsp, are the runtime's own,
// from its symtab.go and runtime2.go.
//
// The layouts of Go 1.16 and later are read; go116.go has what differs before
// 1.18. Addresses are ELF addresses. A Table borrows its file's bytes, so use it
// only inside [objfile.Handle.Use].
package pclntab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"sort"
	"sync/atomic"

	"example.com/unspool/internal/elf/objfile"
)

// The header's first word tells the layout.
const (
	magic12  = 0xfffffffb // Go 1.2 to 1.15, not read
	magic116 = 0xfffffffa // Go 1.16 and 1.17
	magic118 = 0xfffffff0
	magic120 = 0xfffffff1 // adds start lines
)

// Offsets in the header, the runtime's pcHeader.
const (
	headerPad1      = 4
	headerPad2      = 5
	headerMinLC     = 6 // the size of the shortest instruction
	headerPtrSize   = 7
	headerNumFuncs  = 8
	headerTextStart = 24
	headerParts     = 32 // the offsets of the five parts, names first
	headerFuncs     = 64 // the last of those
	headerSize      = 72
)

const (
	entrySize = 8 // of the function index: code offset, record offset

	// maxName bounds the length of a function or file name.
	maxName = 64 << 10
)

var le = binary.LittleEndian

// A Table is one file's Go table. It is safe for concurrent use.
type Table struct {
	path    string // of the file, for errors
	magic   uint32
	quantum uint64 // the unit of program counter steps
	count   int    // of functions

	names, units, files, values, funcs []byte
	namesOffset, funcsOffset           uint64 // from the header

	text     uint64 // the address that code offsets count from
	funcData []byte // holds the inline trees; nil if the module data was not found

	// These are set only for magic116.
	file     *objfile.ELF // function data is found by address
	hasFlags bool         // it is from Go 1.17

	wrapper atomic.Uint32 // caches wrapperID
}

// parse reads the header at the start of data, which may run on past the table.
func parse(data []byte) (*Table, error) {
	if len(data) < headerSize {
		return nil, errors.New("header is cut short")
	}
	t := &Table{magic: le.Uint32(data), quantum: uint64(data[headerMinLC])}
	if t.magic != magic116 && t.magic != magic118 && t.magic != magic120 {
		return nil, fmt.Errorf("unknown format %#x", t.magic)
	}
	padded := data[headerPad1] == 0 && data[headerPad2] == 0
	knownSizes := data[headerPtrSize] == 8 && 1 <= t.quantum && t.quantum <= 4
	if !padded || !knownSizes {
		return nil, errors.New("header is damaged")
	}
	offsets := data[headerParts:]
	size, indexEntry := uint64(headerSize), uint64(entrySize)
	if t.magic == magic116 {
		offsets = data[headerParts116:]
		size, indexEntry = headerSize116, entrySize116
	} else {
		// This is zero from Go 1.26 on, and wherever a relocation sets it. The module
		// data then supplies it.
		t.text = le.Uint64(data[headerTextStart:])
	}
	t.namesOffset = le.Uint64(offsets)
	t.funcsOffset = le.Uint64(offsets[headerFuncs-headerParts:])

	// Each part ends where the next begins.
	parts := []*[]byte{&t.names, &t.units, &t.files, &t.values, &t.funcs}
	end := uint64(len(data))
	for i := len(parts) - 1; i >= 0; i-- {
		start := le.Uint64(offsets[8*i:])
		if start < size || start > end {
			return nil, fmt.Errorf("part %d is at impossible offset %#x", i, start)
		}
		*parts[i] = data[start:end]
		end = start
	}

	// The index has one entry more, for the end of the last function.
	count := le.Uint64(data[headerNumFuncs:])
	if count == 0 || count >= uint64(len(t.funcs))/indexEntry {
		return nil, fmt.Errorf("impossible function count %d", count)
	}
	t.count = int(count)
	return t, nil
}

// entry returns where function i starts, or for i == t.count where the code ends.
func (t *Table) entry(i int) uint64 {
	if t.magic == magic116 {
		return le.Uint64(t.funcs[i*entrySize116:])
	}
	return t.text + uint64(le.Uint32(t.funcs[i*entrySize:]))
}

// Lookup returns the function that holds addr, or whose padding does.
func (t *Table) Lookup(addr uint64) (Record, bool) {
	if addr < t.entry(0) || addr >= t.entry(t.count) {
		return Record{}, false
	}
	i := sort.Search(t.count-1, func(i int) bool { return t.entry(i+1) > addr })
	r, ok := t.record(i)
	if ok && t.magic == magic116 {
		r.inferFlags()
	}
	return r, ok && r.Start <= addr && addr < r.End
}

// A Func is a function's name and extent. End includes the padding after it.
type Func struct {
	Name       string
	Start, End uint64
}

// Functions yields by address the functions that the table describes.
func (t *Table) Functions() iter.Seq[Func] {
	return func(yield func(Func) bool) {
		for i := range t.count {
			r, ok := t.record(i)
			if ok && !yield(Func{Name: string(r.Name()), Start: r.Start, End: r.End}) {
				return
			}
		}
	}
}

// cString returns the string at offset in part, or nil if there is none.
func cString(part []byte, offset uint32) []byte {
	if uint64(offset) >= uint64(len(part)) {
		return nil
	}
	s := part[offset:]
	n := bytes.IndexByte(s[:min(len(s), maxName+1)], 0)
	if n < 0 {
		return nil
	}
	return s[:n]
}

// word32 returns element i of an array of 32-bit words.
func word32(array []byte, i uint64) (uint32, bool) {
	if i >= uint64(len(array))/4 {
		return 0, false
	}
	return le.Uint32(array[4*i:]), true
}
