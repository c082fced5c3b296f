package dwarf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// A unitMap tells which unit covers an address.
type unitMap struct {
	units []mappedUnit
	index index // its ids are positions in units
	err   error // why a unit may be missing
}

type mappedUnit struct {
	offset  uint64
	code    atomic.Pointer[unitCode]
	reading sync.Mutex // held while code is built
}

// codeAt returns the code of the unit that covers addr, or nil. Reading the root
// of every unit is slow, so that is put off until .debug_aranges has no answer.
func (t *Table) codeAt(addr uint64) (*unitCode, error) {
	m := lazily(&t.mapping, &t.listed, t.readAranges)
	id := m.index.find(addr)
	if id == noID {
		m = lazily(&t.mapping, &t.unlisted, t.readRoots)
		id = m.index.find(addr)
		if id == noID {
			return nil, m.err
		}
	}
	u := &m.units[id]
	return lazily(&u.reading, &u.code, func() *unitCode { return t.readCode(u.offset) }), nil
}

// newUnitMap indexes spans, whose ids are positions in offsets.
func (t *Table) newUnitMap(offsets []uint64, spans []span, err error) *unitMap {
	m := &unitMap{units: make([]mappedUnit, len(offsets)), index: t.newIndex(spans, narrowest), err: err}
	for i, offset := range offsets {
		m.units[i].offset = offset
	}
	t.charge(sizeOf(m.units))
	return m
}

// readAranges reads .debug_aranges (6.1.2). A set that is damaged is left out,
// so that its unit is found by its root entry.
func (t *Table) readAranges() *unitMap {
	var offsets []uint64
	var spans []span
	s := t.main.aranges
	for offset := uint64(0); len(s.from(offset, math.MaxUint64)) > 0; {
		data, r, offsetSize, err := s.contribution(offset)
		if err != nil {
			break
		}
		offset += uint64(len(data))
		version := r.U16()
		unitOffset := readUint(&r, offsetSize)
		addrSize := r.U8()
		segmentSize := r.U8()
		if version != 2 || !isAddrSize(addrSize) || segmentSize != 0 {
			continue
		}
		// The header is padded to a multiple of the size of a pair (start, size).
		tuple := 2 * int(addrSize)
		r.Skip(uint64(-r.Pos() & (tuple - 1)))
		before := len(spans)
		// A pair of zeros should end the set. Discarded code leaves such pairs too,
		// so the set is read to its full length.
		for r.Len() >= tuple {
			start, size := readUint(&r, addrSize), readUint(&r, addrSize)
			spans = t.appendLive(spans, span{start, start + size, int32(len(offsets))}, addrSize)
		}
		if len(spans) > before {
			offsets = append(offsets, unitOffset)
		}
	}
	t.main.listedUnits = slices.Clone(offsets)
	slices.Sort(t.main.listedUnits)
	return t.newUnitMap(offsets, spans, nil)
}

// readRoots indexes the units that .debug_aranges leaves out: Clang writes none
// by default, and a program may mix compilers.
func (t *Table) readRoots() *unitMap {
	f := t.main
	extents, err := f.findUnits(math.MaxUint64)
	firstErr := cmp.Or(err, f.info.err())
	var offsets []uint64
	var spans []span
	for _, b := range extents {
		if _, listed := slices.BinarySearch(f.listedUnits, b.start); listed {
			continue
		}
		more, err := f.appendUnitSpans(spans, b.start, int32(len(offsets)))
		if err != nil {
			if firstErr == nil {
				firstErr = unitError(b.start, err)
			}
			continue
		}
		spans = more
		offsets = append(offsets, b.start)
	}
	if firstErr != nil {
		firstErr = fmt.Errorf("the address may be in a damaged unit: %w", firstErr)
	}
	return t.newUnitMap(offsets, spans, firstErr)
}

// appendUnitSpans appends the code that the unit at offset covers.
func (f *file) appendUnitSpans(spans []span, offset uint64, id int32) ([]span, error) {
	u, err := f.unitAt(offset)
	if err != nil {
		return nil, err
	}
	var root entry
	if err := u.rootEntry(&root); err != nil {
		return spans, err
	}
	if root.tag != tagCompileUnit && root.tag != tagSkeletonUnit {
		return spans, nil
	}
	if root.has(atRanges) || root.has(atHighPC) {
		return u.appendSpans(spans, &root, id)
	}
	// DWARF 2 has no DW_AT_ranges for code in several sections, so only the line
	// table says where that code is.
	lines, err := u.readLines(&root)
	if err != nil || lines == nil {
		return spans, err
	}
	for _, s := range lines.sequences {
		spans = append(spans, span{s.base, s.end, id})
	}
	return spans, nil
}
