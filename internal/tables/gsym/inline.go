package gsym

import (
	"encoding/binary"
	"fmt"

	"example.com/unspool/internal/base/binread"
)

// An InlineInfo is a tree, stored flat. Each entry has a list of ranges, which count
// from the first address of its parent, a byte that says whether it has children,
// a name, and the file and line of its call. An entry with no ranges ends a list
// of children.

// A call is an entry of the tree.
type call struct {
	name uint32
	site position
}

var (
	errInline = damaged("a tree of inlined calls is cut short")
	errDepth  = fmt.Errorf("inlining exceeds the limit of %d levels", maxDepth)
)

// appendCalls appends the entries that hold addr, outermost first.
func appendCalls(calls []call, tree []byte, base, addr uint64) ([]call, error) {
	r := binread.New(tree)
	skipping := 0 // the depth inside an entry that does not hold addr
	for tree != nil {
		count := r.ULEB()
		if r.Failed() {
			return nil, errInline
		}
		if count == 0 {
			if skipping == 0 {
				break
			}
			skipping--
			continue
		}
		first, holds := readRanges(&r, count, base, addr)
		hasChildren := r.U8() != 0
		c := call{name: r.U32(), site: position{file: uint32(r.ULEB()), line: uint32(r.ULEB())}}
		switch {
		case r.Failed():
			return nil, errInline
		case len(calls) == maxDepth:
			return nil, errDepth
		case holds && skipping == 0:
			calls, base = append(calls, c), first
			if !hasChildren {
				return calls, nil
			}
		case len(calls) == 0: // the root has no siblings
			return calls, nil
		case hasChildren:
			skipping++
		}
	}
	return calls, nil
}

// readRanges returns where the first range starts, and whether any holds addr.
func readRanges(r *binread.Reader, count, base, addr uint64) (first uint64, holds bool) {
	for i := uint64(0); i < count && !r.Failed(); i++ {
		start, size := base+r.ULEB(), r.ULEB()
		if i == 0 {
			first = start
		}
		holds = holds || addr-start < size
	}
	return first, holds
}

// A node is an entry of a tree that is being built.
type node struct {
	call
	ranges   []span
	children []*node
}

// A span is the addresses [start, end).
type span struct{ start, end uint64 }

// cover adds a span that lies above all that n has.
func (n *node) cover(s span) {
	if last := len(n.ranges) - 1; last >= 0 && n.ranges[last].end == s.start {
		n.ranges[last].end = s.end
	} else {
		n.ranges = append(n.ranges, s)
	}
}

func appendTree(b []byte, n *node, base uint64) []byte {
	b = binary.AppendUvarint(b, uint64(len(n.ranges)))
	for _, s := range n.ranges {
		b = binary.AppendUvarint(b, s.start-base)
		b = binary.AppendUvarint(b, s.end-s.start)
	}
	b = append(b, byte(min(len(n.children), 1)))
	b = le.AppendUint32(b, n.name)
	b = binary.AppendUvarint(b, uint64(n.site.file))
	b = binary.AppendUvarint(b, uint64(n.site.line))
	if len(n.children) == 0 {
		return b
	}
	for _, child := range n.children {
		b = appendTree(b, child, n.ranges[0].start)
	}
	return append(b, 0)
}
