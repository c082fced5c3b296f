package dwarfcfi

import "math/bits"

// buckets cut the addresses of .eh_frame_hdr's table into equal parts. They spare
// most of a binary search, each step of which may be mispredicted.
type buckets struct {
	low   int64
	shift uint8
	// first[b] is the last entry that starts at or below the start of bucket b.
	first []uint32
}

const (
	entriesPerBucket = 4
	// Making the buckets takes about as long as one search for so many entries. They
	// are made once the searches have taken as long, which a single stack never does.
	entriesPerSearch = 128
)

// narrowSearch returns the n entries from low on, among which is the last that
// starts at or below target, if any does.
func (t *Table) narrowSearch(target int64) (low, n int) {
	n = len(t.search) / searchEntrySize
	x := t.buckets.Load()
	if x == nil {
		if n >= entriesPerSearch && int(t.searches.Add(1)) == n/entriesPerSearch {
			t.buckets.Store(t.makeBuckets(n))
		}
		return 0, n
	}
	b := uint64(target-x.low) >> x.shift
	if b >= uint64(len(x.first)-1) {
		return 0, n
	}
	return int(x.first[b]), int(x.first[b+1]-x.first[b]) + 1
}

// makeBuckets may be given a table that is out of order. A search then finds a wrong
// FDE or none, as it would without them.
func (t *Table) makeBuckets(n int) *buckets {
	low := t.searchField(0)
	extent := uint64(max(t.searchField((n-1)*searchEntrySize)-low, 0))
	shift := uint8(bits.Len64(extent / uint64(n/entriesPerBucket)))
	x := &buckets{low: low, shift: shift, first: make([]uint32, extent>>shift+1)}
	// Each entry marks the first bucket that starts at or above it. This has no
	// branch that depends on the addresses.
	for i := range n {
		b := (uint64(t.searchField(i*searchEntrySize)-low) + 1<<shift - 1) >> shift
		if b < uint64(len(x.first)) {
			x.first[b] = uint32(i)
		}
	}
	for b := 1; b < len(x.first); b++ {
		x.first[b] = max(x.first[b], x.first[b-1])
	}
	t.charge(4 * len(x.first))
	return x
}
