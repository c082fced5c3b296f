package dwarf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"unsafe"
)

// maxInlineDepth bounds the frames at one address.
const maxInlineDepth = 1024

// A body gathers all that a lookup in one piece of a function needs. Lookups
// wait on memory more than they compute, so it saves them following pointers.
type body struct {
	function *Function // nil if it has no name
	start    uint64    // of its symbol
	rows     rowRange  // empty if no one sequence covers the piece
	calls    *callTree // nil if nothing is inlined
	err      error
}

// A callTree lists the calls that are inlined into a function.
type callTree struct {
	calls []call
	index index // of the innermost call
	err   error
}

type call struct {
	callee atomic.Pointer[foundFunction]
	origin uint32 // offset of an entry that leads to the callee's name
	parent int32  // none if the function itself makes the call
	site   row
}

func (c *unitCode) readBody(p *piece) *body {
	u := c.entries
	t := u.file.table
	found := t.findFunction(place{u, p.offset})
	b := &body{function: found.named(), start: p.start, calls: u.callsOf(p.offset), err: found.err}
	if b.calls != nil {
		b.err = cmp.Or(b.err, b.calls.err)
	}
	if b.function != nil && t.opts.Rename != nil {
		b.function, b.start = t.opts.Rename(b.function, p.start)
	}
	if p.size < math.MaxUint32 {
		b.rows = c.lines.rowsOfFunction(p.start, p.start+uint64(p.size), found.Line)
	}
	t.keep(int(unsafe.Sizeof(*b)))
	return b
}

// callsOf returns the calls inlined into the function at offset.
func (u *unit) callsOf(offset uint32) *callTree {
	if tree, ok := u.trees[offset]; ok {
		return tree
	}
	t := u.file.table
	s := &t.scratch
	s.calls, s.spans = s.calls[:0], s.spans[:0]
	var e entry
	w := u.enter(offset, &e)
	w.leap = true
	w.collectCalls(s)
	var tree *callTree
	if err := cmp.Or(w.err, t.spend(w.pos-int(offset))); err != nil {
		tree = &callTree{err: err}
	} else if len(s.calls) > 0 {
		tree = &callTree{calls: slices.Clone(s.calls), index: t.newIndex(s.spans, latest)}
		t.keep(int(unsafe.Sizeof(*tree)) + sizeOf(tree.calls))
	}
	if e.has(atRanges) { // its other pieces share the tree
		if u.trees == nil {
			u.trees = map[uint32]*callTree{}
		}
		u.trees[offset] = tree
		t.keep(mapEntrySize)
	}
	return tree
}

func (w *walker) collectCalls(s *scratch) {
	// An ancestor is an inlined call, or a nested function, whose calls are its own.
	type ancestor struct {
		depth  int
		call   int32
		nested bool
	}
	ancestors := append(make([]ancestor, 0, 32), ancestor{depth: -1, call: none})
	var e entry
	for w.next(kindCall | kindSubprogram) {
		for ancestors[len(ancestors)-1].depth >= w.closed {
			ancestors = ancestors[:len(ancestors)-1]
		}
		parent := ancestors[len(ancestors)-1]
		if parent.nested || w.abbrev.kind&kindSubprogram != 0 {
			w.skip()
			w.leapOver()
			ancestors = append(ancestors, ancestor{depth: w.depth, nested: true})
			continue
		}
		if len(ancestors) > maxInlineDepth {
			w.err = fmt.Errorf("inlining exceeds the limit of %d levels", maxInlineDepth)
		}
		if w.err != nil || !w.read(&e) {
			return
		}
		id := int32(len(s.calls))
		s.calls = append(s.calls, call{origin: w.originOf(&e), parent: parent.call, site: callSite(&e)})
		ancestors = append(ancestors, ancestor{depth: w.depth, call: id})
		s.spans, w.err = w.unit.appendSpans(s.spans, &e, id)
	}
}

// originOf returns the entry that all calls to one function share, if there is
// one in this unit, and else the current entry e.
func (w *walker) originOf(e *entry) uint32 {
	const own = 1<<atName | 1<<atLinkageName | 1<<atDeclLine
	v := e.values[atAbstractOrigin]
	if e.has(atAbstractOrigin) && e.present&own == 0 && v.class == classUnitRef && w.unit.holds(v.n) {
		return uint32(v.n)
	}
	return w.offset
}

func callSite(e *entry) row {
	site := row{
		file: noFile, line: uint32(e.number(atCallLine)), column: uint32(e.number(atCallColumn)),
		discriminator: uint32(e.number(atGNUDiscriminator)),
	}
	if e.has(atCallFile) {
		site.file = uint32(e.number(atCallFile))
	}
	return site
}
