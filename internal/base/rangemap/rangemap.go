// Package rangemap is an immutable map from ranges of addresses to values.
//
// It models an address space: a new range replaces whatever it overlaps, as mmap
// does. Each sample keeps the version of its time, so a change must not copy the
// whole map, as it would with a sorted slice. The map is a persistent AVL tree: a
// change copies one path and shares the rest, so that every version stays valid
// and costs O(log n).
package rangemap

import "iter"

// An Entry is a value over [Start, End).
type Entry[V any] struct {
	Start, End uint64
	// Value is shared by the pieces into which later changes cut the entry.
	Value *V
}

// A Map holds entries that do not overlap. The zero Map is empty.
type Map[V any] struct{ root *node[V] }

// Find returns the entry that holds addr, or nil.
func (m Map[V]) Find(addr uint64) *Entry[V] {
	for n := m.root; n != nil; {
		switch {
		case addr < n.Start:
			n = n.left
		case addr >= n.End:
			n = n.right
		default:
			return &n.Entry
		}
	}
	return nil
}

// Below returns the last entry that starts below addr, or nil.
func (m Map[V]) Below(addr uint64) (last *Entry[V]) {
	for n := m.root; n != nil; {
		if n.Start < addr {
			last = &n.Entry
			n = n.right
		} else {
			n = n.left
		}
	}
	return last
}

// All yields the entries in address order.
func (m Map[V]) All() iter.Seq[*Entry[V]] {
	return func(yield func(*Entry[V]) bool) { m.root.walk(yield) }
}

// With returns m with e laid over it. An empty e changes nothing.
func (m Map[V]) With(e Entry[V]) Map[V] {
	if e.Start >= e.End {
		return m
	}
	return Map[V]{join(m.root.before(e.Start), e, m.root.from(e.End))}
}

// Without returns m with nothing in [start, end).
func (m Map[V]) Without(start, end uint64) Map[V] {
	if !m.overlaps(start, end) {
		return m
	}
	below := m.root.before(start)
	above := m.root.from(end)
	if above == nil {
		return Map[V]{below}
	}
	// join needs an entry between its trees, so the lowest above is taken out.
	lowest := above
	for lowest.left != nil {
		lowest = lowest.left
	}
	return Map[V]{join(below, lowest.Entry, above.from(lowest.End))}
}

// overlaps reports whether any entry has an address in [start, end).
func (m Map[V]) overlaps(start, end uint64) bool {
	last := m.Below(end)
	return start < end && last != nil && last.End > start
}
