package unwind

import "example.com/unspool/internal/tables/sframe"

// sframeRule fills r from .sframe. See tableMethods.
func sframeRule(s *site, r *frameRule) (bool, error) {
	t, err := sframe.Of(s.object)
	if t == nil {
		return false, err
	}
	return t.Rule(&r.Rule, s.addr())
}
