package dwarf

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"example.com/unspool/internal/base/binread"
)

// A file is the sections of the program, of its supplement or of a split unit.
type file struct {
	table *Table

	info, abbrev, aranges, line    *section
	str, lineStr, strOffsets, addr *section
	ranges, rnglists               *section

	split   bool                    // it is a .dwo or .dwp file
	units   sharedMap[uint64, unit] // by offset
	abbrevs sharedMap[abbrevKey, abbrevTable]

	finding    sync.Mutex // guards the extents
	extents    []extent   // the units found so far, in order; see findUnits
	extentsEnd uint64     // where the search for units goes on
	extentsErr error      // the first header that was damaged

	// listedUnits is the sorted offsets of the units in .debug_aranges. It is set
	// before any unit is read.
	listedUnits []uint64
}

// newFile returns the file whose sections have the usual names plus suffix,
// which is ".dwo" for a split unit.
func (t *Table) newFile(src Source, suffix string) *file {
	named := func(name string) *section {
		s := &section{table: t, src: src, name: name + suffix}
		s.fetched.Store(&nothingFetched)
		return s
	}
	return &file{
		table:      t,
		info:       named(".debug_info"),
		abbrev:     named(".debug_abbrev"),
		aranges:    named(".debug_aranges"),
		line:       named(".debug_line"),
		str:        named(".debug_str"),
		lineStr:    named(".debug_line_str"),
		strOffsets: named(".debug_str_offsets"),
		addr:       named(".debug_addr"),
		ranges:     named(".debug_ranges"),
		rnglists:   named(".debug_rnglists"),
		split:      suffix != "",
	}
}

// A section is fetched only as far as it is read, since inflating a whole one
// costs more than anything else that a first lookup does.
type section struct {
	table *Table
	src   Source
	name  string

	fetched  atomic.Pointer[prefix]
	fetching sync.Mutex
}

// A prefix is the part of a section that has been fetched. It never changes.
type prefix struct {
	data  []byte
	whole bool  // there is no more to fetch
	err   error // why fetching stopped early
}

var nothingFetched prefix

func (p *prefix) reaches(end uint64) bool { return p.whole || uint64(len(p.data)) >= end }

func (p *prefix) from(offset uint64) []byte { return p.data[min(offset, uint64(len(p.data))):] }

var errTruncated = errors.New("it is cut short")

// from returns the bytes from offset on: at least n, unless the section ends.
func (s *section) from(offset, n uint64) []byte { return s.covering(offset, n).from(offset) }

// covering returns a prefix that has n bytes at offset, or else is whole.
func (s *section) covering(offset, n uint64) *prefix {
	end := offset + n
	if end < offset {
		end = math.MaxUint64
	}
	if p := s.fetched.Load(); p.reaches(end) {
		return p
	}
	return s.fetch(end)
}

func (s *section) fetch(end uint64) *prefix {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	old := s.fetched.Load()
	if old.reaches(end) {
		return old
	}
	data, err := s.src.Prefix(s.name, end)
	p := &prefix{data: old.data, whole: err != nil || uint64(len(data)) < end, err: err}
	if len(data) > len(old.data) {
		s.table.loaded.Add(int64(len(data) - len(old.data)))
		p.data = data
	}
	s.fetched.Store(p)
	return p
}

// err returns why fetching stopped early, if it has.
func (s *section) err() error { return s.fetched.Load().err }

// slice returns exactly n bytes at offset.
func (s *section) slice(offset, n uint64) ([]byte, error) {
	data := s.from(offset, n)
	if uint64(len(data)) < n {
		return nil, s.shortAt(offset)
	}
	return data[:n], nil
}

// shortAt returns the error for something at offset that the section does not
// hold all of.
func (s *section) shortAt(offset uint64) error {
	p := s.fetched.Load()
	if p.err != nil {
		return p.err
	}
	return fmt.Errorf("what starts at %#x in %s runs past its end at %#x", offset, s.name, len(p.data))
}

