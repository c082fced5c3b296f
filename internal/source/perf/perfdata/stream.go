package perfdata

import (
	"errors"
	"io"
	"sort"

	"example.com/unspool/internal/base/binread"
)

// A stream is the records of one file, in the order of the file, with
// compressed records replaced by those inside them.
type stream struct {
	name         string        // within a directory
	outer        input         // the file
	decompressor *decompressor // nil until a compressed record is met
	inner        *pipeInput    // the decompressor's output
	inflated     int64         // how much of that the Reader has counted
	current      rawRecord     // what next last returned, and has yet to move past
	cut          bool          // the file lacks its end, even if it stops between records
	drained      bool          // outer has ended inside a compressed record

	// These fields put records in order: see order.go.
	ringBuffer bool   // the file holds one ring buffer, and so is nearly in order
	latest     uint64 // the greatest time so far
	lastRound  uint64 // what latest was at the end of the last round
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
		// What has been decompressed comes before the file's next record.
		if s.inner != nil {
			r, err := peekRecord(s.inner)
			if !errors.Is(err, errNeedsMoreInput) {
				s.current = r
				return r, err
			}
		}
		if s.drained {
			return rawRecord{}, io.ErrUnexpectedEOF
		}
		r, err := peekRecord(s.outer)
		if !r.isCompressed() {
			s.current = r
			return r, s.checkEnd(err)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			// The whole blocks in what is left of it still hold samples.
			r.size = remaining(s.outer, r.size)
			s.drained = true
		} else if err != nil {
			return r, err
		}
		if err := s.unwrap(r); err != nil {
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
		return err
	case s.cut:
		return io.ErrUnexpectedEOF
	case s.hasCompressedLeftover():
		return errUnflushed
	}
	return err
}

// hasCompressedLeftover reports whether a compressed block, or a record inside
// the blocks, has begun and not ended.
func (s *stream) hasCompressedLeftover() bool {
	return s.inner != nil && (len(s.inner.unread) > 0 || s.decompressor.hasPartialBlock())
}

// remaining returns how many bytes in has left, which are fewer than limit.
func remaining(in input, limit int) int {
	return sort.Search(limit, func(n int) bool { return in.require(n+1) != nil })
}

// unwrap hands the payload of a compressed record to the decompressor.
func (s *stream) unwrap(r rawRecord) error {
	payload, err := r.body()
	if err != nil {
		return err
	}
	// This type is padded, and so gives the size of its payload.
	if r.kind == recordCompressed2 {
		p := binread.New(payload)
		size := p.U64()
		payload = p.Bytes(min(size, uint64(p.Len())))
	}
	if s.inner == nil {
		if s.decompressor, err = newDecompressor(); err != nil {
			return err
		}
		s.inner = newPipeInput(s.decompressor)
	}
	s.decompressor.add(payload)
	return r.in.skip(uint64(r.size))
}

func (s *stream) close() {
	if s.decompressor != nil {
		s.decompressor.decoder.Close()
	}
	s.decompressor, s.inner = nil, nil
}
