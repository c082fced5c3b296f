package unwind

import (
	"errors"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/tables/dwarfcfi"
)

func ehFrameRule(s *site, r *frameRule) (bool, error) {
	t, err := elfcfi.EHFrame(s.object)
	if t == nil {
		return false, err
	}
	return callFrameRule(t, s, r)
}

func debugFrameRule(s *site, r *frameRule) (bool, error) {
	t, err := elfcfi.DebugFrame(s.object)
	if t == nil {
		return false, err
	}
	return callFrameRule(t, s, r)
}

func callFrameRule(t *dwarfcfi.Table, s *site, r *frameRule) (bool, error) {
	if err := t.Row(s.row, s.addr()); errors.Is(err, dwarfcfi.ErrNotCovered) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	s.row.Compile(&r.Rule, s.arch)
	return true, nil
}
