package perfdata

import (
	"encoding/binary"
	"fmt"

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
	return recordHeader{
		kind: binary.LittleEndian.Uint32(b),
		misc: binary.LittleEndian.Uint16(b[4:]),
		size: int(binary.LittleEndian.Uint16(b[6:])),
	}
}

func (h recordHeader) isCompressed() bool {
	return h.kind == recordCompressed || h.kind == recordCompressed2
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

// skipRecord moves past r, and past the data that follows two types of record
// without being counted in their size.
func skipRecord(r rawRecord) error {
	var extra uint64
	if r.kind == recordAuxtrace || r.kind == recordHeaderTracingData {
		body, err := r.body()
		if err != nil {
			return err
		}
		fields := binread.New(body)
		if r.kind == recordAuxtrace {
			extra = fields.U64()
		} else {
			extra = uint64(fields.U32())
		}
	}
	if err := r.in.skip(uint64(r.size)); err != nil {
		return err
	}
	return r.in.skip(extra)
}
