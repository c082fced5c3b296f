package dwarf

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"
)

// maxInlineDepth bounds the frames at one address.
const maxInlineDepth = 1024

// unitCode is what a unit says about its code. Its lines and its functions are
// read apart, so that damage to one leaves the other.
type unitCode struct {
	offset      uint64
	lines       *lineTable // may be nil
	entries     *unit      // holds the subprograms: the split unit, if there is one
	subprograms []subprogram
	pieces      []piece
	index       index // of pieces
	err         error
}

// A subprogram is a function that has code of its own.
type subprogram struct {
	subject
	tree atomic.Pointer[callTree]
}

// A piece is one range of a subprogram, such as its cold part.
type piece struct {
	start      uint64
	subprogram int32
}

// A callTree lists the calls that are inlined into a subprogram.
type callTree struct {
	calls []call
	index index // of the innermost call
	err   error
}

var noCalls callTree

type call struct {
	subject
	parent int32 // none if it is made by the subprogram itself
	site   row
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
		err = cmp.Or(linesErr, splitErr, code.readSubprograms())
	}
	if err != nil {
		code.err = unitError(offset, err)
	}
	return code
}

// readSubprograms visits every entry, as one with code may be inside a
// namespace, a class or another function. If any is damaged it keeps none:
// what was read between the damage and its discovery would be wrong.
func (c *unitCode) readSubprograms() error {
	u := c.entries
	t := u.file.table
	spans, offsets := t.scratch.spans[:0], t.scratch.offsets[:0]
	var e entry
	w := u.walk(u.root)
	for w.next() {
		if w.abbrev.tag != tagSubprogram || !w.abbrev.hasCode {
			w.skip()
		} else if w.read(&e) {
			before := len(spans)
			if spans, w.err = u.appendSpans(spans, &e, int32(len(offsets))); len(spans) > before {
				offsets = append(offsets, w.offset)
			}
		}
	}
	t.scratch.spans, t.scratch.offsets = spans, offsets
	if err := cmp.Or(w.err, t.spend(w.r.Pos())); err != nil {
		return err
	}
	c.subprograms, c.pieces = make([]subprogram, len(offsets)), make([]piece, len(spans))
	for i, offset := range offsets {
		c.subprograms[i].offset = offset
	}
	for i := range spans {
		c.pieces[i] = piece{spans[i].start, spans[i].id}
		spans[i].id = int32(i)
	}
	c.index = t.newIndex(spans, narrowest)
	t.keep(sizeOf(c.subprograms) + sizeOf(c.pieces))
	return nil
}

// readCalls reads the calls inlined into the subprogram at offset.
func (u *unit) readCalls(offset uint32) *callTree {
	t := u.file.table
	s := &t.scratch
	s.calls, s.spans = s.calls[:0], s.spans[:0]
	w := u.walk(offset)
	w.collectCalls(s)
	if err := cmp.Or(w.err, t.spend(w.r.Pos()-int(offset))); err != nil {
		return &callTree{err: err}
	}
	if len(s.calls) == 0 {
		return &noCalls
	}
	tree := &callTree{calls: slices.Clone(s.calls), index: t.newIndex(s.spans, latest)}
	t.keep(int(unsafe.Sizeof(*tree)) + sizeOf(tree.calls))
	return tree
}

func (w *walker) collectCalls(s *scratch) {
	type ancestor struct {
		depth int
		call  int32
	}
	ancestors := append(make([]ancestor, 0, 32), ancestor{-1, none})
	nested := 0 // depth of the nested function being passed over
	var e entry
	for w.next() {
		if w.depth <= nested {
			nested = 0
		}
		if nested == 0 && w.abbrev.tag == tagSubprogram {
			nested = w.depth
		}
		for ancestors[len(ancestors)-1].depth >= w.depth {
			ancestors = ancestors[:len(ancestors)-1]
		}
		if nested > 0 || w.abbrev.tag != tagInlinedSubroutine {
			w.skip()
			continue
		}
		if len(ancestors) > maxInlineDepth {
			w.err = fmt.Errorf("inlining exceeds the limit of %d levels", maxInlineDepth)
		}
		if w.err != nil || !w.read(&e) {
			return
		}
		id := int32(len(s.calls))
		s.calls = append(s.calls, call{
			subject: subject{offset: w.offset},
			parent:  ancestors[len(ancestors)-1].call,
			site:    callSite(&e),
		})
		ancestors = append(ancestors, ancestor{w.depth, id})
		s.spans, w.err = w.unit.appendSpans(s.spans, &e, id)
	}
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
