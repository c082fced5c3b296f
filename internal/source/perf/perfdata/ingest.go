package perfdata

import (
	"encoding/binary"
	"fmt"

	"example.com/unspool/internal/base/binread"
)

// ingest decodes a record and puts it in the queue or the header, as its type
// asks. A damaged record is counted and skipped.
func (r *Reader) ingest(s *stream, raw rawRecord) error {
	fromKernel := raw.kind < recordUserTypeStart
	if fromKernel && len(r.Events) == 0 {
		// Without an event there is no telling how the record is laid out.
		r.damaged++
		return nil
	}
	if raw.kind == recordSample {
		return r.ingestSample(s, raw)
	}
	body, err := raw.body()
	if err != nil {
		return err
	}
	if !fromKernel {
		return r.parseUserRecord(raw.recordHeader, body)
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
	if d, ok := record.(*deferredCallchain); ok {
		if r.deferred == nil {
			r.deferred = map[uint64]*deferredCallchain{}
		}
		r.deferred[d.cookie] = d
	}
	// This is about what a decoded record and its entry take beyond its bytes.
	const overhead = 128
	r.enqueue(s, r.timeOf(s, body), record, overhead+len(body))
	return nil
}

// timeOf returns the time of a record of s that is not a sample. One without a
// time keeps its place after those before it.
func (r *Reader) timeOf(s *stream, body []byte) uint64 {
	if e := r.event(r.Events[0].idOfNonSample(body)); e != nil {
		if t, ok := e.timeOfNonSample(body); ok {
			return t
		}
	}
	return s.latest
}

func (r *Reader) ingestSample(s *stream, raw rawRecord) error {
	sample := r.pool.get()
	wellFormed, err := r.readSample(sample, raw)
	if !wellFormed {
		r.damaged++
		return err
	}
	t := s.latest
	if sample.Event.has(sampleTime) {
		t = sample.Time
	}
	r.enqueue(s, t, sample, sample.memorySize())
	return nil
}

func (r *Reader) enqueue(s *stream, t uint64, record Record, size int) {
	// The records that perf makes up have time 0, and are never late.
	tooLate := t != 0 && t < r.lastForcedOut
	if tooLate && !r.warnedOfOrder {
		r.warnedOfOrder = true
		r.warn(fmt.Errorf("records are out of order by more than the sorting limit of %d bytes: some samples come late", r.window()))
	}
	s.advance(t)
	r.queue.add(t, record, size)
}

// readSample fills s from raw. Most of a sample is room for the stack, so it
// first looks at only as many bytes as the fields before that usually take.
func (r *Reader) readSample(s *Sample, raw rawRecord) (wellFormed bool, err error) {
	const usualHeadSize = 1 << 10
	bodySize := raw.size - recordHeaderSize
	for _, n := range [...]int{min(bodySize, usualHeadSize), bodySize} {
		head, err := raw.in.view(recordHeaderSize, n)
		if err != nil {
			return false, err
		}
		e := r.event(r.Events[0].idOfSample(head))
		if e == nil {
			return false, nil
		}
		fields := binread.New(head)
		room := s.parseHead(&fields, e, r.byID)
		if fields.Failed() {
			continue
		}
		s.Mode = raw.mode()
		s.ExactIP = raw.misc&miscExactIP != 0
		if e.has(sampleRaw) && e.IsOffCPU() {
			s.Mode = User // the scheduler wrote it, but its addresses are the program's
		}
		if room == 0 {
			return true, nil
		}
		return s.locateStack(raw, recordHeaderSize+fields.Pos(), room)
	}
	return false, nil
}

// locateStack finds the part in use of the room for the stack, which is at start
// in raw. From a pipe it copies that. From a file it only notes the place, to be
// read when the sample's turn has come.
func (s *Sample) locateStack(raw rawRecord, start int, room uint64) (wellFormed bool, err error) {
	// The word after the room, dyn_size, says how much of it the kernel filled.
	if room > uint64(raw.size) || start+int(room)+wordSize > raw.size {
		return false, nil
	}
	dynSize, err := raw.in.view(start+int(room), wordSize)
	if err != nil {
		return false, err
	}
	used := min(binary.LittleEndian.Uint64(dynSize), room)
	if in, ok := raw.in.(*fileInput); ok {
		s.stackFile = in.file
		s.stackSection = section{offset: uint64(in.pos) + uint64(start), size: used}
		return true, nil
	}
	stack, err := raw.in.view(start, int(used))
	if err != nil {
		return false, err
	}
	s.stackCopy = append(s.stackCopy, stack...)
	return true, nil
}
