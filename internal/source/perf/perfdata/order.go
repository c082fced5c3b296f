package perfdata

import (
	"container/heap"
	"time"
)

// Records are put in order by time as follows. perf empties all the ring buffers
// in turn, and then writes PERF_RECORD_FINISHED_ROUND. Each stream keeps a
// horizon, a time than which none of its records to come is older. A record waits
// in the queue until it is behind every stream's horizon, or until the queue
// outgrows its window.

const (
	// maxWindow limits the memory of the records that wait to be sorted. A stack
	// that can be read from its file again takes none.
	maxWindow = 512 << 20
	// maxWindowWithoutRounds is the limit where no round says when records may
	// go. It is smaller, because it is always reached.
	maxWindowWithoutRounds = 32 << 20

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
	s.horizon = max(s.horizon, s.lastRound)
	s.lastRound = s.latest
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
	spare   []*entry // entries to use again
	serial  uint64   // the number of records ever added
	size    int      // about the memory that the waiting records hold
}

func (q *queue) add(t uint64, r Record, size int) {
	var e *entry
	if n := len(q.spare); n > 0 {
		e = q.spare[n-1]
		q.spare = q.spare[:n-1]
	} else {
		e = new(entry)
	}
	*e = entry{time: t, serial: q.serial, size: size, record: r}
	q.serial++
	q.size += size
	heap.Push(q, e)
}

// take removes the oldest record.
func (q *queue) take() entry {
	e := heap.Pop(q).(*entry)
	taken := *e
	e.record = nil
	q.spare = append(q.spare, e)
	q.size -= e.size
	return taken
}

// The remaining methods implement heap.Interface.

func (q *queue) Len() int      { return len(q.entries) }
func (q *queue) Swap(i, j int) { q.entries[i], q.entries[j] = q.entries[j], q.entries[i] }
func (q *queue) Push(e any)    { q.entries = append(q.entries, e.(*entry)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.entries[i], q.entries[j]
	if a.time != b.time {
		return a.time < b.time
	}
	return a.serial < b.serial
}

func (q *queue) Pop() any {
	e := q.entries[len(q.entries)-1]
	q.entries = q.entries[:len(q.entries)-1]
	return e
}
