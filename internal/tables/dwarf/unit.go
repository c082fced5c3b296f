package dwarf

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A unit holds the header of a unit, and the attributes of its root entry that
// are needed to read its other entries.
type unit struct {
	format
	file    *file
	offset  uint64 // of the header in .debug_info
	data    []byte // from the header on
	root    uint32 // offset of the root entry in data
	kind    uint8  // DW_UT_*
	dwoID   uint64 // pairs a skeleton with its split unit
	abbrevs *abbrevTable
	err     error // why the unit is unusable

	language       uint64
	base           uint64 // the address that range lists count from
	addrBase       uint64
	strOffsetsBase uint64
	rangesBase     uint64 // DW_AT_rnglists_base, or DW_AT_GNU_ranges_base in a split unit
	strOffsetSize  uint8  // of an element of .debug_str_offsets

	scopes  atomic.Pointer[scopeTree]
	scoping sync.Mutex // held while scopes is built
}

// unitAt returns the unit whose header is at offset.
func (f *file) unitAt(offset uint64) (*unit, error) {
	u := f.units.get(offset)
	if u == nil {
		u = &unit{file: f, offset: offset}
		u.err = u.readHeader()
		if u.err == nil {
			u.err = u.readRoot()
		}
		f.table.charge(int(unsafe.Sizeof(*u)+unsafe.Sizeof(*u.abbrevs)) + 2*mapEntrySize)
		u = f.units.add(offset, u)
	}
	return u, u.err
}

// readHeader reads the header of 7.5.1.
func (u *unit) readHeader() error {
	data, r, offsetSize, err := u.file.info.contribution(u.offset)
	if err != nil {
		return err
	}
	u.data = data
	u.offsetSize = offsetSize
	u.version = r.U16()
	var abbrevOffset uint64
	switch u.version {
	case 2, 3, 4:
		u.kind = utCompile
		abbrevOffset = readUint(&r, offsetSize)
		u.addrSize = r.U8()
	case 5:
		u.kind = r.U8()
		u.addrSize = r.U8()
		abbrevOffset = readUint(&r, offsetSize)
	default:
		return fmt.Errorf("its version is %d, not 2 to 5", u.version)
	}
	switch u.kind {
	case utCompile, utPartial:
		// The header has no more fields.
	case utSkeleton, utSplitCompile:
		u.dwoID = r.U64()
	case utType, utSplitType:
		r.Skip(8 + uint64(offsetSize)) // type_signature and type_offset
	default:
		return fmt.Errorf("its type %#x is unknown", u.kind)
	}
	if r.Failed() {
		return errTruncated
	}
	if !isAddrSize(u.addrSize) {
		return fmt.Errorf("its addresses have %d bytes", u.addrSize)
	}
	u.root = uint32(r.Pos())
	u.abbrevs = u.file.abbrevTable(abbrevOffset, u.format)
	return nil
}

func isAddrSize(size uint8) bool { return size == 4 || size == 8 }

func (u *unit) rootEntry(e *entry) error { return entryRef{u, u.root}.read(e) }

// readRoot takes the unit's language and bases from its root entry (3.1.1).
func (u *unit) readRoot() error {
	var e entry
	if err := u.rootEntry(&e); err != nil {
		return err
	}
	u.language = e.number(atLanguage)
	if e.has(atGNUDwoID) {
		u.dwoID = e.number(atGNUDwoID)
	}
	u.strOffsetSize = u.offsetSize
	if u.file.split {
		// The bases are implied: past the header of each section (7.26, 7.28).
		if u.version >= 5 {
			u.strOffsetSize = u.file.strOffsets.offsetSize()
			u.strOffsetsBase = lengthSize(u.strOffsetSize) + 4
			u.rangesBase = lengthSize(u.offsetSize) + 8
		}
		return nil
	}
	u.addrBase = e.number(atAddrBase)
	u.strOffsetsBase = e.number(atStrOffsetsBase)
	u.rangesBase = e.number(atRnglistsBase)
	var err error
	if e.has(atLowPC) {
		u.base, err = u.address(e.values[atLowPC])
	}
	return err
}

// An extent is the bytes of one unit in .debug_info.
type extent struct{ start, end uint64 }

// findUnits extends f.extents to the unit that holds offset. Units lie end to
// end, so a damaged length hides all that follow; the search then goes on from
// the next unit that .debug_aranges lists. It returns the extents so far, to which a
// later call only appends, and the first damage.
func (f *file) findUnits(offset uint64) ([]extent, error) {
	f.finding.Lock()
	defer f.finding.Unlock()
	for f.extentsEnd <= offset && len(f.info.from(f.extentsEnd, 1)) > 0 {
		start := f.extentsEnd
		size, offsetSize, err := f.info.contributionSize(start)
		next, _ := slices.BinarySearch(f.listedUnits, start+1)
		if err == nil && next < len(f.listedUnits) && f.listedUnits[next] < start+size {
			err = fmt.Errorf("it overlaps the unit at %#x", f.listedUnits[next])
		}
		if err == nil {
			f.extentsEnd += size
			isPadding := size == lengthSize(offsetSize)
			if !isPadding {
				f.extents = append(f.extents, extent{start, f.extentsEnd})
			}
			continue
		}
		f.extentsErr = cmp.Or(f.extentsErr, unitError(start, err))
		if next == len(f.listedUnits) {
			break
		}
		f.extentsEnd = f.listedUnits[next]
	}
	return f.extents, f.extentsErr
}

// unitAround returns the unit that holds the entry at offset.
func (f *file) unitAround(offset uint64) (*unit, error) {
	extents, _ := f.findUnits(offset) // damage matters only if it hides this unit
	i, _ := slices.BinarySearchFunc(extents, offset, func(e extent, offset uint64) int {
		return cmp.Compare(e.end-1, offset)
	})
	if i == len(extents) || extents[i].start > offset {
		return nil, fmt.Errorf("the reference %#x leads to no unit", offset)
	}
	return f.unitAt(extents[i].start)
}
