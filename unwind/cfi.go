package unwind

import (
	"errors"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/tables/dwarfcfi"
)

// ehFrameRule fills r from .eh_frame. See tableMethods.
func ehFrameRule(q *ruleQuery, r *frameRule) (found bool, err error) {
	table, err := elfcfi.EHFrame(q.file)
	if table == nil {
		return false, err
	}
	q.inEHFrame, err = cfiRule(table, q, r)
	return q.inEHFrame, err
}

// debugFrameRule fills r from .debug_frame. See tableMethods.
func debugFrameRule(q *ruleQuery, r *frameRule) (found bool, err error) {
	table, err := elfcfi.DebugFrame(q.file)
	if table == nil {
		return false, err
	}
	return cfiRule(table, q, r)
}

// cfiRule fills r from either table. It leaves the row in q.row, as the checks
// that follow need the bounds of the row and of its function.
func cfiRule(table *dwarfcfi.Table, q *ruleQuery, r *frameRule) (found bool, err error) {
	err = table.Row(q.row, q.addr())
	if errors.Is(err, dwarfcfi.ErrNotCovered) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	q.row.Compile(&r.Rule, q.arch)
	return true, nil
}
