package dwarf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"unsafe"

	"example.com/unspool/internal/base/binread"
)

// openSplit returns the split unit that the skeleton u stands for (3.1.3). It
// tries each file that may hold it, and reports the first failure if none does.
func (u *unit) openSplit(root *entry) (*unit, error) {
	t := u.file.table
	name, nameErr := u.text(root, atDwoName)
	compDir, dirErr := u.text(root, atCompDir)
	if err := cmp.Or(nameErr, dirErr); err != nil {
		return nil, err
	}
	var failure error
	if t.opts.Split != nil {
		for src, err := range t.opts.Split(string(name), string(compDir), u.dwoID) {
			var split *unit
			if err == nil && src != nil {
				split, err = t.findSplit(src, u.dwoID)
			}
			if split != nil {
				split.inheritBases(u, root)
				return split, nil
			}
			failure = cmp.Or(failure, err)
		}
	}
	return nil, fmt.Errorf("split unit %s: %w", name, cmp.Or(failure, fs.ErrNotExist))
}

// inheritBases gives a split unit the bases that only the linker could fill in,
// which therefore stand in the root entry of its skeleton.
func (u *unit) inheritBases(skeleton *unit, root *entry) {
	u.base = skeleton.base
	u.addrBase = skeleton.addrBase
	if u.version < 5 {
		u.rangesBase = root.number(atGNURangesBase)
	}
}

// findSplit returns the unit with the given id in a .dwo or .dwp file, or nil if
// a package does not list it.
func (t *Table) findSplit(src Source, id uint64) (*unit, error) {
	f := t.newFile(src, ".dwo")
	index, err := src.Prefix(".debug_cu_index", math.MaxUint64)
	if err != nil {
		return nil, err
	}
	if len(index) > 0 {
		if found, err := f.selectPackageUnit(index, id); !found {
			return nil, err
		}
	}
	extents, failure := f.findUnits(math.MaxUint64)
	for _, b := range extents {
		u, err := f.unitAt(b.start)
		if err == nil && u.dwoID == id && u.kind != utSplitType {
			const sectionsInFile = 10
			t.charge(int(unsafe.Sizeof(*f)) + sectionsInFile*int(unsafe.Sizeof(*f.info)))
			return u, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, cmp.Or(failure, f.info.err(), fmt.Errorf("the file is from another build: it has no unit with the ID %#x", id))
}

var errPackageIndex = errors.New(".debug_cu_index is damaged")

// selectPackageUnit cuts the sections of a .dwp file down to one unit's part of
// each, after which it reads as a .dwo file does. The index, of version 2 or 5
// (7.3.5.3), has a row for each unit and a column for each section, and a hash
// table that leads from a unit's ID to its row.
func (f *file) selectPackageUnit(index []byte, id uint64) (found bool, err error) {
	r := binread.New(index)
	version := r.U16()
	r.Skip(2) // padding
	columns := uint64(r.U32())
	units := uint64(r.U32())
	slots := uint64(r.U32())

	// There are 8 kinds of section. The limit keeps the sizes below from overflowing.
	const maxColumns = 16
	knownVersion := version == 2 || version == 5
	powerOfTwo := slots&(slots-1) == 0
	if !knownVersion || !powerOfTwo || columns > maxColumns {
		return false, errPackageIndex
	}
	ids := r.Bytes(8 * slots)
	rows := r.Bytes(4 * slots)
	kinds := r.Bytes(4 * columns)
	offsets := r.Bytes(4 * columns * units)
	sizes := r.Bytes(4 * columns * units)
	if r.Failed() {
		return false, errPackageIndex
	}
	row := findRow(ids, rows, id)
	if row == 0 {
		return false, nil
	}
	if row > units {
		return false, errPackageIndex
	}
	sections := map[uint64]*section{sectInfo: f.info, sectAbbrev: f.abbrev, sectStrOffsets: f.strOffsets}
	if version == 5 {
		sections[sectRnglists] = f.rnglists
	}
	for column := range columns {
		s := sections[uint32At(kinds, column)]
		if s == nil {
			continue
		}
		cell := (row-1)*columns + column
		part, err := s.slice(uint32At(offsets, cell), uint32At(sizes, cell))
		if err != nil {
			return false, err
		}
		s.fetched.Store(&prefix{data: part, whole: true})
	}
	return true, nil
}

// findRow probes a package's hash table. Rows are numbered from 1, and 0 means
// that the unit is not there.
func findRow(ids, rows []byte, id uint64) uint64 {
	slots := uint64(len(ids) / 8)
	slot, step := id, id>>32|1
	for range slots {
		slot &= slots - 1
		if row := uint32At(rows, slot); row == 0 || binary.LittleEndian.Uint64(ids[8*slot:]) == id {
			return row
		}
		slot += step
	}
	return 0
}

func uint32At(table []byte, i uint64) uint64 { return uint64(binary.LittleEndian.Uint32(table[4*i:])) }
