package dwarfcfi

import (
	"fmt"
	"slices"

	"example.com/unspool/machine"
)

// Limits on a CFA program. Real rows have up to 70 columns, saved two deep.
const (
	maxColumns   = 256
	maxSavedRows = 1024
)

// restore gives reg the rule that the CIE's initial instructions gave it.
func (p *program) restore(reg machine.Reg) { p.set(reg, p.cie.initial.Cell(reg)) }

// set gives reg a rule, and keeps its old one if restoreState may need it.
func (p *program) set(reg machine.Reg, c Cell) {
	if row := p.row; len(row.saved) > 0 {
		row.undo = append(row.undo, Column{reg, row.Cell(reg)})
	}
	p.store(reg, c)
}

// store is set without the undo log. A register with no rule has no column.
func (p *program) store(reg machine.Reg, c Cell) {
	s := &p.row.state
	i, found := s.search(reg)
	switch {
	case found && c.Kind == Unspecified:
		s.columns = slices.Delete(s.columns, i, i+1)
	case found:
		s.columns[i].Cell = c
	case c.Kind == Unspecified:
		// It has no column, and needs none.
	case len(s.columns) == maxColumns:
		p.refuse(fmt.Sprintf("a row has rules for more than the limit of %d registers", maxColumns))
	default:
		s.columns = append(s.columns, Column{reg, c})
		s.seen |= 1 << (reg % 64)
	}
}

// rememberState runs DW_CFA_remember_state, which compilers put before an
// epilogue in the middle of a function.
func (p *program) rememberState() {
	row := p.row
	if len(row.saved) == maxSavedRows {
		p.refuse(fmt.Sprintf("more than the limit of %d rows are remembered", maxSavedRows))
		return
	}
	row.saved = append(row.saved, savedState{cfa: row.CFA, signed: row.Signed, cfaOffset: row.cfaOffset, undoFrom: len(row.undo)})
}

// restoreState runs DW_CFA_restore_state. It brings back the CFA as well as the
// registers' rules, but not the location.
func (p *program) restoreState() {
	p.row.Resumed = true
	row := p.row
	if len(row.saved) == 0 {
		p.refuse("DW_CFA_restore_state has no remembered row")
		return
	}
	s := row.saved[len(row.saved)-1]
	row.CFA = s.cfa
	row.Signed = s.signed
	row.cfaOffset = s.cfaOffset
	for _, old := range slices.Backward(row.undo[s.undoFrom:]) {
		p.store(old.Reg, old.Cell)
	}
	row.saved = row.saved[:len(row.saved)-1]
	row.undo = row.undo[:s.undoFrom]
}
