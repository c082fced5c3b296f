package rangemap

// Diff returns the entries that only before has, and those that only after has, each in
// address order. It passes over the subtrees that they share, so if one was made
// from the other, its cost depends on the changes and hardly on their size.
func Diff[V any](before, after Map[V]) (removed, added []Entry[V]) {
	var a, b cursor[V]
	a.pushTree(before.root)
	b.pushTree(after.root)
	for len(a) > 0 || len(b) > 0 {
		x, y := a.top(), b.top()
		switch {
		case x == y:
			a.pop()
			b.pop()
		case x.height() > 0 && x.height() >= y.height():
			a.open()
		case y.height() > 0:
			b.open()
		case x.node == nil:
			added = append(added, b.pop().Entry)
		case y.node == nil:
			removed = append(removed, a.pop().Entry)
		case x.node.Entry == y.node.Entry:
			a.pop()
			b.pop()
		case x.node.Start <= y.node.Start:
			removed = append(removed, a.pop().Entry)
		default:
			added = append(added, b.pop().Entry)
		}
	}
	return removed, added
}

// A cursor is a stack of the parts of a tree that are yet to be visited, the lowest on top.
type cursor[V any] []part[V]

// A part is a whole subtree, or only the entry at its root.
type part[V any] struct {
	node  *node[V]
	whole bool
}

// height is zero for an entry, and for the part of an empty cursor.
func (p part[V]) height() int {
	if !p.whole {
		return 0
	}
	return p.node.height
}

func (c *cursor[V]) pushTree(n *node[V]) {
	if n != nil {
		*c = append(*c, part[V]{node: n, whole: true})
	}
}

func (c *cursor[V]) top() part[V] {
	if len(*c) == 0 {
		return part[V]{}
	}
	return (*c)[len(*c)-1]
}

func (c *cursor[V]) pop() *node[V] {
	n := c.top().node
	*c = (*c)[:len(*c)-1]
	return n
}

// open replaces the subtree on top with its three parts.
func (c *cursor[V]) open() {
	n := c.pop()
	c.pushTree(n.right)
	*c = append(*c, part[V]{node: n})
	c.pushTree(n.left)
}
