package main

import (
	"math/bits"
	"slices"
)

// stepBits divides each doubling into 8 buckets, so that the middle of a bucket
// is within 1/16 of any value in it.
const stepBits = 3

// A histogram counts durations on a log scale. It stores only the buckets from
// its least value to its greatest.
type histogram struct {
	first    int
	counts   []uint64
	total    uint64
	min, max uint64
}

func bucketOf(v uint64) int {
	shift := max(bits.Len64(v)-stepBits-1, 0)
	return shift<<stepBits + int(v>>shift)
}

func middleOf(bucket int) uint64 {
	shift := max(bucket>>stepBits-1, 0)
	return uint64(bucket-shift<<stepBits)<<shift + 1<<shift/2
}

func (h *histogram) add(v uint64) {
	b := bucketOf(v)
	if h.total == 0 {
		h.first, h.min = b, v
	}
	if b < h.first {
		h.counts, h.first = slices.Insert(h.counts, 0, make([]uint64, h.first-b)...), b
	}
	for b-h.first >= len(h.counts) {
		h.counts = append(h.counts, 0)
	}
	h.counts[b-h.first]++
	h.total++
	h.min, h.max = min(h.min, v), max(h.max, v)
}

// percentile estimates the least value that p percent of all do not exceed.
func (h *histogram) percentile(p uint64) uint64 {
	rank := (h.total*p + 99) / 100
	var seen uint64
	for i, n := range h.counts {
		if seen += n; seen >= rank && rank < h.total {
			return min(max(middleOf(h.first+i), h.min), h.max)
		}
	}
	return h.max
}
