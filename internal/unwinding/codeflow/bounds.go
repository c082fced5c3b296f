package codeflow

import "slices"

// unitBounds returns the bounds of the unit that holds addr.
func (a *Analyzer) unitBounds(addr uint64, known Bounds) (Bounds, bool) {
	t, ok := a.textAt(addr)
	if !ok {
		return Bounds{}, false
	}
	if known.End == 0 && a.src.Bounds != nil && !t.Stubs {
		known = a.src.Bounds(addr)
	}
	b := Bounds{Start: t.Addr, End: t.end()}
	if known.Start <= addr && addr < known.End {
		b = known.within(t.Addr, t.end())
	}
	b.Closed = b.Closed || t.Stubs
	if entry := a.src.Entry; entry != 0 && !b.Whole {
		b = b.split(entry, addr)
	}
	if !b.Whole && !b.Closed && !b.small() {
		b = a.between(b, addr)
	}
	if b.End-b.Start > maxUnitSize {
		piece := addr &^ (maxUnitSize - 1)
		b = b.within(piece, piece+maxUnitSize)
	}
	return b, b.Start <= addr && addr < b.End
}

// small reports whether b is hardly worth the search for functions within it.
func (b Bounds) small() bool { return !b.Whole && b.End-b.Start <= 4<<10 }

// between narrows b to the called functions on either side of addr.
func (a *Analyzer) between(b Bounds, addr uint64) Bounds {
	x := a.indexed()
	next, found := slices.BinarySearch(x.called, addr)
	if found {
		next++
	}
	for i := next - 1; i >= 0 && x.called[i] >= b.Start; i-- {
		if x.begins(a, i) {
			b = b.split(x.called[i], addr)
			break
		}
	}
	for i := next; i < len(x.called) && x.called[i] < b.End; i++ {
		if x.begins(a, i) {
			return b.split(x.called[i], addr)
		}
	}
	return b
}

// split returns the part of b that holds addr, given that a function begins at start.
func (b Bounds) split(start, addr uint64) Bounds {
	switch {
	case start < b.Start || start >= b.End:
	case start <= addr:
		b.Start, b.Named = start, true
	default:
		b.End = start
	}
	return b
}

// within returns the part of b that lies in [start, end).
func (b Bounds) within(start, end uint64) Bounds {
	if b.Start < start {
		b.Start, b.Named = start, false
	}
	b.End = min(b.End, end)
	return b
}
