package dwarf

import (
	"fmt"
	"unsafe"
)

// Entries may share a range list, and units a line program or abbreviations,
// so a small file could describe tables of any size. Real ones come to about
// the size of their sections. A Table therefore stops once its work passes
// freeWork plus maxExpansion times the bytes of sections that it has loaded.
const (
	maxExpansion = 64
	freeWork     = 16 << 20
)

var errExpansion = fmt.Errorf("the tables exceed the limit of %d times the size of their sections", maxExpansion)

// countWork accounts for work that is proportional to bytes, and fails once
// there has been too much.
func (t *Table) countWork(bytes int) error {
	if t.work.Add(int64(bytes)) > freeWork+maxExpansion*t.loaded.Load() {
		return errExpansion
	}
	return nil
}

// charge accounts for heap memory that stays with the Table.
func (t *Table) charge(bytes int) {
	if t.opts.Charge != nil {
		t.opts.Charge(int64(bytes))
	}
}

// mapEntrySize is a rough cost of one entry in a small-keyed map.
const mapEntrySize = 48

// sizeOf returns the bytes of heap behind s.
func sizeOf[T any](s []T) int {
	var element T
	return cap(s) * int(unsafe.Sizeof(element))
}
