package addr2line

import (
	"bufio"
	"math"
	"math/bits"

	"example.com/unspool/internal/base/prefetch"
)

// A batch is some questions, and then their answers. Lookups wait on memory more
// than they compute, so they are made in the order of their addresses, which finds
// the tables in the processor's cache.
type batch struct {
	questions []question

	sorted  []question
	buckets []int32
	ranks   []int32  // where each question is in sorted
	answers [][]byte // to each of sorted; they lie in buffers
	buffers []arena  // one for each worker
}

const (
	minBatch = 256
	maxBatch = 128 << 10
)

// write writes the answers in the order of the questions, and empties b.
func (b *batch) write(out *bufio.Writer) {
	for at, i := range b.ranks {
		const ahead = 8 // the answers are now read in no order
		if at+ahead < len(b.ranks) {
			prefetch.Bytes(b.answers[b.ranks[at+ahead]])
		}
		_, _ = out.Write(b.answers[i]) // the error shows when out is flushed
	}
	b.questions = b.questions[:0]
}

// bytesPerAnswer returns the mean size of the answers, of which there must be some.
func (b *batch) bytesPerAnswer() int {
	total := 0
	for _, answer := range b.answers {
		total += len(answer)
	}
	return total/len(b.answers) + 1
}

// sort fills b.sorted by one pass of a counting sort, with about a bucket for
// each question. That is order enough, at a fifth of the cost of a true sort.
func (b *batch) sort() {
	n := len(b.questions)
	low, high := uint64(math.MaxUint64), uint64(0)
	for _, q := range b.questions {
		if q.valid {
			low, high = min(low, q.addr), max(high, q.addr)
		}
	}
	shift := bits.Len64((high - low) / uint64(n+1))
	bucket := func(q question) uint64 { return min((q.addr-low)>>shift, uint64(n)) }
	b.sorted = resize(b.sorted, n)
	b.ranks = resize(b.ranks, n)
	b.buckets = resize(b.buckets, n+1)
	clear(b.buckets)
	for _, q := range b.questions {
		b.buckets[bucket(q)]++
	}
	next := int32(0)
	for i, count := range b.buckets {
		b.buckets[i] = next
		next += count
	}
	for i, q := range b.questions {
		place := &b.buckets[bucket(q)]
		b.sorted[*place] = q
		b.ranks[i] = *place
		*place++
	}
}

// resize returns n elements of any value, reusing s if it can.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}
