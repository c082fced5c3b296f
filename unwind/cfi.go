package unwind

import (
	"errors"

	"example.com/unspool/internal/callframe"
	"example.com/unspool/internal/elfcfi"
)

func ehFrameRule(s *site, r *rule) (bool, error) {
	t, err := elfcfi.EHFrame(s.object)
	if t == nil {
		return false, err
	}
	return callFrameRule(t, s, r)
}

func debugFrameRule(s *site, r *rule) (bool, error) {
	t, err := elfcfi.DebugFrame(s.object)
	if t == nil {
		return false, err
	}
	return callFrameRule(t, s, r)
}

func callFrameRule(t *callframe.Table, s *site, r *rule) (bool, error) {
	if err := t.Row(s.row, s.addr()); errors.Is(err, callframe.ErrNotCovered) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	s.row.Compile(&r.Rule, s.arch)
	return true, nil
}
