package dwarf

import (
	"fmt"
	"unsafe"

	"example.com/unspool/internal/base/prefetch"
)

// A row is a place in the source. Line 0 means that the code has none.
type row struct{ file, line, column, discriminator uint32 }

// A packedRow is a row of a line table. Most of a Table's memory is these.
type packedRow struct {
	offset uint32 // of its first address, from its sequence's start
	line   uint32
	rest   uint32 // file, column and discriminator, or wideRow plus a position in lineTable.wide
}

// The layout of packedRow.rest, from the lowest bit up. The few rows whose
// numbers do not fit are kept whole in lineTable.wide.
const (
	fileBits          = 12
	columnBits        = 10
	discriminatorBits = 9

	columnShift        = fileBits
	discriminatorShift = columnShift + columnBits
	wideRow            = 1 << (discriminatorShift + discriminatorBits)

	fileMask   = 1<<fileBits - 1
	columnMask = (1<<columnBits - 1) << columnShift
)

func (r *row) fitsPacked() bool {
	excess := r.file>>fileBits | r.column>>columnBits | r.discriminator>>discriminatorBits
	return excess == 0
}

// packed returns packedRow.rest for a row that fits.
func (r *row) packed() uint32 {
	return r.discriminator<<discriminatorShift | r.column<<columnShift | r.file
}

// pack returns packedRow.rest for any row.
func (l *lineTable) pack(r row) uint32 {
	if r.fitsPacked() {
		return r.packed()
	}
	l.wide = append(l.wide, r)
	return wideRow | uint32(len(l.wide)-1)
}

func (l *lineTable) unpack(p packedRow) row {
	if p.rest >= wideRow {
		return l.wide[p.rest-wideRow]
	}
	return row{
		file:          p.rest & fileMask,
		line:          p.line,
		column:        (p.rest & columnMask) >> columnShift,
		discriminator: p.rest >> discriminatorShift,
	}
}

// A rowRange is rows[first:first+count] of one sequence, which starts at base.
type rowRange struct {
	base         uint64
	first, count uint32
	low, high    uint32 // the offsets of the first and the last of those rows
}

// A sequence is the rows of one contiguous range of code, which ends at end.
type sequence struct {
	rowRange
	end uint64
}

// A lineTable is the result of running a line program (6.2).
type lineTable struct {
	rows []packedRow
	fileTable
	wide      []row
	sequences []sequence
	index     index // its ids are positions in sequences
	// folded lists, by address, the sequences of functions that the linker merged.
	folded map[uint64][]sequence
}

// find returns the row that covers addr, whose file is noFile if none does. A
// range that is not empty must come from rowsOf and cover addr.
func (l *lineTable) find(in rowRange, addr uint64) row {
	if in.count == 0 {
		in = l.rowsOf(addr, addr+1)
		if in.count == 0 {
			return row{file: noFile}
		}
	}
	return l.unpack(l.rows[l.search(in, addr)])
}

// search returns the position of the last row that starts at or below addr.
//
// Its time goes in misses of the processor's cache, and those of a binary search
// come one after another. But rows are spread quite evenly over the code. So it
// first guesses the position, and loads all the rows around that at once.
func (l *lineTable) search(in rowRange, addr uint64) uint32 {
	const reach, maxGuesses = 12, 3
	rows, offset := l.rows, uint32(addr-in.base)
	first, last := in.first, in.first+in.count-1
	low, high := in.low, in.high
	switch {
	case offset >= high:
		return last
	case offset < low:
		return first
	}
	for range maxGuesses {
		if last-first <= 2*reach {
			prefetch.Slice(rows[first:last])
			break
		}
		guess := first + uint32(uint64(offset-low)*uint64(last-first)/uint64(high-low))
		from, to := max(guess, first+reach)-reach, min(guess+reach, last)
		prefetch.Slice(rows[from:to])
		if offset < rows[from].offset {
			last, high = from, rows[from].offset
		} else if offset >= rows[to].offset {
			first, low = to, rows[to].offset
		} else {
			first, last = from, to
			break
		}
	}
	for n := last - first; n > 1; n -= n / 2 {
		// As in lastAtOrBelow, a mask takes the place of a branch that would be mispredicted.
		below := uint32(0)
		if rows[first+n/2].offset <= offset {
			below = 1
		}
		first += (n / 2) & -below
	}
	return first
}

// rowsOf returns the rows of [start, end), or none if one sequence does not
// cover it all.
func (l *lineTable) rowsOf(start, end uint64) rowRange {
	if l == nil {
		return rowRange{}
	}
	i := l.index.position(start)
	if i < 0 || l.index.ids[i] == noID || l.index.starts[i+1] < end {
		return rowRange{}
	}
	all := l.sequences[l.index.ids[i]].rowRange
	first := l.search(all, start)
	last := l.search(all, end-1)
	return rowRange{base: all.base, first: first, count: last - first + 1, low: l.rows[first].offset, high: l.rows[last].offset}
}

// rowsOfFunction is rowsOf for a function that is declared on the given line.
// Where the linker folded identical functions into one, each still has a sequence
// at that address. The one that starts soonest after the declaration is taken, so
// that the lines go with the name.
func (l *lineTable) rowsOfFunction(start, end uint64, declared int) rowRange {
	best := l.rowsOf(start, end)
	if best.count == 0 || declared == 0 {
		return best
	}
	// A line before the declaration wraps round to a huge distance.
	distance := func(r rowRange) uint32 { return l.rows[r.first].line - uint32(declared) }
	for _, s := range l.folded[start] {
		if s.end >= end && distance(s.rowRange) < distance(best) {
			best = s.rowRange
		}
	}
	return best
}

// findFolded fills l.folded from the sorted spans of the sequences.
func (l *lineTable) findFolded(spans []span) {
	for i, s := range spans {
		sameAsPrevious := i > 0 && spans[i-1].start == s.start
		sameAsNext := i+1 < len(spans) && spans[i+1].start == s.start
		if sameAsPrevious || sameAsNext {
			if l.folded == nil {
				l.folded = map[uint64][]sequence{}
			}
			l.folded[s.start] = append(l.folded[s.start], l.sequences[s.id])
		}
	}
}

// readLines runs the unit's line program. It returns nil if there is none, or if
// it is damaged.
func (u *unit) readLines(root *entry) (*lineTable, error) {
	if !root.has(atStmtList) {
		return nil, nil
	}
	t := u.file.table
	l := &lineTable{fileTable: fileTable{unit: u}}
	if root.has(atCompDir) {
		l.compDir = root.values[atCompDir]
	}
	buffers := newScratch()
	defer buffers.release()
	m := lineMachine{table: l}
	offset := root.number(atStmtList)
	err := m.readHeader(offset)
	if err == nil {
		l.rows, err = m.runInto(buffers)
	}
	if err != nil {
		return nil, fmt.Errorf("line table at %#x: %w", offset, err)
	}
	spans := buffers.spans[:0]
	for i, s := range l.sequences {
		spans = append(spans, span{s.base, s.end, int32(i)})
	}
	buffers.spans = spans
	l.index = t.newIndex(spans, narrowest)
	l.findFolded(spans)
	t.charge(int(unsafe.Sizeof(*l)) + sizeOf(l.sequences) + sizeOf(l.wide) + sizeOf(l.rows) + sizeOf(l.dirs) + sizeOf(l.files))
	return l, nil
}
