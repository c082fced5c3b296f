package perfdata

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"example.com/unspool/internal/base/plural"
)

// A Reader yields the records of a recording in time order.
type Reader struct {
	Header
	// CheckInflated, if set, is told again and again how many bytes have come out of
	// compressed records. An error from it ends the reading.
	CheckInflated func(total int64) error

	warn func(error)

	streams   []*stream // those not yet ended, the lowest horizon first
	consumed  int64
	inflated  int64 // the bytes that have come out of compressed records
	queue     queue
	hasRounds bool                          // a PERF_RECORD_FINISHED_ROUND has been seen
	deferred  map[uint64]*deferredCallchain // those in the queue, by cookie
	sleepers  sleepers
	pool      pool
	yielded   *Sample // what Next last returned, if that was a sample
	stack     []byte  // storage for yielded.Stack

	lastForcedOut uint64 // the time of the last record that a full window pushed out
	warnedOfOrder bool   // an older record came after that one, and warn was told
	damaged       int    // how many records were skipped
	lostChains    int    // how many samples went without their deferred callchain
}

// Consumed returns how many bytes of records have been read.
func (r *Reader) Consumed() int64 { return r.consumed }

// Next returns the next record, or io.EOF. A Sample is valid until the next
// call. A BuildID has no time, and comes as early as it can. A Sample whose
// callchain was deferred for long comes at the time of that.
func (r *Reader) Next() (Record, error) {
	if r.yielded != nil {
		r.pool.put(r.yielded)
		r.yielded = nil
	}
	for {
		switch {
		case len(r.buildIDs) > 0:
			id := r.buildIDs[0]
			r.buildIDs = r.buildIDs[1:]
			return id, nil
		case len(r.sleepers.woken) > 0:
			r.yielded = r.sleepers.takeWoken()
			return r.yielded, r.completeSample(r.yielded)
		case r.oldestIsDue():
			oldest := r.queue.take()
			switch record := oldest.record.(type) {
			case *Mmap:
				record.Time = oldest.time
				return record, nil
			case *deferredCallchain:
				// Its samples are all older than it, so none needs it any more.
				delete(r.deferred, record.cookie)
				r.sleepers.complete(record)
			case *Exit:
				r.sleepers.giveUpOn(record.TID)
				return record, nil
			case *Sample:
				if r.awaitsDeferredCallchain(record) && r.sleepers.add(record) {
					continue
				}
				r.yielded = record
				return record, r.completeSample(record)
			default:
				return record, nil
			}
		case len(r.streams) > 0:
			if err := r.readOldestStream(); err != nil {
				return nil, err
			}
		case len(r.sleepers.byCookie) > 0:
			r.sleepers.giveUp()
		default:
			r.warnOfLosses()
			return nil, io.EOF
		}
	}
}

// warnOfLosses is called at the end, and says each thing once.
func (r *Reader) warnOfLosses() {
	if r.damaged > 0 {
		r.warn(fmt.Errorf("skipped %d damaged records", r.damaged))
	}
	if r.lostChains > 0 {
		r.warn(fmt.Errorf("the deferred callchain is missing for %s: the thread did not return to user space "+
			"during the recording, the record was lost, or more than the limit of %d MiB of samples were waiting",
			plural.Count(r.lostChains, "sample"), maxAsideSize>>20))
	}
	r.damaged, r.lostChains = 0, 0
}

// oldestIsDue reports whether the first record of the queue is to be yielded now.
// If that is only for want of room, it notes the record's time in lastForcedOut.
func (r *Reader) oldestIsDue() bool {
	if r.queue.Len() == 0 {
		return false
	}
	if len(r.streams) == 0 {
		return true
	}
	oldest := &r.queue.entries[0]
	if oldest.time <= r.streams[0].horizon {
		// The wait for a deferred callchain is bounded: see deferred.go.
		return !r.awaitsDeferredCallchain(oldest.record) || r.queue.size > maxWindowWithoutRounds
	}
	if r.queue.size > r.window() {
		r.lastForcedOut = oldest.time
		return true
	}
	return false
}

// window returns the limit on the memory of the queue.
func (r *Reader) window() int {
	if r.hasRounds {
		return maxWindow
	}
	return maxWindowWithoutRounds
}

// awaitsDeferredCallchain reports whether record is a sample whose user callchain
// has not been read yet.
func (r *Reader) awaitsDeferredCallchain(record Record) bool {
	s, ok := record.(*Sample)
	if !ok {
		return false
	}
	cookie, ok := s.cookie()
	return ok && r.deferred[cookie] == nil
}

// completeSample gives a sample its deferred callchain and its stack, which it
// did not hold while it waited.
func (r *Reader) completeSample(s *Sample) error {
	if cookie, ok := s.cookie(); ok {
		if d := r.deferred[cookie]; d != nil {
			s.spliceDeferred(d)
		} else {
			r.lostChains++
		}
	}
	if s.stackFile == nil {
		s.Stack = s.stackCopy
		return nil
	}
	r.stack = slices.Grow(r.stack[:0], int(s.stackSection.size))
	s.Stack = r.stack[:s.stackSection.size]
	if n, err := s.stackFile.ReadAt(s.Stack, int64(s.stackSection.offset)); n < len(s.Stack) {
		return fmt.Errorf("reading a sample's stack: %w", unexpectedEOF(err))
	}
	return nil
}

// readOldestStream reads one record of the stream that holds the others up.
func (r *Reader) readOldestStream() error {
	s := r.streams[0]
	before := s.outer.position()
	raw, err := s.next()
	r.consumed += s.outer.position() - before
	if s.inner != nil {
		if err := r.countInflated(s); err != nil {
			return err
		}
	}
	switch {
	case err != nil:
		return r.endStream(s, err)
	case raw.kind == recordFinishedRound:
		r.hasRounds = true
		s.finishRound()
	default:
		if err := r.ingest(s, raw); err != nil {
			return err
		}
	}
	// The stream's horizon may have risen, so it moves to its new place.
	rest := r.streams[1:]
	place := sort.Search(len(rest), func(i int) bool { return rest[i].horizon >= s.horizon })
	copy(r.streams, rest[:place])
	r.streams[place] = s
	return nil
}

// countInflated adds what s has decompressed since the last call.
func (r *Reader) countInflated(s *stream) error {
	r.inflated += s.inner.position() - s.inflated
	s.inflated = s.inner.position()
	if r.CheckInflated == nil {
		return nil
	}
	return r.CheckInflated(r.inflated)
}

// endStream drops the first stream. Whatever ended it, the records before are good.
func (r *Reader) endStream(s *stream, cause error) error {
	s.close()
	r.streams = r.streams[1:]
	where := fmt.Sprintf("byte %d", s.outer.position())
	if s.name != "" {
		where += " of " + s.name
	}
	switch {
	case len(r.Events) == 0:
		return errHeaderCut
	case errors.Is(cause, io.EOF):
		return nil
	case errors.Is(cause, errUnflushed):
		r.warn(fmt.Errorf("at %s: %w", where, cause))
	case errors.Is(cause, io.ErrUnexpectedEOF):
		r.warn(fmt.Errorf("the recording is cut off at %s (was perf killed?): the whole samples before that were read", where))
	default:
		r.warn(fmt.Errorf("the recording cannot be read past %s: %w", where, cause))
	}
	return nil
}
