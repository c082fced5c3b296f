// Package dwarfcfi interprets DWARF call frame information, which stands in
// .eh_frame or .debug_frame. Package cfi is its public face.
//
// The information is a table with a [Row] for each range of instructions. A row
// says how to compute the canonical frame address (CFA), which is the caller's
// stack pointer at the call, and has a column for each register that says where
// the caller's value is. The table is not stored, but described: each function
// has a frame description entry (FDE) whose instructions build its rows one from
// another, starting from the row that a common information entry (CIE) gives.
//
// So a lookup finds the FDE (index.go), parses it and its CIE (entry.go, cie.go),
// and runs the instructions up to the address (program.go, with the register
// rules in columns.go). [Row.Compile] then makes the unwinder's rule of the row.
//
// The formats are those of DWARF 5, section 6.4, and of the Linux Standard
// Base, "Exception Frames". Where they are silent, libgcc is followed.
package dwarfcfi

import (
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"

	"example.com/unspool/machine"
)

// ErrNotCovered reports that no entry covers an address.
var ErrNotCovered = errors.New("cfi: address not covered")

// A FormatError locates malformed data within its section.
type FormatError struct {
	Offset uint64
	Reason string
}

func (e *FormatError) Error() string {
	return fmt.Sprintf("call frame information at offset %#x: %s", e.Offset, e.Reason)
}

func malformed(offset int, reason string) error { return &FormatError{uint64(offset), reason} }

// Section is the input to New. The bytes are borrowed.
type Section struct {
	Arch      machine.Arch
	Debug     bool // the format is .debug_frame
	Data      []byte
	Addr      uint64
	Index     []byte // .eh_frame_hdr
	IndexAddr uint64
	// TextAddr is the base of DW_EH_PE_textrel. It is 0 for a linked file.
	TextAddr uint64
	// Floor is the lowest address of code. Entries below it are what the linker
	// left of discarded functions.
	Floor uint64
	// Charge, if set, is told of the memory that the Table takes as it grows.
	Charge func(bytes int64)
}

// A Table is safe for concurrent use.
type Table struct {
	section Section
	search  []byte // the table in .eh_frame_hdr, if it is usable

	searches atomic.Int32 // how many have been made without buckets
	buckets  atomic.Pointer[buckets]

	index    atomic.Pointer[index] // built only if search does not serve
	indexing sync.Mutex            // held while index is built

	lastCIE atomic.Pointer[cie] // most FDEs share one CIE, so this spares the lock
	mu      sync.RWMutex        // guards cies
	cies    map[int]*cie        // by offset
}

// New returns a Table. It decodes nothing but the header of the index.
func New(s Section) *Table {
	t := &Table{section: s}
	if !s.Debug {
		_, t.search = parseHeader(s.Index, s.IndexAddr)
	}
	return t
}

// Arch returns the architecture that t was made for.
func (t *Table) Arch() machine.Arch { return t.section.Arch }

func (t *Table) charge(bytes int) {
	if t.section.Charge != nil {
		t.section.Charge(int64(bytes))
	}
}

// Row fills row with the rules in force at addr, reusing its storage.
func (t *Table) Row(row *Row, addr uint64) error {
	var f fde
	if err := t.find(&f, addr); err != nil {
		return err
	}
	var p program
	p.start(t, row, &f)
	return p.runTo(addr)
}

// Function returns the range of the entry that covers addr.
func (t *Table) Function(addr uint64) (start, end uint64, err error) {
	var f fde
	if err := t.find(&f, addr); err != nil {
		return 0, 0, err
	}
	return f.start, f.end, nil
}

// Functions yields the ranges of all entries, in address order.
func (t *Table) Functions() iter.Seq2[uint64, uint64] {
	return func(yield func(start, end uint64) bool) {
		for _, e := range t.ownIndex().entries {
			if !yield(e.start, e.end) {
				return
			}
		}
	}
}

// Rows yields every row in address order, reusing one Row. An error stands for
// the rest of one entry, and the last may be about the section as a whole.
func (t *Table) Rows() iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		var row Row
		index := t.ownIndex()
		for _, e := range index.entries {
			if !t.entryRows(&row, e.offset, yield) {
				return
			}
		}
		if index.damage != nil {
			yield(nil, index.damage)
		}
	}
}

// entryRows yields the rows of the FDE at offset, and reports whether to go on.
func (t *Table) entryRows(row *Row, offset int, yield func(*Row, error) bool) bool {
	var f fde
	if err := t.readFDE(&f, offset); err != nil {
		return yield(nil, err)
	}
	var p program
	p.start(t, row, &f)
	for addr := f.start; addr < f.end; addr = row.End {
		if err := p.runTo(addr); err != nil {
			return yield(nil, err)
		}
		if !yield(row, nil) {
			return false
		}
	}
	return true
}
