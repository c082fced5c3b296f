package dwarf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
)

// A directory tells which unit covers an address.
type directory struct {
	units []directoryUnit
	index index
	err   error // why a unit may be missing
}

type directoryUnit struct {
	offset uint64
	code   atomic.Pointer[unitCode]
}

// codeAt returns the code of the unit that covers addr, or nil.
func (t *Table) codeAt(addr uint64) (*unitCode, error) {
	d := lazily(t, &t.listed, t.readAranges)
	id := d.index.find(addr)
	if id == none {
		d = lazily(t, &t.unlisted, t.readRoots)
		if id = d.index.find(addr); id == none {
			return nil, d.err
		}
	}
	u := &d.units[id]
	return lazily(t, &u.code, func() *unitCode { return t.readCode(u.offset) }), nil
}

// newDirectory indexes spans, whose ids are positions in offsets.
func (t *Table) newDirectory(offsets []uint64, spans []span, err error) *directory {
	d := &directory{units: make([]directoryUnit, len(offsets)), index: t.newIndex(spans, narrowest), err: err}
	for i, offset := range offsets {
		d.units[i].offset = offset
	}
	t.keep(sizeOf(d.units))
	return d
}

// readAranges reads .debug_aranges (6.1.2). A set that is damaged is left out,
// so that its unit is found by its root entry.
func (t *Table) readAranges() *directory {
	var offsets []uint64
	var spans []span
	s := t.main.aranges
	for offset := uint64(0); len(s.from(offset, math.MaxUint64)) > 0; {
		data, r, offsetSize, err := s.contribution(offset)
		if err != nil {
			break
		}
		offset += uint64(len(data))
		version, unitOffset, addrSize, segmentSize := r.U16(), sized(&r, offsetSize), r.U8(), r.U8()
		if version != 2 || addrSize != 4 && addrSize != 8 || segmentSize != 0 {
			continue
		}
		tuple := 2 * int(addrSize)
		r.Skip(uint64(-r.Pos() & (tuple - 1)))
		before := len(spans)
		// A pair of zeros ends the set, but is also what discarded code leaves.
		for r.Len() >= tuple {
			start, size := sized(&r, addrSize), sized(&r, addrSize)
			spans = t.appendLive(spans, span{start, start + size, int32(len(offsets))}, addrSize)
		}
		if len(spans) > before {
			offsets = append(offsets, unitOffset)
		}
	}
	t.main.knownUnits = slices.Clone(offsets)
	slices.Sort(t.main.knownUnits)
	return t.newDirectory(offsets, spans, nil)
}

// readRoots indexes the units that .debug_aranges leaves out: Clang writes none
// by default, and a program may mix compilers.
func (t *Table) readRoots() *directory {
	f := t.main
	f.findUnits(math.MaxUint64)
	firstErr := cmp.Or(f.boundsErr, f.info.err)
	var offsets []uint64
	var spans []span
	for _, b := range f.bounds {
		if _, listed := slices.BinarySearch(f.knownUnits, b.start); listed {
			continue
		}
		more, err := f.appendUnitSpans(spans, b.start, int32(len(offsets)))
		if err != nil {
			if firstErr == nil {
				firstErr = unitError(b.start, err)
			}
			continue
		}
		spans, offsets = more, append(offsets, b.start)
	}
	if firstErr != nil {
		firstErr = fmt.Errorf("the address may be in a damaged unit: %w", firstErr)
	}
	return t.newDirectory(offsets, spans, firstErr)
}

func (f *file) appendUnitSpans(spans []span, offset uint64, id int32) ([]span, error) {
	u, err := f.unitAt(offset)
	if err != nil {
		return nil, err
	}
	var root entry
	if err := u.rootEntry(&root); err != nil || root.tag != tagCompileUnit && root.tag != tagSkeletonUnit {
		return spans, err
	}
	if root.has(atRanges) || root.has(atHighPC) {
		return u.appendSpans(spans, &root, id)
	}
	// DWARF 2 has no DW_AT_ranges for code in several sections.
	lines, err := u.readLines(&root)
	if err != nil || lines == nil {
		return spans, err
	}
	for _, s := range lines.sequences {
		spans = append(spans, span{s.base, s.end, id})
	}
	return spans, nil
}
