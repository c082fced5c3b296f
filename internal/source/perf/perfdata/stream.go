package perfdata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sort"

	"example.com/unspool/internal/base/binread"
)

const recordHeaderSize = 8

// recordHeader is a perf_event_header.
type recordHeader struct {
	kind uint32
	misc uint16
	size int // with the header
}

func parseRecordHeader(b []byte) recordHeader {
	return recordHeader{binary.LittleEndian.Uint32(b), binary.LittleEndian.Uint16(b[4:]), int(binary.LittleEndian.Uint16(b[6:]))}
}

func (h recordHeader) mode() Mode { return Mode(h.misc & miscCPUModeMask) }

// A rawRecord is the record at the position of an input.
type rawRecord struct {
	recordHeader
	in input
}

func (r rawRecord) body() ([]byte, error) {
	return r.in.view(recordHeaderSize, r.size-recordHeaderSize)
}

// peekRecord returns the record at the position of in. If only its header is
// there, it returns that with the error.
func peekRecord(in input) (rawRecord, error) {
	if err := in.require(recordHeaderSize); err != nil {
		return rawRecord{}, err
	}
	b, err := in.view(0, recordHeaderSize)
	if err != nil {
		return rawRecord{}, err
	}
	r := rawRecord{parseRecordHeader(b), in}
	if r.size < recordHeaderSize {
		return rawRecord{}, fmt.Errorf("a record gives its size as %d bytes", r.size)
	}
	return r, in.require(r.size)
}

// A stream is the records of one file, in the order of the file, with
// compressed records replaced by those inside them.
type stream struct {
	name     string // within a folder
	outer    input
	inflater *inflater
	inner    *pipeInput // what inflater gives
	current  rawRecord
	cut      bool // the file lacks its end, even if it stops between records
	drained  bool // outer has ended inside a compressed record

	ringBuffer bool   // the file holds one ring buffer, and so is nearly in order
	latest     uint64 // the greatest time so far
	lastRound  uint64 // latest, at the end of the last round
	horizon    uint64 // no record to come is older
}

// next returns the next record, valid until the next call, or io.EOF.
func (s *stream) next() (rawRecord, error) {
	if r := s.current; r.in != nil {
		s.current = rawRecord{}
		if err := skipRecord(r); err != nil {
			return r, err
		}
	}
	for {
		if s.inner != nil {
			r, err := peekRecord(s.inner)
			if !errors.Is(err, errStarved) {
				s.current = r
				return r, err
			}
		}
		if s.drained {
			return rawRecord{}, io.ErrUnexpectedEOF
		}
		r, err := peekRecord(s.outer)
		if r.kind != recordCompressed && r.kind != recordCompressed2 {
			s.current = r
			return r, s.checkEnd(err)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			// The whole blocks in what is left of it still hold samples.
			r.size, s.drained, err = remaining(s.outer, r.size), true, nil
		}
		if err == nil {
			err = s.unwrap(r)
		}
		if err != nil {
			return r, err
		}
	}
}

// errUnflushed is how even a finished recording may end: what does not fit in
// perf's last compressed record stays in its compressor.
var errUnflushed = errors.New("the last compressed block is cut off, as perf record -z sometimes leaves it: its samples are lost")

// checkEnd tells an end that came too soon from io.EOF.
func (s *stream) checkEnd(err error) error {
	switch {
	case !errors.Is(err, io.EOF):
	case s.cut:
		return io.ErrUnexpectedEOF
	case s.inner != nil && (len(s.inner.unread) > 0 || s.inflater.partial()):
		return errUnflushed
	}
	return err
}

// remaining returns how many bytes in has left, which are fewer than limit.
func remaining(in input, limit int) int {
	return sort.Search(limit, func(n int) bool { return in.require(n+1) != nil })
}

// unwrap hands the payload of a compressed record to the inflater.
func (s *stream) unwrap(r rawRecord) error {
	payload, err := r.body()
	if err != nil {
		return err
	}
	if r.kind == recordCompressed2 { // padded, and so with a size of its own
		p := binread.New(payload)
		size := p.U64()
		payload = p.Bytes(min(size, uint64(p.Len())))
	}
	if s.inner == nil {
		if s.inflater, err = newInflater(); err != nil {
			return err
		}
		s.inner = newPipeInput(s.inflater)
	}
	s.inflater.add(payload)
	return r.in.skip(uint64(r.size))
}

// skipRecord moves past r, and past the data that follows two types of record
// without being counted in their size.
func skipRecord(r rawRecord) error {
	var extra uint64
	if r.kind == recordAuxtrace || r.kind == recordHeaderTracingData {
		body, err := r.body()
		if err != nil {
			return err
		}
		if b := binread.New(body); r.kind == recordAuxtrace {
			extra = b.U64()
		} else {
			extra = uint64(b.U32())
		}
	}
	if err := r.in.skip(uint64(r.size)); err != nil {
		return err
	}
	return r.in.skip(extra)
}

func (s *stream) close() {
	if s.inflater != nil {
		s.inflater.decoder.Close()
	}
	s.inflater, s.inner = nil, nil
}
