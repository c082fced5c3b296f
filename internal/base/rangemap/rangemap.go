// Package rangemap is an immutable map from ranges of addresses to values.
//
// It is a persistent AVL tree: a change copies one path and shares the rest, so
// that every version stays valid and costs O(log n).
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

type node[V any] struct {
	Entry[V]
	left, right *node[V]
	height      int
}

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
			last, n = &n.Entry, n.right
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
	below, above := m.outside(e.Start, e.End)
	return Map[V]{join(below, e, above)}
}

// Without returns m with nothing in [start, end).
func (m Map[V]) Without(start, end uint64) Map[V] {
	if last := m.Below(end); start >= end || last == nil || last.End <= start {
		return m
	}
	below, above := m.outside(start, end)
	if above == nil {
		return Map[V]{below}
	}
	first := above
	for first.left != nil {
		first = first.left
	}
	return Map[V]{join(below, first.Entry, above.from(first.End))}
}

func (m Map[V]) outside(start, end uint64) (below, above *node[V]) {
	return m.root.before(start), m.root.from(end)
}

func (n *node[V]) walk(yield func(*Entry[V]) bool) bool {
	return n == nil || n.left.walk(yield) && yield(&n.Entry) && n.right.walk(yield)
}

// before returns the part of n below addr.
func (n *node[V]) before(addr uint64) *node[V] {
	switch {
	case n == nil:
		return nil
	case n.Start >= addr:
		return n.left.before(addr)
	}
	right := n.right.before(addr)
	if right == n.right && n.End <= addr {
		return n
	}
	return join(n.left, Entry[V]{n.Start, min(n.End, addr), n.Value}, right)
}

// from returns the part of n at and above addr.
func (n *node[V]) from(addr uint64) *node[V] {
	switch {
	case n == nil:
		return nil
	case n.End <= addr:
		return n.right.from(addr)
	}
	left := n.left.from(addr)
	if left == n.left && n.Start >= addr {
		return n
	}
	return join(left, Entry[V]{max(n.Start, addr), n.End, n.Value}, n.right)
}

func (n *node[V]) depth() int {
	if n == nil {
		return 0
	}
	return n.height
}

func newNode[V any](left *node[V], e Entry[V], right *node[V]) *node[V] {
	return &node[V]{e, left, right, 1 + max(left.depth(), right.depth())}
}

// join returns a balanced tree of left, e and right, whatever their heights.
func join[V any](left *node[V], e Entry[V], right *node[V]) *node[V] {
	switch {
	case left.depth() > right.depth()+1:
		return balance(left.left, left.Entry, join(left.right, e, right))
	case right.depth() > left.depth()+1:
		return balance(join(left, e, right.left), right.Entry, right.right)
	}
	return newNode(left, e, right)
}

// balance is newNode for heights that differ by at most two.
func balance[V any](l *node[V], e Entry[V], r *node[V]) *node[V] {
	switch {
	case l.depth() > r.depth()+1 && l.left.depth() >= l.right.depth():
		return newNode(l.left, l.Entry, newNode(l.right, e, r))
	case l.depth() > r.depth()+1:
		return newNode(newNode(l.left, l.Entry, l.right.left), l.right.Entry, newNode(l.right.right, e, r))
	case r.depth() > l.depth()+1 && r.right.depth() >= r.left.depth():
		return newNode(newNode(l, e, r.left), r.Entry, r.right)
	case r.depth() > l.depth()+1:
		return newNode(newNode(l, e, r.left.left), r.left.Entry, newNode(r.left.right, r.Entry, r.right))
	}
	return newNode(l, e, r)
}
