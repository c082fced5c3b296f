package dwarf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/unspool/internal/base/binread"
)

// An entryWalker visits the descendants of an entry in order.
//
// The tree is stored flat (2.3): an entry is an abbreviation code and its
// attributes, its children follow it, and a null entry, code 0, ends them.
type entryWalker struct {
	unit      *unit
	abbrevs   *abbrevList // those of the unit that were loaded when last asked
	pos       int         // the next byte to read, in unit.data
	nextDepth int         // depth of the next entry: 1 for a child, and 0 once the walk is over
	err       error

	useSiblings     bool // jump over the children of unwanted entries of kindSkippable
	skippedChildren bool // some children have been jumped over

	// These describe the current entry.
	abbrev *abbrev
	offset uint32 // in the unit
	depth  int
	// minDepth is the lowest depth met on the way from the previous entry. Earlier
	// entries of that depth or more are not ancestors of this one.
	minDepth int
}

var errEntryTruncated = errors.New("an entry runs past the end of its unit")

// enter reads the entry at offset into e, and returns a walker over its
// descendants.
func (u *unit) enter(offset uint32, e *entry) entryWalker {
	w := entryWalker{unit: u, abbrevs: u.abbrevs.loaded.Load(), pos: int(offset), nextDepth: 1}
	if w.next(kindAny) {
		w.nextDepth-- // the entry itself is at depth 0, so the walk ends with its children
		w.read(e)
	} else if w.err == nil {
		w.err = fmt.Errorf("there is no entry at offset %#x", offset)
	}
	return w
}

// next moves to the next entry of a wanted kind, which the caller must then
// read or skip. Most of the time spent on a unit is spent in this loop, which is
// why it keeps the walker's state in locals.
func (w *entryWalker) next(wanted kind) bool {
	if w.err != nil {
		return false
	}
	data, dense := w.unit.data, w.abbrevs.dense
	pos := w.pos
	depth := w.nextDepth
	minDepth := depth
	// Some producers leave out the last null entries, so the unit's end is one too.
	for depth > 0 && pos < len(data) {
		start := pos
		code := uint(data[pos])
		pos++
		if code == 0 {
			depth--
			minDepth = min(minDepth, depth)
			continue
		}

		var ab *abbrev
		if code < lebMore && code-1 < uint(len(dense)) {
			ab = &dense[code-1]
		} else {
			ab, pos = w.findAbbrev(start)
			if ab == nil {
				return false
			}
			dense = w.abbrevs.dense // the search may have loaded more
		}
		if ab.kind&wanted != 0 {
			w.abbrev = ab
			w.offset = uint32(start)
			w.depth = depth
			w.minDepth = minDepth
			w.pos = pos
			w.nextDepth = depth + int(ab.children)
			return true
		}

		if ab.variable > 0 {
			pos = w.skipVariable(ab, pos)
		}
		pos += int(ab.fixed)
		if w.useSiblings && ab.kind&kindSkippable != 0 {
			if sibling := siblingBefore(data, pos); sibling > pos {
				pos = sibling
				w.skippedChildren = true
				continue
			}
		}
		depth += int(ab.children)
	}
	w.nextDepth = 0
	w.moveTo(pos)
	return false
}

// moveTo sets the position. Overruns are noticed here, and not at each attribute.
func (w *entryWalker) moveTo(pos int) {
	w.pos = pos
	if pos > len(w.unit.data) && w.err == nil {
		w.err = errEntryTruncated
	}
}

// siblingBefore returns the DW_AT_sibling of the skippable entry that ends at pos.
func siblingBefore(data []byte, pos int) int {
	if pos > len(data) {
		return 0
	}
	return int(binary.LittleEndian.Uint32(data[pos-4:]))
}

// skipToSibling passes over the children of the entry that was just read or
// skipped, if it can. A reference that leads backwards is ignored, as it would loop.
func (w *entryWalker) skipToSibling() {
	if w.abbrev.kind&kindSkippable == 0 {
		return
	}
	if sibling := siblingBefore(w.unit.data, w.pos); sibling > w.pos {
		w.pos = sibling
		w.nextDepth = w.depth
		w.skippedChildren = true
	}
}

// findAbbrev reads the code at pos, and returns the position after it.
func (w *entryWalker) findAbbrev(pos int) (ab *abbrev, end int) {
	r := binread.At(w.unit.data, uint64(pos))
	code := r.ULEB()
	ab = w.abbrevs.find(code)
	if ab == nil {
		w.abbrevs = w.unit.abbrevs.all()
		ab = w.abbrevs.find(code)
	}
	if ab == nil {
		w.err = cmp.Or(w.abbrevs.err, fmt.Errorf("abbreviation %d is not defined", code))
	}
	return ab, r.Pos()
}

// skip passes over the attributes of the current entry.
func (w *entryWalker) skip() {
	w.pos = w.skipVariable(w.abbrev, w.pos) + int(w.abbrev.fixed)
}

// skipVariable passes over the attributes at pos up to the last of variable
// width. If that fails, the position is past the end of the unit.
func (w *entryWalker) skipVariable(ab *abbrev, pos int) int {
	data := w.unit.data
	for _, spec := range w.abbrevs.specs[ab.firstSpec:][:ab.variable] {
		switch width := spec.layout.width; {
		case width < widthULEB:
			pos += int(width)
		case pos >= len(data):
			return len(data) + 1
		case width == widthBlock && data[pos] < lebMore:
			pos += 1 + int(data[pos])
		case width == widthULEB && data[pos] < lebMore:
			pos++
		default:
			_, pos = w.readVariable(spec.layout, pos)
		}
	}
	return pos
}

// readVariable reads a value of any layout at pos. If that fails, end is past
// the end of the unit.
func (w *entryWalker) readVariable(l layout, pos int) (v value, end int) {
	r := binread.At(w.unit.data, uint64(pos))
	v, err := w.unit.read(&r, l)
	if err != nil {
		w.err = err
	}
	if err != nil || r.Failed() {
		return value{}, len(w.unit.data) + 1
	}
	return v, r.Pos()
}

// read fills e with the current entry, and reports whether that worked.
func (w *entryWalker) read(e *entry) bool {
	data, pos := w.unit.data, w.pos
	e.tag, e.present = w.abbrev.tag, 0
	for _, spec := range w.abbrevs.specsOf(w.abbrev) {
		v := value{spec.layout.class, uint64(spec.implicit)}
		switch width := spec.layout.width; {
		case width == 0:
			// The value, if there is one, is in the abbreviation.
		case width <= 8 && pos+8 <= len(data):
			// One load and a mask serve every fixed width.
			v.n = binary.LittleEndian.Uint64(data[pos:]) & (1<<(8*width) - 1)
			pos += int(width)
		default:
			v, pos = w.readVariable(spec.layout, pos)
		}
		e.values[spec.attribute] = v
		e.present |= 1 << spec.attribute
	}
	w.moveTo(pos)
	return w.err == nil
}
