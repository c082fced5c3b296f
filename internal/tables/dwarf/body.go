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

// A body gathers all that a lookup in one range of a function needs. Lookups
// wait on memory more than they compute, so it saves them following pointers.
type body struct {
	low      uint64 // with size, the range as its funcRange gives it
	size     uint32
	code     *unitCode
	function *Function // nil if it has no name
	start    uint64    // of its symbol
	rows     rowRange  // empty if no one sequence covers the range
	calls    *callTree // nil if nothing is inlined
	err      error
}

// A callTree lists the calls that are inlined into a function.
type callTree struct {
	calls []call
	index index // gives the position in calls of the innermost call
	err   error
}

// A call is one DW_TAG_inlined_subroutine (3.3.8.2).
type call struct {
	callee atomic.Pointer[foundFunction]
	origin uint32 // offset of an entry that leads to the callee's name
	parent int32  // the call that this one is in, or noID if the function itself makes it
	site   row    // where the call stands in the source
}

func (c *unitCode) readBody(r *funcRange) *body {
	u := c.entries
	t := u.file.table
	found := t.findFunction(entryRef{u, r.offset})
	b := &body{low: r.start, size: r.size, code: c, function: found.named(), start: r.start, calls: c.callsOf(r.offset), err: found.err}
	if b.calls != nil {
		b.err = cmp.Or(b.err, b.calls.err)
	}
	if b.function != nil && t.opts.Rename != nil {
		b.function, b.start = t.opts.Rename(b.function, r.start)
	}
	if r.size < math.MaxUint32 {
		b.rows = c.lines.rowsOfFunction(r.start, r.start+uint64(r.size), found.Line)
	}
	t.charge(int(unsafe.Sizeof(*b)))
	return b
}

// callsOf returns the calls inlined into the function at offset.
func (c *unitCode) callsOf(offset uint32) *callTree {
	if tree, ok := c.trees[offset]; ok {
		return tree
	}
	u := c.entries
	t := u.file.table
	s := newScratch()
	defer s.release()
	s.calls, s.spans = s.calls[:0], s.spans[:0]
	var e entry
	w := u.enter(offset, &e)
	w.useSiblings = true
	w.collectCalls(s)
	var tree *callTree
	if err := cmp.Or(w.err, t.countWork(w.pos-int(offset))); err != nil {
		tree = &callTree{err: err}
	} else if len(s.calls) > 0 {
		tree = &callTree{calls: slices.Clone(s.calls), index: t.newIndex(s.spans, innermost)}
		t.charge(int(unsafe.Sizeof(*tree)) + sizeOf(tree.calls))
	}
	if e.has(atRanges) {
		// The function's other ranges will ask for the same tree.
		if c.trees == nil {
			c.trees = map[uint32]*callTree{}
		}
		c.trees[offset] = tree
		t.charge(mapEntrySize)
	}
	return tree
}

// collectCalls appends the calls among w's entries to s.calls, and their code to
// s.spans.
func (w *entryWalker) collectCalls(s *scratch) {
	// An ancestor is an inlined call or a nested function. The calls inside a nested
	// function belong to it, and are left out here.
	type ancestor struct {
		depth  int
		call   int32
		nested bool
	}
	ancestors := append(make([]ancestor, 0, 32), ancestor{depth: -1, call: noID})
	var e entry
	for w.next(kindCall | kindSubprogram) {
		for ancestors[len(ancestors)-1].depth >= w.minDepth {
			ancestors = ancestors[:len(ancestors)-1]
		}
		parent := ancestors[len(ancestors)-1]
		if parent.nested || w.abbrev.kind&kindSubprogram != 0 {
			w.skip()
			w.skipToSibling()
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

// originOf returns the entry from which to read the callee of the call e. That
// is the abstract origin where possible, since all calls to one function share
// it and its name is then read once. Otherwise it is e itself.
func (w *entryWalker) originOf(e *entry) uint32 {
	const naming = 1<<atName | 1<<atLinkageName | 1<<atDeclLine
	namesItself := e.present&naming != 0
	if namesItself || !e.has(atAbstractOrigin) {
		return w.offset
	}
	origin := e.values[atAbstractOrigin]
	if origin.class != classUnitRef || !w.unit.holds(origin.n) {
		return w.offset
	}
	return uint32(origin.n)
}

func callSite(e *entry) row {
	site := row{
		file:          noFile,
		line:          uint32(e.number(atCallLine)),
		column:        uint32(e.number(atCallColumn)),
		discriminator: uint32(e.number(atGNUDiscriminator)),
	}
	if e.has(atCallFile) {
		site.file = uint32(e.number(atCallFile))
	}
	return site
}
