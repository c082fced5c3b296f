package addr2line

import (
	"bufio"
	"math"
	"math/bits"

	"example.com/unspool/internal/base/prefetch"
)

// A batch holds the questions that have been read and not answered. Lookups
// wait on memory more than they compute, so it makes them in the order of their
// addresses, which finds the tables in the processor's cache.
type batch struct {
	questions []question
	limit     int // on questions

	sorted  []question
	buckets []int32
	ranks   []int32 // where each question is in sorted
	starts  []int   // where the answer to each of sorted is
	answers []byte
}

const (
	minBatch = 256
	maxBatch = 128 << 10
)

func (b *batch) add(q question) { b.questions = append(b.questions, q) }

func (b *batch) full() bool { return len(b.questions) >= max(b.limit, minBatch) }

// answer writes the answers in the order of the questions, and empties b. A
// failed write shows when out is flushed.
func (b *batch) answer(out *bufio.Writer, appendAnswer func([]byte, question) []byte) {
	n := len(b.questions)
	b.sort()
	b.starts, b.answers = resize(b.starts, n+1), b.answers[:0]
	for i, q := range b.sorted {
		b.answers = appendAnswer(b.answers, q)
		b.starts[i+1] = len(b.answers)
	}
	for at, i := range b.ranks {
		const ahead = 8 // the answers are now read in no order
		if at+ahead < n {
			next := b.ranks[at+ahead]
			prefetch.Bytes(b.answers[b.starts[next]:b.starts[next+1]])
		}
		_, _ = out.Write(b.answers[b.starts[i]:b.starts[i+1]])
	}
	b.questions = b.questions[:0]
}

// fit sizes the next batch so that its answers, if they are like those of the
// last, come to about so many bytes.
func (b *batch) fit(bytes int) {
	b.limit = min(bytes/(len(b.answers)/len(b.sorted)+1), maxBatch)
	if cap(b.answers) < bytes+bytes/4 {
		b.answers = resize(b.answers, bytes+bytes/4)
		useHugePages(b.answers)
	}
	b.questions = resize(b.questions, b.limit)[:0]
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
