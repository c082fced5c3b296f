package codeflow

import "slices"

// Bounds is what is known of the function at an address: it lies in [Start, End).
type Bounds struct {
	Start, End uint64
	Named      bool // a function, or a part of one, begins at Start
	Whole      bool // all of the range belongs to one function
	Closed     bool // jumps from outside the range can tell nothing more of it
	Unsplit    bool // its symbol says that it is no cold part of a distant function
	Cut        bool // Start is only where the limit on a unit's size fell
}

func (b Bounds) holds(addr uint64) bool { return addr-b.Start < b.End-b.Start }

// isFunction reports whether b is one function, or one part of it, from its start.
func (b Bounds) isFunction() bool { return b.Whole && b.Named }

// isSmallGap reports whether b is a short stretch of unknown functions. That is
// cheaper to analyse as one unit than to divide, which takes the index.
func (b Bounds) isSmallGap() bool { return !b.Whole && b.End-b.Start <= 4<<10 }

// unitBounds returns the bounds of the unit that holds addr. It starts from the
// text, and narrows that by each thing that is known of where functions begin.
// known may hold the function's bounds; otherwise the Source is asked.
func (a *Analyzer) unitBounds(addr uint64, known Bounds) (Bounds, bool) {
	text, ok := a.textAt(addr)
	if !ok {
		return Bounds{}, false
	}
	// The stubs of a PLT jump to code that they share, so they stay in one unit.
	if known.End == 0 && a.src.Bounds != nil && !text.Stubs {
		known = a.src.Bounds(addr)
	}
	b := Bounds{Start: text.Addr, End: text.end()}
	if known.Start <= addr && addr < known.End {
		b = known.within(text.Addr, text.end())
	}
	if text.Stubs {
		b.Closed = true
	}
	if a.src.Entry != 0 && !b.Whole {
		b = b.split(a.src.Entry, addr)
	}
	if !b.Whole && !b.Closed && !b.isSmallGap() {
		b = a.betweenCallTargets(b, addr)
	}
	if b.End-b.Start > maxUnitSize {
		piece := addr &^ (maxUnitSize - 1)
		b.Cut = b.Start < piece
		b = b.within(piece, piece+maxUnitSize)
	}
	return b, b.Start <= addr && addr < b.End
}

// betweenCallTargets narrows b to the called functions on either side of addr.
func (a *Analyzer) betweenCallTargets(b Bounds, addr uint64) Bounds {
	called := a.indexed().called
	next, found := slices.BinarySearch(called, addr)
	if found {
		next++
	}
	for i := next - 1; i >= 0 && called[i] >= b.Start; i-- {
		if a.beginsFunction(i) {
			b = b.split(called[i], addr)
			break
		}
	}
	for i := next; i < len(called) && called[i] < b.End; i++ {
		if a.beginsFunction(i) {
			return b.split(called[i], addr)
		}
	}
	return b
}

// split returns the part of b that holds addr, given that a function begins at start.
func (b Bounds) split(start, addr uint64) Bounds {
	if !b.holds(start) {
		return b
	}
	if start <= addr {
		b.Start, b.Named = start, true
	} else {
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
