// Package cfi interprets DWARF call frame information. It opens no files.
//
// Call frame information is a table that says, for each instruction, where the
// caller's registers are. Most are found from the canonical frame address (CFA),
// which is the caller's stack pointer at the call. Each function's part of the
// table is described by a frame description entry (FDE).
//
// Give [New] the bytes of .eh_frame or .debug_frame. The [Table] then gives the
// [Row] of rules for an address, or steps a set of registers to the caller's.
// Entries are decoded as they are needed.
package cfi

import (
	"errors"
	"fmt"
	"iter"

	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// ErrNotCovered reports that no entry covers an address.
var ErrNotCovered = dwarfcfi.ErrNotCovered

// A FormatError locates malformed data within its section.
type FormatError struct {
	Offset uint64
	Reason string
}

// Error implements error.
func (e *FormatError) Error() string { return "cfi: " + (*dwarfcfi.FormatError)(e).Error() }

// publicError turns the internal package's FormatError into this package's.
func publicError(err error) error {
	if e, ok := errors.AsType[*dwarfcfi.FormatError](err); ok {
		return &FormatError{e.Offset, e.Reason}
	}
	return err
}

// Format is an encoding of frame tables.
type Format uint8

// The formats.
const (
	EHFrame    Format = iota // .eh_frame
	DebugFrame               // .debug_frame
)

// Section is the input to New. The bytes are borrowed and must not change.
// Addresses given to the Table are in the same space as Addr.
type Section struct {
	Arch      machine.Arch
	Format    Format
	Data      []byte
	Addr      uint64 // of Data; .debug_frame has none
	Index     []byte // .eh_frame_hdr; if absent or misleading, one is built on first use
	IndexAddr uint64
}

// A Table is safe for concurrent use. It is a module.Stepper.
type Table dwarfcfi.Table

// New returns the Table of s. Malformed entries are reported when they are reached.
func New(s Section) (*Table, error) {
	if rule.ABIOf(s.Arch) == nil {
		return nil, fmt.Errorf("cfi: unsupported architecture %v", s.Arch)
	}
	if s.Format != EHFrame && s.Format != DebugFrame {
		return nil, fmt.Errorf("cfi: unknown format %d", s.Format)
	}
	return (*Table)(dwarfcfi.New(dwarfcfi.Section{
		Arch:      s.Arch,
		Debug:     s.Format == DebugFrame,
		Data:      s.Data,
		Addr:      s.Addr,
		Index:     s.Index,
		IndexAddr: s.IndexAddr,
	})), nil
}

func (t *Table) table() *dwarfcfi.Table { return (*dwarfcfi.Table)(t) }

// Row fills row with the rules in force at addr, reusing its storage.
func (t *Table) Row(row *Row, addr uint64) error {
	if err := t.table().Row(&row.row, addr); err != nil {
		return publicError(err)
	}
	row.publish()
	return nil
}

// Rows yields every row in address order, reusing one Row. An error stands for
// entries that are malformed, and the sequence goes on with the others.
func (t *Table) Rows() iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		var row Row
		for r, err := range t.table().Rows() {
			if err != nil {
				if !yield(nil, publicError(err)) {
					return
				}
				continue
			}
			row.row = *r
			row.publish()
			if !yield(&row, nil) {
				return
			}
		}
	}
}