// scan runs parse on data of unknown length at offset. If parse reports
// errTruncated and the section has more, it runs again from the start.
func (s *section) scan(offset uint64, parse func(data []byte) error) error {
	n := uint64(256)
	for {
		p := s.covering(offset, n)
		data := p.from(offset)
		if err := parse(data); !errors.Is(err, errTruncated) {
			return err
		}
		if p.whole {
			return s.shortAt(offset)
		}
		n = 4 * uint64(len(data))
	}
}

// maxString bounds the search for the end of a name or path.
const maxString = 1 << 20

var errLongString = fmt.Errorf("a string exceeds the limit of %d bytes", maxString)

// cString returns the bytes at offset up to a NUL.
func (s *section) cString(offset uint64) (text []byte, err error) {
	err = s.scan(offset, func(data []byte) error {
		n := bytes.IndexByte(data[:min(len(data), maxString)], 0)
		switch {
		case n >= 0:
			text = data[:n]
			return nil
		case len(data) >= maxString:
			return errLongString
		}
		return errTruncated
	})
	return text, err
}

// element returns entry i of the table of size-byte numbers at base.
func (s *section) element(base, i uint64, size uint8) (uint64, error) {
	if i > math.MaxUint32 || base > math.MaxInt64 {
		return 0, fmt.Errorf("index %d is outside %s", i, s.name)
	}
	data, err := s.slice(base+i*uint64(size), uint64(size))
	r := binread.New(data)
	return readUint(&r, size), err
}

// contribution returns the unit at offset that starts with its own length
// (7.4), a Reader that is past that length, and the size of its offsets.
func (s *section) contribution(offset uint64) (data []byte, r binread.Reader, offsetSize uint8, err error) {
	size, offsetSize, err := s.contributionSize(offset)
	if err == nil {
		data, err = s.slice(offset, size)
	}
	r = binread.New(data)
	r.Skip(lengthSize(offsetSize))
	return data, r, offsetSize, err
}

// maxUnitSize lets offsets within a unit be 32-bit.
const maxUnitSize = math.MaxInt32

// The first four bytes of an initial length (7.2.2).
const (
	minReservedLength = 0xfffffff0
	dwarf64Length     = 0xffffffff // the length is in the next eight bytes
)

// contributionSize reads the initial length at offset. The size includes it.
func (s *section) contributionSize(offset uint64) (size uint64, offsetSize uint8, err error) {
	r := binread.New(s.from(offset, lengthSize(8)))
	length := uint64(r.U32())
	offsetSize = 4
	if length == dwarf64Length {
		length = r.U64()
		offsetSize = 8
	} else if length >= minReservedLength {
		return 0, 0, fmt.Errorf("the length at %#x in %s is the reserved value %#x", offset, s.name, length)
	}
	if r.Failed() {
		return 0, 0, s.shortAt(offset)
	}
	if length > maxUnitSize-lengthSize(offsetSize) {
		return 0, 0, fmt.Errorf("the length at %#x in %s exceeds the limit of %d bytes", offset, s.name, maxUnitSize)
	}
	return lengthSize(offsetSize) + length, offsetSize, nil
}

// offsetSize returns the size of offsets in the section's first contribution. That
// of string offsets need not be its unit's: once a package's strings pass 4 GiB,
// llvm-dwp gives 64-bit tables to 32-bit units.
func (s *section) offsetSize() uint8 {
	r := binread.New(s.from(0, 4))
	if r.U32() == dwarf64Length {
		return 8
	}
	return 4
}

// lengthSize returns the size of an initial length in 32-bit or 64-bit DWARF.
func lengthSize(offsetSize uint8) uint64 {
	if offsetSize == 8 {
		return 12
	}
	return 4
}

// readUint reads a number of 1, 2, 3, 4 or 8 bytes. It skips any other size, and
// returns 0.
func readUint(r *binread.Reader, size uint8) uint64 {
	switch size {
	case 1:
		return uint64(r.U8())
	case 2:
		return uint64(r.U16())
	case 3:
		return uint64(r.U16()) | uint64(r.U8())<<16
	case 4:
		return uint64(r.U32())
	case 8:
		return r.U64()
	}
	r.Skip(uint64(size))
	return 0
}
