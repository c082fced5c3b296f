// Package cfi interprets DWARF call frame information. It opens no files.
//
// Give [New] the bytes of .eh_frame or .debug_frame. The [Table] then gives the
// [Row] of rules for an address, or steps a set of registers to the caller's.
// Entries are decoded as they are needed.
package cfi

import (
	"errors"
	"fmt"
	"iter"
	"sync"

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
		Arch: s.Arch, Debug: s.Format == DebugFrame,
		Data: s.Data, Addr: s.Addr, Index: s.Index, IndexAddr: s.IndexAddr,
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

// scratch is what one Step works in.
type scratch struct {
	row    dwarfcfi.Row
	rule   rule.Rule
	memory rule.Memory
	step   rule.Step
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// Step turns regs into the caller's registers; see module.Stepper. It declines,
// with no error, an address that is not covered. Registers that the rules do not
// recover become unknown. A signed return address loses the bits above the 48th.
func (t *Table) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	arch := t.table().Arch()
	if regs.Arch() != arch {
		return machine.Declined, fmt.Errorf("cfi: the registers are for %v, but the table is for %v", regs.Arch(), arch)
	}
	s := scratchPool.Get().(*scratch)
	defer func() {
		s.memory = rule.Memory{}
		scratchPool.Put(s)
	}()
	if err := t.table().Row(&s.row, addr); errors.Is(err, ErrNotCovered) {
		return machine.Declined, nil
	} else if err != nil {
		return machine.Declined, publicError(err)
	}
	if s.row.Compile(&s.rule, arch); s.rule.Outermost {
		return machine.Outermost, nil
	}
	s.memory.Rest = mem
	if err := s.rule.Apply(&s.step, regs, &s.memory, addr == regs.PC()).Err(arch); err != nil {
		return machine.Declined, fmt.Errorf("cfi: %w", err)
	}
	*regs = s.step.Regs
	rule.DropScratch(regs, s.step.Scratch)
	if s.row.Signed {
		regs.SetPC(regs.PC() &^ rule.DefaultPACMask)
	}
	if s.rule.Interrupted {
		return machine.Interrupted, nil
	}
	return machine.Called, nil
}
