package dwarf

import (
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/unspool/internal/base/binread"
)

// A walker visits the descendants of an entry in order.
type walker struct {
	unit *unit
	pos  int
	open int // depth of the entry at pos: 1 for a child
	err  error

	// leap says to pass over the children of leapable entries that are not
	// wanted, and leapt that some were.
	leap, leapt bool

	abbrev *abbrev // of the current entry
	offset uint32  // of the current entry, in the unit
	depth  int     // of the current entry
	// closed is the lowest depth met on the way to the current entry. Earlier
	// entries of that depth or more are not its ancestors.
	closed int
}

var errEntryTruncated = errors.New("an entry runs past the end of its unit")

// enter reads the entry at offset into e, and returns a walker over its
// descendants.
func (u *unit) enter(offset uint32, e *entry) walker {
	w := walker{unit: u, pos: int(offset), open: 1}
	if w.next(kindAny) {
		w.open--
		w.read(e)
	} else if w.err == nil {
		w.err = fmt.Errorf("there is no entry at offset %#x", offset)
	}
	return w
}

// next moves to the next entry of a wanted kind, which the caller must then
// read or skip. Most of the time spent on a unit is spent in this loop.
func (w *walker) next(wanted kind) bool {
	if w.err != nil {
		return false
	}
	data, dense := w.unit.data, w.unit.abbrevs.dense
	pos, open, closed := w.pos, w.open, w.open
	for open > 0 && pos < len(data) { // some producers leave out the last null entries
		start, code := pos, uint(data[pos])
		pos++
		if code == 0 {
			open--
			closed = min(closed, open)
			continue
		}
		var ab *abbrev
		if code < 0x80 && code-1 < uint(len(dense)) {
			ab = &dense[code-1]
		} else if ab, pos = w.findAbbrev(start); ab == nil {
			return false
		} else {
			dense = w.unit.abbrevs.dense
		}
		if ab.kind&wanted != 0 {
			w.abbrev, w.offset, w.depth, w.closed = ab, uint32(start), open, closed
			w.pos, w.open = pos, open+int(ab.children)
			return true
		}
		if ab.variable > 0 {
			pos = w.skipVariable(ab, pos)
		}
		pos += int(ab.fixed)
		if w.leap && ab.kind&kindLeapable != 0 {
			if sibling := siblingBefore(data, pos); sibling > pos {
				pos, w.leapt = sibling, true
				continue
			}
		}
		open += int(ab.children)
	}
	if w.pos, w.open = pos, 0; pos > len(data) && w.err == nil {
		w.err = errEntryTruncated
	}
	return false
}

// siblingBefore returns the reference that ends at pos.
func siblingBefore(data []byte, pos int) int {
	if pos > len(data) {
		return 0
	}
	return int(binary.LittleEndian.Uint32(data[pos-4:]))
}

// leapOver passes over the children of the entry that was just read or skipped,
// if it can.
func (w *walker) leapOver() {
	if w.abbrev.kind&kindLeapable != 0 {
		if sibling := siblingBefore(w.unit.data, w.pos); sibling > w.pos {
			w.pos, w.open, w.leapt = sibling, w.depth, true
		}
	}
}

// findAbbrev reads the code at pos, and returns the position after it.
func (w *walker) findAbbrev(pos int) (ab *abbrev, end int) {
	r := binread.At(w.unit.data, uint64(pos))
	ab, w.err = w.unit.abbrevs.find(r.ULEB())
	return ab, r.Pos()
}

// skip passes over the attributes of the current entry.
func (w *walker) skip() {
	w.pos = w.skipVariable(w.abbrev, w.pos) + int(w.abbrev.fixed)
}

// skipVariable passes over the attributes at pos up to the last of variable
// width. If that fails, the position is past the end of the unit.
func (w *walker) skipVariable(ab *abbrev, pos int) int {
	data := w.unit.data
	for _, spec := range w.unit.abbrevs.specs[ab.firstSpec:][:ab.variable] {
		switch width := spec.layout.width; {
		case width < widthULEB:
			pos += int(width)
		case pos >= len(data):
			return len(data) + 1
		case width == widthBlock && data[pos] < 0x80:
			pos += 1 + int(data[pos])
		case width == widthULEB && data[pos] < 0x80:
			pos++
		default:
			_, pos = w.readVariable(spec.layout, pos)
		}
	}
	return pos
}

func (w *walker) readVariable(l layout, pos int) (v value, end int) {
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
func (w *walker) read(e *entry) bool {
	data, pos := w.unit.data, w.pos
	e.tag, e.present = w.abbrev.tag, 0
	for _, spec := range w.unit.abbrevs.specsOf(w.abbrev) {
		v := value{spec.layout.class, uint64(spec.implicit)}
		switch width := spec.layout.width; {
		case width == 0:
		case width <= 8 && pos+8 <= len(data):
			v.n = binary.LittleEndian.Uint64(data[pos:]) & (1<<(8*width) - 1)
			pos += int(width)
		default:
			v, pos = w.readVariable(spec.layout, pos)
		}
		e.values[spec.attribute] = v
		e.present |= 1 << spec.attribute
	}
	if w.pos = pos; pos > len(data) && w.err == nil {
		w.err = errEntryTruncated
	}
	return w.err == nil
}
