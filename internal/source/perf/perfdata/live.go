package perfdata

import (
	"example.com/unspool/internal/base/binread"
)

// NewEvent returns the event that was opened with a perf_event_attr, for a caller
// that reads the kernel's ring buffers itself.
func NewEvent(name string, attr []byte) *Event {
	e := parseAttr(attr)
	e.Name = name
	return e
}

// RecordSize returns the size of the record whose header starts b.
func RecordSize(b []byte) int { return parseRecordHeader(b).size }

// A Decoded is a record from a ring buffer.
type Decoded struct {
	Record Record // nil if it is damaged, or has no bearing on stacks
	Time   uint64
	ID     uint64 // of the event that took a sample
}

// Decode decodes one whole record of e, and keeps none of its bytes. If it is a
// sample, newSample gives the Sample whose storage is reused for it.
func (e *Event) Decode(record []byte, newSample func() *Sample) Decoded {
	h := parseRecordHeader(record)
	body := record[recordHeaderSize:]
	fields := binread.New(body)
	if h.kind != recordSample {
		d := Decoded{Record: parseRecord(h, &fields)}
		if fields.Failed() {
			return Decoded{}
		}
		d.Time, _ = e.timeOfNonSample(body)
		if m, ok := d.Record.(*Mmap); ok {
			m.Time = d.Time
		}
		return d
	}

	s := newSample()
	room := s.parseHead(&fields, e, nil)
	s.Mode = h.mode()
	if room > 0 {
		// The word after the room, dyn_size, says how much of it the kernel filled.
		stack := fields.Bytes(room)
		used := fields.U64()
		s.stackCopy = append(s.stackCopy, stack[:min(used, uint64(len(stack)))]...)
		s.Stack = s.stackCopy
	}
	if fields.Failed() {
		return Decoded{}
	}
	return Decoded{Record: s, Time: s.Time, ID: e.idOfSample(body)}
}
