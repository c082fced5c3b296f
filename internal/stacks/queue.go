package stacks

import (
	"slices"
	"sync"
	"time"

	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

const (
	// Waking a goroutine costs as much as a whole stack does, so the taker waits
	// for minBatch of them. It waits no longer than batchDelay, as the input may be a
	// pipe that has gone quiet.
	minBatch   = 128
	batchDelay = 2 * time.Millisecond

	// These let reading run ahead while the first debug file is being inflated.
	maxQueuedStacks = 1 << 12
	maxQueuedFrames = 1 << 17
)

// An unwound is a stack that is yet to be named.
type unwound struct {
	stack                Stack // without frames
	space                *module.Space
	firstFrame, endFrame int // in the frames of its batch

	firstInterpreted, endInterpreted int // likewise
}

// A batch is stacks in order, with all their frames in one slice.
type batch struct {
	stacks      []unwound
	frames      []unwind.Frame
	interpreted []unwind.InterpretedFrame
}

// reserve gives b all the room that it may need, once it proves to need much. Growing
// step by step would touch five times the memory, at a page fault for each 4 KiB.
func (b *batch) reserve() {
	const roomForLastStack = 1 << 12
	b.stacks = slices.Grow(b.stacks, maxQueuedStacks-len(b.stacks))
	b.frames = slices.Grow(b.frames, max(maxQueuedFrames+roomForLastStack-len(b.frames), 0))
}

func (b *batch) full() bool {
	return len(b.stacks) >= maxQueuedStacks || len(b.frames)+len(b.interpreted) >= maxQueuedFrames
}

// A queue carries stacks from one goroutine to another. A channel of single stacks
// would wake the taker for each, and one of batches would hold back a partial batch.
// Here the putter fills one batch while the taker works through the other.
type queue struct {
	mu      sync.Mutex
	hasRoom sync.Cond
	filling batch
	closed  bool

	news  chan struct{} // tells the taker to look again
	taken batch
}

func newQueue() *queue {
	q := &queue{news: make(chan struct{}, 1)}
	q.hasRoom.L = &q.mu
	return q
}

// open readies the queue while it has no taker.
func (q *queue) open() { q.closed = false }

// close makes put fail, and take return nil once the queue is empty.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.hasRoom.Signal()
	q.wakeTaker()
}

func (q *queue) wakeTaker() {
	select {
	case q.news <- struct{}{}:
	default: // It has yet to see the last news.
	}
}

// put adds a stack and a copy of its frames, and reports false if the queue is closed.
func (q *queue) put(s unwound, frames []unwind.Frame, interpreted []unwind.InterpretedFrame) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := &q.filling
	for b.full() && !q.closed {
		q.hasRoom.Wait()
	}
	if q.closed {
		return false
	}
	if len(b.stacks) == minBatch {
		b.reserve()
	}
	s.firstFrame = len(b.frames)
	b.frames = append(b.frames, frames...)
	s.endFrame = len(b.frames)
	s.firstInterpreted = len(b.interpreted)
	b.interpreted = append(b.interpreted, interpreted...)
	s.endInterpreted = len(b.interpreted)
	b.stacks = append(b.stacks, s)
	if len(b.stacks) == 1 || len(b.stacks) == minBatch {
		q.wakeTaker()
	}
	return true
}

// take returns all the stacks that have been put in, which are valid until the next
// call. It returns nil once the queue is closed and empty.
func (q *queue) take() *batch {
	count, closed := q.state()
	for count == 0 && !closed {
		<-q.news
		count, closed = q.state()
	}
	if count == 0 {
		return nil
	}
	if count < minBatch && !closed {
		q.awaitBatch()
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	emptied := batch{stacks: q.taken.stacks[:0], frames: q.taken.frames[:0], interpreted: q.taken.interpreted[:0]}
	q.taken = q.filling
	q.filling = emptied
	q.hasRoom.Signal()
	return &q.taken
}

// awaitBatch waits until the queue holds a batch or is closed, or for batchDelay.
func (q *queue) awaitBatch() {
	timeout := time.After(batchDelay)
	for {
		select {
		case <-timeout:
			return
		case <-q.news:
		}
		if count, closed := q.state(); count >= minBatch || closed {
			return
		}
	}
}

func (q *queue) state() (count int, closed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.filling.stacks), q.closed
}
