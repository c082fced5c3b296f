package dumpfile

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sort"

	"example.com/unspool/internal/base/binread"
)

// A Range is memory that the file holds.
type Range struct {
	Start, End uint64
	rva        uint64
}

// addRange notes that the memory at start is at l, as far as the file has that.
func (f *File) addRange(start uint64, l location) {
	// A stack that could not be copied may have a size, but no place.
	if size := min(f.present(l), ^start); size > 0 && l.rva != 0 {
		f.ranges = append(f.ranges, Range{Start: start, End: start + size, rva: l.rva})
	}
}

// readMemory adds both lists of memory to the stacks, which are as a rule in them too.
func (f *File) readMemory() error {
	const descriptorSize = 16
	r, err := f.list(memoryListStream, descriptorSize, maxRanges, "ranges of memory")
	if err != nil {
		return err
	}
	for r.Len() > 0 {
		f.addRange(r.U64(), readLocation(&r))
	}

	// In a MINIDUMP_MEMORY64_LIST the ranges' bytes follow one another from one RVA.
	r = binread.New(f.stream(memory64ListStream))
	count, rva := r.U64(), r.U64()
	if count > maxRanges {
		return fmt.Errorf("the minidump has %d ranges of memory, more than the limit of %d", count, maxRanges)
	}
	for range min(count, uint64(r.Len())/descriptorSize) {
		start, size := r.U64(), r.U64()
		f.addRange(start, location{rva, size})
		rva += min(size, ^rva)
	}
	f.ranges = withoutOverlaps(f.ranges)
	return nil
}

// withoutOverlaps sorts ranges in place. Where they overlap, the one that starts lower wins.
func withoutOverlaps(ranges []Range) []Range {
	slices.SortStableFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	out := ranges[:0]
	var end uint64
	for _, r := range ranges {
		if r.End <= end {
			continue
		}
		if r.Start < end {
			r.rva += end - r.Start
			r.Start = end
		}
		out = append(out, r)
		end = r.End
	}
	return out
}

// From returns the ranges that end above addr, in order.
func (f *File) From(addr uint64) []Range {
	return f.ranges[sort.Search(len(f.ranges), func(i int) bool { return f.ranges[i].End > addr }):]
}

// ReadMemory implements machine.Memory.
func (f *File) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for _, r := range f.From(addr) {
		at := addr + uint64(n)
		if n == len(p) || r.Start > at {
			break
		}
		want := int(min(uint64(len(p)-n), r.End-at))
		got, err := f.r.ReadAt(p[n:n+want], int64(r.rva+(at-r.Start)))
		n += got
		if got < want {
			return n, err
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
