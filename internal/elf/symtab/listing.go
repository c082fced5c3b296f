package symtab

import (
	"iter"
	"slices"
)

// Edges returns, in order, each address at which the answer of Lookup may change.
func (t *Table) Edges() []uint64 {
	var edges []uint64
	for s := range t.All() {
		edges = append(edges, s.Start, s.End)
	}
	for _, plt := range t.plts {
		edges = append(edges, plt.start, plt.end)
	}
	slices.Sort(edges)
	return slices.Compact(edges)
}

// Addresses yields each name that Find knows, with the start of what it finds, in an
// order that differs from run to run. Where a name comes twice, the first holds.
func (t *Table) Addresses() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for _, stub := range slices.Backward(t.stubs()) { // as in findStub
			if !yield(stub.Name, stub.Start) {
				return
			}
		}
		keys, _ := lazyNameIndex.Get(t.module) // fails only where Of did
		hasRival := func(i int) bool {
			return (i > 0 && keys[i-1].hash() == keys[i].hash()) || (i+1 < len(keys) && keys[i+1].hash() == keys[i].hash())
		}
		// Find looks at every symbol of a name, and a name such as __func__.0 has thousands.
		contested := map[string]bool{}
		for i, key := range keys {
			r := t.tables.at(key.symbol())
			for _, name := range slices.Compact([]string{r.name(), r.rawName(maxNameBytes)}) {
				best := r
				if hasRival(i) {
					if contested[name] {
						continue
					}
					contested[name] = true
					if rival, ok := t.mostVisible(name); ok {
						best = rival
					}
				}
				if !yield(name, best.value()) {
					return
				}
			}
		}
	}
}
