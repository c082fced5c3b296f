package dwarf

import (
	"cmp"
	"fmt"
	"slices"
	"unsafe"
)

// A unit is the header of a unit and what its root entry says about the others.
type unit struct {
	format
	file    *file
	offset  uint64
	data    []byte // from the header on
	root    uint32 // offset of the root entry in data
	kind    uint8  // DW_UT_*
	dwoID   uint64
	abbrevs *abbrevTable
	err     error // why the rest is unusable

	language       uint64
	base           uint64 // of range lists
	addrBase       uint64
	strOffsetsBase uint64
	rangesBase     uint64 // DW_AT_rnglists_base, or DW_AT_GNU_ranges_base in a split unit
	split          bool

	// These are built on first use.
	scopes  *scopeTree
	trees   map[uint32]*callTree      // of functions in several pieces
	callees map[uint32]*foundFunction // by call.origin
}

// unitAt returns the unit whose header is at offset.
func (f *file) unitAt(offset uint64) (*unit, error) {
	u := f.units[offset]
	if u == nil {
		u = &unit{file: f, offset: offset, split: f != f.table.main && f != f.table.sup}
		if u.err = u.readHeader(); u.err == nil {
			u.err = u.readRoot()
		}
		f.units[offset] = u
		f.table.keep(int(unsafe.Sizeof(*u)+unsafe.Sizeof(*u.abbrevs)) + 2*mapEntrySize)
	}
	return u, u.err
}

// readHeader reads the header of 7.5.1.
func (u *unit) readHeader() error {
	data, r, offsetSize, err := u.file.info.contribution(u.offset)
	if err != nil {
		return err
	}
	u.data, u.offsetSize, u.version, u.kind = data, offsetSize, r.U16(), utCompile
	var abbrevOffset uint64
	switch u.version {
	case 2, 3, 4:
		abbrevOffset, u.addrSize = sized(&r, offsetSize), r.U8()
	case 5:
		u.kind, u.addrSize, abbrevOffset = r.U8(), r.U8(), sized(&r, offsetSize)
	default:
		return fmt.Errorf("its version is %d, not 2 to 5", u.version)
	}
	switch u.kind {
	case utCompile, utPartial:
	case utSkeleton, utSplitCompile:
		u.dwoID = r.U64()
	case utType, utSplitType:
		r.Skip(8 + uint64(offsetSize))
	default:
		return fmt.Errorf("its type %#x is unknown", u.kind)
	}
	if r.Failed() {
		return errTruncated
	}
	if u.addrSize != 4 && u.addrSize != 8 {
		return fmt.Errorf("its addresses have %d bytes", u.addrSize)
	}
	u.root = uint32(r.Pos())
	u.abbrevs = u.file.abbrevTable(abbrevOffset, u.format)
	return nil
}

func (u *unit) rootEntry(e *entry) error { return place{u, u.root}.read(e) }

func (u *unit) readRoot() error {
	var e entry
	if err := u.rootEntry(&e); err != nil {
		return err
	}
	u.language = e.number(atLanguage)
	if e.has(atGNUDwoID) {
		u.dwoID = e.number(atGNUDwoID)
	}
	if u.split {
		// The bases are implied: past the header of each section (7.26, 7.28).
		if u.version >= 5 {
			u.strOffsetsBase = lengthSize(u.offsetSize) + 4
			u.rangesBase = lengthSize(u.offsetSize) + 8
		}
		return nil
	}
	u.addrBase, u.strOffsetsBase, u.rangesBase = e.number(atAddrBase), e.number(atStrOffsetsBase), e.number(atRnglistsBase)
	var err error
	if e.has(atLowPC) {
		u.base, err = u.address(e.values[atLowPC])
	}
	return err
}

// An extent is the bytes of one unit in .debug_info.
type extent struct{ start, end uint64 }

// findUnits extends f.bounds to the unit that holds offset. Past a damaged
// length it goes on from the next unit that .debug_aranges knows.
func (f *file) findUnits(offset uint64) {
	for f.boundsEnd <= offset && len(f.info.from(f.boundsEnd, 1)) > 0 {
		start := f.boundsEnd
		size, offsetSize, err := f.info.contributionSize(start)
		next, _ := slices.BinarySearch(f.knownUnits, start+1)
		if err == nil && next < len(f.knownUnits) && f.knownUnits[next] < start+size {
			err = fmt.Errorf("it overlaps the unit at %#x", f.knownUnits[next])
		}
		if err == nil {
			f.boundsEnd += size
			if size > lengthSize(offsetSize) { // or else it is padding
				f.bounds = append(f.bounds, extent{start, f.boundsEnd})
			}
			continue
		}
		f.boundsErr = cmp.Or(f.boundsErr, unitError(start, err))
		if next == len(f.knownUnits) {
			return
		}
		f.boundsEnd = f.knownUnits[next]
	}
}

// unitAround returns the unit that holds the entry at offset.
func (f *file) unitAround(offset uint64) (*unit, error) {
	f.findUnits(offset)
	i, _ := slices.BinarySearchFunc(f.bounds, offset, func(e extent, offset uint64) int {
		return cmp.Compare(e.end-1, offset)
	})
	if i == len(f.bounds) || f.bounds[i].start > offset {
		return nil, fmt.Errorf("the reference %#x leads to no unit", offset)
	}
	return f.unitAt(f.bounds[i].start)
}
