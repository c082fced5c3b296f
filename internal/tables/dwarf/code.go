package dwarf

import (
	"cmp"
	"math"
	"sync/atomic"
	"unsafe"
)

// unitCode is what a unit says about its code. Its lines and its functions are
// read apart, so that damage to one leaves the other.
type unitCode struct {
	// outer lists the functions that were found by leaping over the insides of
	// types and functions, which are most of a unit. One may be in there too, as
	// a lambda is: all is read for an address that outer does not have.
	outer   functionList
	all     atomic.Pointer[functionList]
	lines   *lineTable // may be nil
	entries *unit      // holds the functions: the split unit, if there is one
	offset  uint64
	err     error
}

// A functionList is the functions of a unit that have code of their own.
type functionList struct {
	index   index // of pieces
	pieces  []piece
	partial bool
	err     error
}

// A piece is one range of a function, such as its cold part.
type piece struct {
	body   atomic.Pointer[body]
	start  uint64
	size   uint32 // saturated
	offset uint32 // of the function's entry
}

func (t *Table) readCode(offset uint64) *unitCode {
	code := &unitCode{offset: offset}
	t.keep(int(unsafe.Sizeof(*code)))
	var root entry
	u, err := t.main.unitAt(offset)
	if err == nil {
		err = u.rootEntry(&root)
	}
	if err == nil {
		var linesErr, splitErr error
		code.lines, linesErr = u.readLines(&root)
		code.entries = u
		if root.has(atDwoName) {
			// Without its split unit, a skeleton still has lines and may have calls.
			var split *unit
			split, splitErr = u.openSplit(&root)
			code.entries = cmp.Or(split, u)
		}
		code.outer = code.entries.listFunctions(true)
		err = cmp.Or(linesErr, splitErr, code.outer.err)
	}
	if err != nil {
		code.err = unitError(offset, err)
	}
	return code
}

// pieceAt returns the piece of a function that holds addr, or nil.
func (c *unitCode) pieceAt(t *Table, addr uint64) (*piece, error) {
	list := &c.outer
	id := list.index.find(addr)
	if id == none && list.partial {
		list = lazily(t, &c.all, func() *functionList {
			all := c.entries.listFunctions(false)
			return &all
		})
		id = list.index.find(addr)
	}
	if id == none {
		return nil, list.err
	}
	return &list.pieces[id], nil
}

// listFunctions lists none if an entry is damaged: what was read between the
// damage and its discovery would be wrong.
func (u *unit) listFunctions(leap bool) functionList {
	t := u.file.table
	spans := t.scratch.spans[:0]
	var e entry
	w := u.enter(u.root, &e)
	w.leap = leap
	for w.next(kindCode) && w.read(&e) {
		spans, w.err = u.appendSpans(spans, &e, int32(w.offset))
		if leap {
			w.leapOver()
		}
	}
	t.scratch.spans = spans
	if err := cmp.Or(w.err, t.spend(w.pos)); err != nil {
		return functionList{err: err}
	}
	pieces := make([]piece, len(spans))
	for i, s := range spans {
		pieces[i].start, pieces[i].size, pieces[i].offset = s.start, uint32(min(s.end-s.start, math.MaxUint32)), uint32(s.id)
		spans[i].id = int32(i)
	}
	t.keep(sizeOf(pieces))
	return functionList{index: t.newIndex(spans, narrowest), pieces: pieces, partial: w.leapt}
}
