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
	first    int // the bucket of counts[0]
	counts   []uint64
	total    uint64
	min, max uint64
}

// bucketOf numbers buckets as a floating-point format does: an exponent, and then
// the stepBits bits that follow the leading one.
func bucketOf(v uint64) int {
	shift := max(bits.Len64(v)-stepBits-1, 0)
	return (shift << stepBits) + int(v>>shift)
}

func middleOf(bucket int) uint64 {
	shift := max((bucket>>stepBits)-1, 0)
	least := uint64(bucket-(shift<<stepBits)) << shift
	width := uint64(1) << shift
	return least + width/2
}

func (h *histogram) add(v uint64) {
	h.addBucket(bucketOf(v), 1, v, v)
}

// addBucket counts n values in bucket b, none of them outside least and greatest.
func (h *histogram) addBucket(b int, n, least, greatest uint64) {
	if len(h.counts) == 0 {
		h.first = b
		h.min = least
	}
	if b < h.first {
		h.counts = slices.Insert(h.counts, 0, make([]uint64, h.first-b)...)
		h.first = b
	}
	for b-h.first >= len(h.counts) {
		h.counts = append(h.counts, 0)
	}
	h.counts[b-h.first] += n
	h.total += n
	h.min = min(h.min, least)
	h.max = max(h.max, greatest)
}

// percentile estimates the least value that p percent of all do not exceed.
func (h *histogram) percentile(p uint64) uint64 {
	rank := (h.total*p + 99) / 100
	if rank >= h.total {
		return h.max // which is exact
	}
	var seen uint64
	for i, n := range h.counts {
		seen += n
		if seen >= rank {
			return min(max(middleOf(h.first+i), h.min), h.max)
		}
	}
	return h.max
}
