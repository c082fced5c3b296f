package pclntab

import (
	"math"
	"sort"
)

// NextChange returns an address above addr up to which Resolve gives what it does
// for addr, but for the offset, or math.MaxUint64. The answer need not differ there.
// It also reports whether Resolve gives anything.
func (t *Table) NextChange(addr uint64) (next uint64, covered bool) {
	next = math.MaxUint64
	if i := sort.Search(t.count+1, func(i int) bool { return t.entry(i) > addr }); i <= t.count {
		next = t.entry(i)
	}
	r, ok := t.Lookup(addr)
	if !ok {
		return next, false
	}
	if _, ok := r.Depth(addr); !ok {
		return next, false
	}
	for _, table := range [...]uint32{r.field(fieldDepths), r.field(fieldFiles), r.field(fieldLines), r.pcData(pcDataInlineIndex)} {
		for runs := r.valueRuns(table); runs.next(); {
			if addr < runs.end {
				next = min(next, runs.end)
				break
			}
		}
	}
	return next, true
}
