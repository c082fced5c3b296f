package main

import (
	"bufio"
	"math"
	"math/bits"
)

// A batch holds the questions that have been read and not answered. Lookups
// wait on memory more than they compute, so it makes them in the order of their
// addresses, which finds the tables in the processor's cache.
type batch struct {
	questions []question
	limit     int // on questions, such that their answers come to about batchBytes

	sorted  []question
	buckets []int32
	extents []struct{ start, end int } // of the answers, by question
	answers []byte
}

type question struct {
	addr   uint64
	number int32
	valid  bool
}

const (
	minBatch   = 256
	maxBatch   = 32 << 10
	batchBytes = 2 << 20
)

func (b *batch) add(addr uint64, valid bool) {
	b.questions = append(b.questions, question{addr, int32(len(b.questions)), valid})
}

func (b *batch) full() bool { return len(b.questions) >= max(b.limit, minBatch) }

// answer writes the answers in the order of the questions, and empties b. A
// failed write shows when out is flushed.
func (b *batch) answer(out *bufio.Writer, appendAnswer func([]byte, question) []byte) {
	n := len(b.questions)
	b.sort()
	b.extents, b.answers = resize(b.extents, n), b.answers[:0]
	for _, q := range b.sorted {
		e := &b.extents[q.number]
		e.start = len(b.answers)
		b.answers = appendAnswer(b.answers, q)
		e.end = len(b.answers)
	}
	for _, e := range b.extents {
		_, _ = out.Write(b.answers[e.start:e.end])
	}
	if b.full() {
		b.limit = min(batchBytes/(len(b.answers)/n+1), maxBatch)
		b.answers = resize(b.answers, batchBytes+batchBytes/4)
		b.questions = resize(b.questions, b.limit)
	}
	b.questions = b.questions[:0]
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
	b.sorted, b.buckets = resize(b.sorted, n), resize(b.buckets, n+1)
	clear(b.buckets)
	for _, q := range b.questions {
		b.buckets[bucket(q)]++
	}
	next := int32(0)
	for i, count := range b.buckets {
		b.buckets[i], next = next, next+count
	}
	for _, q := range b.questions {
		place := &b.buckets[bucket(q)]
		b.sorted[*place] = q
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
