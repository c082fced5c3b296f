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

// openSplit returns the unit that the skeleton u stands for (3.1.3).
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
				split.base, split.addrBase = u.base, u.addrBase
				if split.version < 5 {
					split.rangesBase = root.number(atGNURangesBase)
				}
				return split, nil
			}
			failure = cmp.Or(failure, err)
		}
	}
	return nil, fmt.Errorf("split unit %s: %w", name, cmp.Or(failure, fs.ErrNotExist))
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
		if found, err := f.narrow(index, id); !found {
			return nil, err
		}
	}
	f.findUnits(math.MaxUint64)
	failure := f.boundsErr
	for _, b := range f.bounds {
		u, err := f.unitAt(b.start)
		if err == nil && u.dwoID == id && u.kind != utSplitType {
			t.keep(int(unsafe.Sizeof(*f)) + 10*int(unsafe.Sizeof(*f.info)))
			return u, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, cmp.Or(failure, f.info.err, fmt.Errorf("the file is from another build: it has no unit with the ID %#x", id))
}

var errPackageIndex = errors.New(".debug_cu_index is damaged")

// narrow cuts the sections of a package down to one unit's part of each, by
// its index of version 2 or 5 (7.3.5.3).
func (f *file) narrow(index []byte, id uint64) (found bool, err error) {
	r := binread.New(index)
	version := r.U16()
	r.Skip(2)
	columns, units, slots := uint64(r.U32()), uint64(r.U32()), uint64(r.U32())
	const maxColumns = 16 // there are 8 kinds
	if version != 2 && version != 5 || slots&(slots-1) != 0 || columns > maxColumns {
		return false, errPackageIndex
	}
	ids, rows, kinds := r.Bytes(8*slots), r.Bytes(4*slots), r.Bytes(4*columns)
	offsets, sizes := r.Bytes(4*columns*units), r.Bytes(4*columns*units)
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
		if s := sections[word(kinds, column)]; s != nil {
			cell := (row-1)*columns + column
			if s.data, err = s.slice(word(offsets, cell), word(sizes, cell)); err != nil {
				return false, err
			}
			s.whole = true
		}
	}
	return true, nil
}

// findRow probes a package's hash table. Rows are numbered from 1.
func findRow(ids, rows []byte, id uint64) uint64 {
	slots := uint64(len(ids) / 8)
	slot, step := id, id>>32|1
	for range slots {
		slot &= slots - 1
		if row := word(rows, slot); row == 0 || binary.LittleEndian.Uint64(ids[8*slot:]) == id {
			return row
		}
		slot += step
	}
	return 0
}

func word(table []byte, i uint64) uint64 { return uint64(binary.LittleEndian.Uint32(table[4*i:])) }
