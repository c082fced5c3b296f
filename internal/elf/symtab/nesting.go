package symtab

import "math"

// A resumption is where a nested symbol ends and an outer one takes over again.
// With these, a lookup needs two binary searches however deep the nesting is.
//
//	outer  |-----------------------|
//	inner        |------|
//	                    ^ at
type resumption struct {
	at    uint64
	entry int // the outer symbol, as an index into Table.entries
}

// resolveNesting drops the sizeless symbols inside sized ones, which are only
// labels, and records where each outer symbol resumes.
func (t *Table) resolveNesting() {
	kept := t.entries[:0]
	var open []int // the entries of kept that have begun, innermost last
	innermostEnd := func() uint64 { return kept[open[len(open)-1]].end() }
	closeUpTo := func(addr uint64) {
		for len(open) > 0 && innermostEnd() <= addr {
			// Aliases end together, and a symbol that only overlaps the innermost
			// one has ended before it. Neither resumes.
			at := innermostEnd()
			for len(open) > 0 && innermostEnd() <= at {
				open = open[:len(open)-1]
			}
			if len(open) > 0 {
				t.resumptions = append(t.resumptions, resumption{at: at, entry: open[len(open)-1]})
			}
		}
	}
	for _, e := range t.entries {
		closeUpTo(e.start)
		isInnerLabel := !e.isSized() && len(open) > 0
		if isInnerLabel {
			continue
		}
		if e.isSized() {
			open = append(open, len(kept))
		}
		kept = append(kept, e)
	}
	closeUpTo(math.MaxUint64)
	t.entries = kept
}
