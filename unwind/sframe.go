package unwind

import "example.com/unspool/internal/tables/sframe"

// sframeRule fills r from .sframe. See tableMethods.
func sframeRule(q *ruleQuery, r *frameRule) (found bool, err error) {
	table, err := sframe.Of(q.file)
	if table == nil {
		return false, err
	}
	found, err = table.Rule(&r.Rule, q.addr())
	if !found {
		*r = frameRule{} // Rule may have filled a part of it.
	}
	return found, err
}
