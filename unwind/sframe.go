package unwind

import "example.com/unspool/internal/tables/sframe"

// sframeRule fills r from .sframe. See tableMethods.
func sframeRule(q *ruleQuery, r *frameRule) (found bool, err error) {
	table, err := sframe.Of(q.file)
	if table == nil {
		return false, err
	}
	return table.Rule(&r.Rule, q.addr())
}
