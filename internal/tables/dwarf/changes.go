package dwarf

import "math"

// NextChange returns an address above addr up to which Lookup yields what it does
// for addr, or math.MaxUint64. The answer need not differ there. It lets a caller
// visit all that the Table knows with one Lookup for each row.
func (t *Table) NextChange(addr uint64) uint64 {
	if addr < t.opts.CodeStart {
		return t.opts.CodeStart
	}
	// This follows the steps of Lookup, and asks each table on the way where its
	// answer ends.
	code, _ := t.codeAt(addr)
	id, next := t.listed.Load().index.extent(addr)
	if id == noID {
		_, end := t.unlisted.Load().index.extent(addr)
		next = min(next, end)
	}
	if code == nil {
		return next
	}
	r, _ := code.rangeAt(addr)
	id, end := code.outer.index.extent(addr)
	next = min(next, end)
	if all := code.all.Load(); id == noID && all != nil {
		_, end := all.index.extent(addr)
		next = min(next, end)
	}
	var rows rowRange
	if r != nil {
		if r.body.Load() == nil {
			_ = t.Lookup(addr, func(Frame) {}) // reads the body; errors are for Lookup's own callers
		}
		b := r.body.Load()
		rows = b.rows
		if b.calls != nil {
			_, end := b.calls.index.extent(addr)
			next = min(next, end)
		}
	}
	return min(next, code.lines.rowEnd(rows, addr))
}

// extent returns the id of addr, and the next address that may have another.
func (x *index) extent(addr uint64) (id int32, end uint64) {
	id, end = noID, math.MaxUint64
	i := x.position(addr)
	if i >= 0 {
		id = x.ids[i]
	}
	if i+1 < len(x.starts) {
		end = x.starts[i+1]
	}
	return id, end
}

// rowEnd returns the next address for which find may give another row.
func (l *lineTable) rowEnd(in rowRange, addr uint64) uint64 {
	end := uint64(math.MaxUint64)
	if l == nil {
		return end
	}
	if in.count == 0 {
		var id int32
		id, end = l.index.extent(addr)
		if id == noID {
			return end
		}
		in = l.sequences[id].rowRange
	}
	if following := l.search(in, addr) + 1; following < in.first+in.count {
		// In a damaged table the rows may be out of order.
		if start := in.base + uint64(l.rows[following].offset); start > addr {
			end = min(end, start)
		}
	}
	return end
}
