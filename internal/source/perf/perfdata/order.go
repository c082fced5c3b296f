package perfdata

import (
	"container/heap"
	"time"
)

const (
	// maxWindow limits the memory of the records that wait to be sorted, and
	// maxBlindWindow does where no round says when they may go. A stack that
	// can be read from its file again takes none.
	maxWindow      = 512 << 20
	maxBlindWindow = 32 << 20

	// ringBufferSlack is how far one ring buffer may be out of order, as it is
	// when an interrupt comes between a record's time and its writing.
	ringBufferSlack = uint64(50 * time.Millisecond)
)

// advance notes that s has given a record of time t.
func (s *stream) advance(t uint64) {
	s.latest = max(s.latest, t)
	if s.ringBuffer {
		s.horizon = max(s.latest, ringBufferSlack) - ringBufferSlack
	}
}

// finishRound notes that perf has emptied every ring buffer once more. What it
// had written by the round before is older than anything that is to come.
func (s *stream) finishRound() {
	s.horizon, s.lastRound = max(s.horizon, s.lastRound), s.latest
}

// An entry is a record that waits for its turn.
type entry struct {
	time, serial uint64
	size         int
	record       Record
}

// A queue gives records by time, and those of one time in the order they came.
type queue struct {
	entries []*entry // a heap
	spare   []*entry
	serial  uint64
	size    int
}

func (q *queue) add(t uint64, r Record, size int) {
	var e *entry
	if n := len(q.spare); n > 0 {
		e, q.spare = q.spare[n-1], q.spare[:n-1]
	} else {
		e = new(entry)
	}
	*e = entry{time: t, serial: q.serial, size: size, record: r}
	q.serial++
	q.size += size
	heap.Push(q, e)
}

func (q *queue) take() entry {
	e := heap.Pop(q).(*entry)
	taken := *e
	e.record = nil
	q.spare = append(q.spare, e)
	q.size -= e.size
	return taken
}

// The methods of heap.Interface.

func (q *queue) Len() int      { return len(q.entries) }
func (q *queue) Swap(i, j int) { q.entries[i], q.entries[j] = q.entries[j], q.entries[i] }
func (q *queue) Push(e any)    { q.entries = append(q.entries, e.(*entry)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.entries[i], q.entries[j]
	return a.time < b.time || a.time == b.time && a.serial < b.serial
}

func (q *queue) Pop() any {
	e := q.entries[len(q.entries)-1]
	q.entries = q.entries[:len(q.entries)-1]
	return e
}

// A pool keeps used samples for their storage.
type pool struct {
	samples []*Sample
	size    int
}

func (p *pool) get() *Sample {
	n := len(p.samples)
	if n == 0 {
		return new(Sample)
	}
	s := p.samples[n-1]
	p.samples, p.size = p.samples[:n-1], p.size-s.footprint()
	return s
}

func (p *pool) put(s *Sample) {
	if p.size < maxBlindWindow {
		p.samples, p.size = append(p.samples, s), p.size+s.footprint()
	}
}
