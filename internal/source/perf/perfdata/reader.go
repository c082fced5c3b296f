package perfdata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"example.com/unspool/internal/base/binread"
)

// A Reader yields the records of a recording in time order.
type Reader struct {
	Header
	warn func(error)

	streams  []*stream // those not yet ended, by horizon
	consumed int64
	queue    queue
	rounds   bool                 // the recording has them
	deferred map[uint64]*deferred // those in the queue, by cookie
	pool     pool
	yielded  *Sample
	stack    []byte // storage for yielded.Stack

	forced   uint64 // the time of the last record that a full window pushed out
	disorder bool   // an older one came after it
	damaged  int    // records skipped
}

// Consumed returns how many bytes of records have been read.
func (r *Reader) Consumed() int64 { return r.consumed }

// Next returns the next record, or io.EOF. A Sample is valid until the next
// call. A BuildID has no time, and comes as early as it can.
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
		case r.ready():
			switch record := r.queue.take().record.(type) {
			case *deferred:
				delete(r.deferred, record.cookie)
			case *Sample:
				r.yielded = record
				return record, r.finish(record)
			default:
				return record, nil
			}
		case len(r.streams) > 0:
			if err := r.readOldestStream(); err != nil {
				return nil, err
			}
		default:
			if r.damaged > 0 {
				r.warn(fmt.Errorf("skipped %d damaged records", r.damaged))
				r.damaged = 0
			}
			return nil, io.EOF
		}
	}
}

// ready reports whether the first record of the queue is to be yielded now.
func (r *Reader) ready() bool {
	if r.queue.Len() == 0 {
		return false
	}
	if len(r.streams) == 0 {
		return true
	}
	first := r.queue.entries[0]
	if first.time <= r.streams[0].horizon {
		return !r.awaitsCallchain(first.record) || r.queue.size > maxBlindWindow
	}
	if r.queue.size > r.window() {
		r.forced = first.time
		return true
	}
	return false
}

func (r *Reader) window() int {
	if r.rounds {
		return maxWindow
	}
	return maxBlindWindow
}

func (r *Reader) awaitsCallchain(record Record) bool {
	s, ok := record.(*Sample)
	if !ok {
		return false
	}
	cookie, ok := s.cookie()
	return ok && r.deferred[cookie] == nil
}

// finish gives a sample the parts that it did not wait with.
func (r *Reader) finish(s *Sample) error {
	if cookie, ok := s.cookie(); ok && r.deferred[cookie] != nil {
		s.complete(r.deferred[cookie])
	}
	if s.file == nil {
		s.Stack = s.copied
		return nil
	}
	r.stack = slices.Grow(r.stack[:0], int(s.inFile.size))
	s.Stack = r.stack[:s.inFile.size]
	if n, err := s.file.ReadAt(s.Stack, int64(s.inFile.offset)); n < len(s.Stack) {
		return fmt.Errorf("reading a sample's stack: %w", cutShort(err))
	}
	return nil
}

// readOldestStream takes in one record of the stream that holds the others up.
func (r *Reader) readOldestStream() error {
	s := r.streams[0]
	before := s.outer.position()
	raw, err := s.next()
	r.consumed += s.outer.position() - before
	switch {
	case err != nil:
		return r.endStream(s, err)
	case raw.kind == recordFinishedRound:
		r.rounds = true
		s.finishRound()
	default:
		if err := r.takeIn(s, raw); err != nil {
			return err
		}
	}
	rest := r.streams[1:]
	place := sort.Search(len(rest), func(i int) bool { return rest[i].horizon >= s.horizon })
	copy(r.streams, rest[:place])
	r.streams[place] = s
	return nil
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
	case errors.Is(cause, errUnflushed):
		r.warn(fmt.Errorf("at %s: %w", where, cause))
	case errors.Is(cause, io.ErrUnexpectedEOF):
		r.warn(fmt.Errorf("the recording is cut off at %s (was perf killed?): the whole samples before that were read", where))
	default:
		r.warn(fmt.Errorf("the recording cannot be read past %s: %w", where, cause))
	}
	return nil
}

// takeIn puts a record in the queue or the header, as its type asks.
func (r *Reader) takeIn(s *stream, raw rawRecord) error {
	if raw.kind < recordUserTypeStart && len(r.Events) == 0 {
		r.damaged++
		return nil
	}
	if raw.kind == recordSample {
		return r.takeInSample(s, raw)
	}
	body, err := raw.body()
	if err != nil {
		return err
	}
	if raw.kind >= recordUserTypeStart {
		return r.parseRecord(raw.recordHeader, body)
	}
	fields := binread.New(body)
	record := parseRecord(raw.recordHeader, &fields)
	if fields.Failed() {
		r.damaged++
		return nil
	}
	if record == nil {
		return nil
	}
	if d, ok := record.(*deferred); ok {
		if r.deferred == nil {
			r.deferred = map[uint64]*deferred{}
		}
		r.deferred[d.cookie] = d
	}
	t := s.latest // a record without a time keeps its place
	if e := r.event(r.Events[0].idOfOther(body)); e != nil {
		if own, ok := e.timeOfOther(body); ok {
			t = own
		}
	}
	const overhead = 128
	r.enqueue(s, t, record, overhead+len(body))
	return nil
}

func (r *Reader) takeInSample(s *stream, raw rawRecord) error {
	sample := r.pool.get()
	if ok, err := r.readSample(sample, raw); !ok {
		r.damaged++
		return err
	}
	t := s.latest
	if sample.Event.has(sampleTime) {
		t = sample.Time
	}
	r.enqueue(s, t, sample, sample.footprint())
	return nil
}

func (r *Reader) enqueue(s *stream, t uint64, record Record, size int) {
	if t != 0 && t < r.forced && !r.disorder {
		r.disorder = true
		r.warn(fmt.Errorf("records are out of order by more than the sorting limit of %d bytes: some samples come late", r.window()))
	}
	s.advance(t)
	r.queue.add(t, record, size)
}

// readSample fills s from raw and reports whether that is well formed. Of the
// room for the stack, only the part in use is read, and from a file only when
// the sample's turn has come.
func (r *Reader) readSample(s *Sample, raw rawRecord) (bool, error) {
	const usualHead = 1 << 10
	size := raw.size - recordHeaderSize
	var fields binread.Reader
	var room uint64
	for _, n := range [...]int{min(size, usualHead), size} {
		head, err := raw.in.view(recordHeaderSize, n)
		if err != nil {
			return false, err
		}
		e := r.event(r.Events[0].idOfSample(head))
		if e == nil {
			return false, nil
		}
		fields = binread.New(head)
		if room = s.parseHead(&fields, e, r.byID); !fields.Failed() {
			break
		}
	}
	s.Mode = raw.mode()
	if fields.Failed() || room == 0 {
		return !fields.Failed(), nil
	}
	start := recordHeaderSize + fields.Pos()
	if room > uint64(raw.size) || start+int(room)+8 > raw.size {
		return false, nil
	}
	dynSize, err := raw.in.view(start+int(room), 8)
	if err != nil {
		return false, err
	}
	used := min(binary.LittleEndian.Uint64(dynSize), room)
	if in, ok := raw.in.(*fileInput); ok {
		s.file, s.inFile = in.file, section{uint64(in.pos) + uint64(start), used}
		return true, nil
	}
	stack, err := raw.in.view(start, int(used))
	s.copied = append(s.copied, stack...)
	return err == nil, err
}
