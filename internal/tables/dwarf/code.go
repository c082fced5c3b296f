package dwarf

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"
)

// unitCode is what a unit says about its code. Its lines and its functions are
// read apart, so that damage to one leaves the other.
type unitCode struct {
	// outer lists the functions that are found without looking inside types and
	// other functions, which are most of a unit. Some functions are in there, such
	// as lambdas, so all is read when outer does not have an address.
	outer   functionList
	all     atomic.Pointer[functionList]
	lines   *lineTable // may be nil
	entries *unit      // holds the functions: the split unit, if there is one
	offset  uint64
	err     error

	// mu is held while all, a body, a callee or a path is built, and guards the maps.
	mu      sync.Mutex
	trees   map[uint32]*callTree      // of functions with several ranges, by their offsets
	callees map[uint32]*foundFunction // by call.origin
	sites   map[uint32]*CallSites     // by the offsets of their functions
}

// A functionList is the functions of a unit that have code of their own.
type functionList struct {
	index   index // its ids are positions in ranges
	ranges  []funcRange
	partial bool // entries were skipped, so there may be more functions
	err     error
}

// A funcRange is one contiguous range of a function, such as its cold part.
type funcRange struct {
	body   atomic.Pointer[body]
	start  uint64
	size   uint32 // math.MaxUint32 stands for that or more
	offset uint32 // of the function's entry
}

// readCode reads the lines and lists the functions of the unit at offset.
func (t *Table) readCode(offset uint64) *unitCode {
	code := &unitCode{offset: offset}
	t.charge(int(unsafe.Sizeof(*code)))
	if err := code.read(t.main); err != nil {
		code.err = unitError(offset, err)
	}
	return code
}

// read fills in as much of c as it can, and returns the first error.
func (c *unitCode) read(f *file) error {
	u, err := f.unitAt(c.offset)
	if err != nil {
		return err
	}
	var root entry
	if err := u.rootEntry(&root); err != nil {
		return err
	}
	var linesErr, splitErr error
	c.lines, linesErr = u.readLines(&root)
	c.entries = u
	if root.has(atDwoName) {
		// Without its split unit, a skeleton still has lines and may have calls.
		var split *unit
		split, splitErr = u.openSplit(&root)
		c.entries = cmp.Or(split, u)
	}
	c.outer = c.entries.listFunctions(outerOnly)
	return cmp.Or(linesErr, splitErr, c.outer.err)
}

// rangeAt returns the range of a function that holds addr, or nil.
func (c *unitCode) rangeAt(addr uint64) (*funcRange, error) {
	list := &c.outer
	id := list.index.find(addr)
	if id == noID && list.partial {
		list = lazily(&c.mu, &c.all, func() *functionList {
			all := c.entries.listFunctions(nestedToo)
			return &all
		})
		id = list.index.find(addr)
	}
	if id == noID {
		return nil, list.err
	}
	return &list.ranges[id], nil
}

// A searchDepth says whether listFunctions looks inside types and functions.
type searchDepth uint8

const (
	outerOnly searchDepth = iota
	nestedToo
)

// listFunctions lists the functions of u. It lists none if an entry is damaged:
// what was read between the damage and its discovery would be wrong.
func (u *unit) listFunctions(depth searchDepth) functionList {
	t := u.file.table
	buffers := newScratch()
	defer buffers.release()
	spans := buffers.spans[:0]
	var e entry
	w := u.enter(u.root, &e)
	w.useSiblings = depth == outerOnly
	for w.next(kindCode) && w.read(&e) {
		spans, w.err = u.appendSpans(spans, &e, int32(w.offset))
		if w.useSiblings {
			w.skipToSibling()
		}
	}
	buffers.spans = spans
	if err := cmp.Or(w.err, t.countWork(w.pos)); err != nil {
		return functionList{err: err}
	}

	// So far a span's id is the offset of its entry. It becomes its position in ranges.
	ranges := make([]funcRange, len(spans))
	for i, s := range spans {
		ranges[i].start = s.start
		ranges[i].size = uint32(min(s.end-s.start, math.MaxUint32))
		ranges[i].offset = uint32(s.id)
		spans[i].id = int32(i)
	}
	t.charge(sizeOf(ranges))
	return functionList{index: t.newIndex(spans, narrowest), ranges: ranges, partial: w.skippedChildren}
}
