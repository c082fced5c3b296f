package dwarf

import (
	"math"
	"sync/atomic"
)

// shortcuts lead from an address straight to the body of its function. The usual way,
// through the unit and its list of functions, is ten loads that wait for one another.
//
// Each granule of code has room for the first two bodies that are met in it. A place is
// written once, so goroutines do not slow each other.
type shortcuts struct {
	low      uint64
	granules [][2]atomic.Pointer[body] // from low on
}

const (
	granuleSize = 128
	// maxShortcutCode bounds their memory, which is an eighth of the code's size.
	maxShortcutCode = 16 << 20
	// lookupsBeforeShortcuts spares a caller with a few addresses that memory.
	lookupsBeforeShortcuts = 2048
)

// granule returns the places for addr, or nil. s may be nil.
func (s *shortcuts) granule(addr uint64) *[2]atomic.Pointer[body] {
	if s == nil {
		return nil
	}
	if i := (addr - s.low) / granuleSize; i < uint64(len(s.granules)) {
		return &s.granules[i]
	}
	return nil
}

// find returns the body at addr, or nil.
func (s *shortcuts) find(addr uint64) *body {
	if g := s.granule(addr); g != nil {
		for i := range g {
			if b := g[i].Load(); b != nil && addr-b.low < uint64(b.size) {
				return b
			}
		}
	}
	return nil
}

// addShortcut may remember b, which the usual way has found at addr.
func (t *Table) addShortcut(addr uint64, b *body) {
	s := t.shortcuts.Load()
	if s == nil && t.lookups.Add(1) == lookupsBeforeShortcuts {
		t.shortcuts.Store(t.newShortcuts(addr))
	}
	g := s.granule(addr)
	if g == nil || g[1].Load() != nil || !t.answersAllOver(b, addr) {
		return
	}
	if !g[0].CompareAndSwap(nil, b) {
		g[1].CompareAndSwap(nil, b)
	}
}

// newShortcuts makes room for the code of the unitMap that has addr, unless that is too much.
func (t *Table) newShortcuts(addr uint64) *shortcuts {
	m := t.listed.Load()
	if m.index.find(addr) == noID {
		m = t.unlisted.Load()
	}
	starts := m.index.starts
	s := &shortcuts{low: starts[0]}
	if size := starts[len(starts)-1] - s.low; size <= maxShortcutCode {
		s.granules = make([][2]atomic.Pointer[body], size/granuleSize+1)
		t.charge(sizeOf(s.granules))
	}
	return s
}

// answersAllOver reports whether the usual way leads to b, as it does from addr, from
// every address in its range. Units and functions may overlap.
func (t *Table) answersAllOver(b *body, addr uint64) bool {
	isConstant := func(x *index) bool {
		i := x.position(addr)
		startsBefore := i < 0 || x.starts[i] <= b.low
		endsAfter := i+1 == len(x.starts) || x.starts[i+1]-b.low >= uint64(b.size)
		return startsBefore && endsAfter
	}
	listed, outer := &t.listed.Load().index, &b.code.outer.index
	if b.size == math.MaxUint32 || outer.find(addr) == noID || !isConstant(outer) || !isConstant(listed) {
		return false
	}
	return listed.find(addr) != noID || isConstant(&t.unlisted.Load().index)
}
