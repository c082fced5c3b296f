package perfdata

import "time"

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

func (e *entry) isBefore(other *entry) bool {
	if e.time != other.time {
		return e.time < other.time
	}
	return e.serial < other.serial
}

// A queue gives records by time, and those of one time in the order they came. It is
// a binary heap. Through container/heap's interface, keeping it took a sixth of all
// the work on a recording of callchains.
type queue struct {
	entries []entry
	serial  uint64 // the number of records ever added
	size    int    // about the memory that the waiting records hold
}

// Len returns the number of records that wait.
func (q *queue) Len() int { return len(q.entries) }

func (q *queue) add(t uint64, r Record, size int) {
	q.entries = append(q.entries, entry{})
	q.raise(len(q.entries)-1, entry{time: t, serial: q.serial, size: size, record: r})
	q.serial++
	q.size += size
}

// raise puts e in the empty place hole, or as far above it as e belongs.
func (q *queue) raise(hole int, e entry) {
	for hole > 0 {
		parent := (hole - 1) / 2
		if !e.isBefore(&q.entries[parent]) {
			break
		}
		q.entries[hole] = q.entries[parent]
		hole = parent
	}
	q.entries[hole] = e
}

// take removes the oldest record. The last entry, which fills the gap, is among the
// newest. So the gap is first moved to the bottom, at one comparison a level.
func (q *queue) take() entry {
	entries := q.entries
	oldest := entries[0]
	last := len(entries) - 1
	hole := 0
	for child := 1; child < last; child = 2*hole + 1 {
		if child+1 < last && entries[child+1].isBefore(&entries[child]) {
			child++
		}
		entries[hole] = entries[child]
		hole = child
	}
	q.raise(hole, entries[last])
	entries[last] = entry{} // or it would keep its record from the garbage collector
	q.entries = entries[:last]
	q.size -= oldest.size
	return oldest
}
