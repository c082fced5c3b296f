package dwarf

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"example.com/unspool/internal/base/binread"
)

func maxAddress(addrSize uint8) uint64 { return math.MaxUint64 >> (64 - 8*addrSize) }

// isLive reports whether addr can be the start of code. For code that they
// discard, linkers write 0, 1, -1 or -2; gold adds the offset in its section.
func (t *Table) isLive(addr uint64, addrSize uint8) bool {
	return addr >= t.opts.CodeStart && addr < maxAddress(addrSize)-1
}

// appendLive appends s unless it is empty or its code was discarded.
func (t *Table) appendLive(spans []span, s span, addrSize uint8) []span {
	if s.start < s.end && t.isLive(s.start, addrSize) {
		return append(spans, s)
	}
	return spans
}

// appendSpans appends the code that e covers (2.17).
func (u *unit) appendSpans(spans []span, e *entry, id int32) ([]span, error) {
	if e.has(atRanges) {
		return u.appendList(spans, e.values[atRanges], id)
	}
	if !e.has(atLowPC) || !e.has(atHighPC) {
		return spans, nil
	}
	start, err := u.address(e.values[atLowPC])
	if err != nil {
		return spans, err
	}
	// DW_AT_high_pc is a size if it is a constant, and otherwise an address (2.17.2).
	end := start + e.values[atHighPC].n
	if e.values[atHighPC].class != classConstant {
		end, err = u.address(e.values[atHighPC])
		if err != nil {
			return spans, err
		}
	}
	return u.file.table.appendLive(spans, span{start, end, id}, u.addrSize), nil
}

// appendList appends the ranges of the list that v, a DW_AT_ranges, refers to.
func (u *unit) appendList(spans []span, v value, id int32) ([]span, error) {
	t := u.file.table
	s, offset := u.file.rnglists, v.n
	switch {
	case v.class == classRangeIndex:
		relative, err := s.element(u.rangesBase, v.n, u.offsetSize)
		if err != nil {
			return spans, err
		}
		offset = u.rangesBase + relative
	case v.class != classConstant:
		return spans, errors.New("a range list has the wrong form")
	case u.version < 5:
		// Before DWARF 5, even a split unit's lists are in the program.
		s, offset = t.main.ranges, u.rangesBase+v.n
	}
	var l rangeList
	err := s.scan(offset, func(data []byte) error {
		l = rangeList{unit: u, r: binread.New(data), spans: spans, id: id, base: u.base}
		if u.version < 5 {
			l.readPairs()
		} else {
			l.readEntries()
		}
		if l.r.Failed() {
			l.err = errTruncated
		}
		return cmp.Or(t.countWork(8*l.r.Pos()), l.err)
	})
	return l.spans, err
}

// A rangeList reads one range list into spans.
type rangeList struct {
	unit      *unit
	r         binread.Reader
	spans     []span
	id        int32
	base      uint64
	discarded bool // the base was set to discarded code
	err       error
}

func (l *rangeList) setBase(addr uint64) {
	l.base = addr
	l.discarded = !l.unit.file.table.isLive(addr, l.unit.addrSize)
}

func (l *rangeList) add(start, end uint64) {
	l.spans = l.unit.file.table.appendLive(l.spans, span{start, end, l.id}, l.unit.addrSize)
}

func (l *rangeList) addRelative(start, end uint64) {
	if !l.discarded {
		l.add(l.base+start, l.base+end)
	}
}

// direct reads an address.
func (l *rangeList) direct() uint64 { return readUint(&l.r, l.unit.addrSize) }

// indexed reads an index into .debug_addr, and returns the address there.
func (l *rangeList) indexed() uint64 {
	addr, err := l.unit.address(value{classAddrIndex, l.r.ULEB()})
	l.err = cmp.Or(l.err, err)
	return addr
}

// readPairs reads a list in .debug_ranges (DWARF 4, 2.17.3).
func (l *rangeList) readPairs() {
	for {
		start := l.direct()
		end := l.direct()
		endOfList := start == 0 && end == 0
		switch {
		case endOfList || l.r.Failed():
			return
		case start == maxAddress(l.unit.addrSize): // a base address selection entry
			l.setBase(end)
		default:
			l.addRelative(start, end)
		}
	}
}

// readEntries reads a list in .debug_rnglists (2.17.3).
func (l *rangeList) readEntries() {
	for l.err == nil {
		switch kind := l.r.U8(); kind {
		case rleEndOfList:
			return
		case rleBaseAddressx:
			l.setBase(l.indexed())
		case rleBaseAddress:
			l.setBase(l.direct())
		case rleOffsetPair:
			l.addRelative(l.r.ULEB(), l.r.ULEB())
		case rleStartxEndx:
			l.add(l.indexed(), l.indexed())
		case rleStartEnd:
			l.add(l.direct(), l.direct())
		case rleStartxLength:
			start := l.indexed()
			l.add(start, start+l.r.ULEB())
		case rleStartLength:
			start := l.direct()
			l.add(start, start+l.r.ULEB())
		default:
			l.err = fmt.Errorf("a range list has an entry of the unknown kind %#x", kind)
		}
	}
}
