package rangemap

// A node is the root of a tree, and never changes. The nil node is the empty tree.
type node[V any] struct {
	Entry[V]
	left, right *node[V]
	height      int
}

// walk yields the entries in order, and reports whether yield wants more.
func (n *node[V]) walk(yield func(*Entry[V]) bool) bool {
	if n == nil {
		return true
	}
	return n.left.walk(yield) && yield(&n.Entry) && n.right.walk(yield)
}

// before returns the part of n below addr, cutting an entry that spans it. A tree
// that loses nothing is shared and not copied.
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

// from returns the part of n at and above addr. It is the mirror image of before.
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

// treeHeight is n.height, or 0 for the empty tree.
func (n *node[V]) treeHeight() int {
	if n == nil {
		return 0
	}
	return n.height
}

// outweighs reports whether n is too high to be other's sibling in an AVL tree.
func (n *node[V]) outweighs(other *node[V]) bool { return n.treeHeight() > other.treeHeight()+1 }

func newNode[V any](left *node[V], e Entry[V], right *node[V]) *node[V] {
	return &node[V]{Entry: e, left: left, right: right, height: 1 + max(left.treeHeight(), right.treeHeight())}
}

// join returns a balanced tree of left, e and right, whatever their heights. It
// goes down the higher tree until it meets a subtree as high as the other.
func join[V any](left *node[V], e Entry[V], right *node[V]) *node[V] {
	switch {
	case left.outweighs(right):
		return balance(left.left, left.Entry, join(left.right, e, right))
	case right.outweighs(left):
		return balance(join(left, e, right.left), right.Entry, right.right)
	}
	return newNode(left, e, right)
}

// balance is newNode for heights that differ by at most two. The root of the
// higher side becomes the new root, which is a single rotation. If that side is
// highest on its inside, the root of the inner subtree does, which is a double one.
func balance[V any](left *node[V], e Entry[V], right *node[V]) *node[V] {
	switch {
	case left.outweighs(right):
		outer, inner := left.left, left.right
		if outer.treeHeight() >= inner.treeHeight() {
			return newNode(outer, left.Entry, newNode(inner, e, right))
		}
		return newNode(newNode(outer, left.Entry, inner.left), inner.Entry, newNode(inner.right, e, right))
	case right.outweighs(left):
		outer, inner := right.right, right.left
		if outer.treeHeight() >= inner.treeHeight() {
			return newNode(newNode(left, e, inner), right.Entry, outer)
		}
		return newNode(newNode(left, e, inner.left), inner.Entry, newNode(inner.right, right.Entry, outer))
	}
	return newNode(left, e, right)
}
