package symtab

import (
	"debug/elf"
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

// Names yields the names that Find may know, some of them more than once.
func (t *Table) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, r := range t.tables.all {
			if r.kind() != elf.STT_OBJECT && !t.namesCode(r) {
				continue
			}
			name, raw := r.name(), r.rawName(maxNameBytes)
			if !yield(name) || (raw != name && !yield(raw)) {
				return
			}
		}
	}
}

// Stubs yields the PLT stubs, each before any other of its name that Find would not
// give. Asking Find for each in turn would take quadratic time.
func (t *Table) Stubs() iter.Seq2[int, Symbol] { return slices.Backward(t.stubs()) }
