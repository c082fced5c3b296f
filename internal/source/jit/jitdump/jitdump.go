// Package jitdump reads the files in which a JIT compiler logs the code that it
// generates, with its source lines and unwind tables.
//
// The format is that of the kernel's
// tools/perf/Documentation/jitdump-specification.txt. Where the writers in use
// differ from it, this package reads both.
package jitdump

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"example.com/unspool/internal/base/binread"
)

// maxRecordSize limits one function's code, lines or unwind table.
const maxRecordSize = 256 << 20

const (
	magic        = 0x4a695444 // "JiTD"
	magicSwapped = 0x4454694a
	headerSize   = 40
	prefixSize   = 16 // of each record

	flagArchTimestamp = 1 // JITDUMP_FLAGS_ARCH_TIMESTAMP
	v8Padding         = 0xdeadbeef
)

// The types of record: JIT_CODE_*.
const (
	codeLoad          = 0
	codeMove          = 1
	codeDebugInfo     = 2
	codeUnwindingInfo = 4
)

// A Record is a function that was generated, or moved.
type Record struct {
	Time       uint64
	Addr, Size uint64
	Index      uint64    // tells functions apart
	Function   *Function // nil for a move
	From       uint64    // the address that a move leaves
}

// A Reader reads a file that may still be growing.
type Reader struct {
	// Cycles says that times are readings of the processor's cycle counter,
	// not of CLOCK_MONOTONIC. It is set before the first Record is returned.
	Cycles bool

	file   io.ReaderAt
	offset int64  // of the end of unread
	unread []byte // a part of buf
	buf    []byte

	started bool
	shifted bool   // see lineShift
	lines   []byte // the bodies of records that describe the next load
	unwind  []byte
}

// NewReader returns a Reader at the start of file.
func NewReader(file io.ReaderAt) *Reader { return &Reader{file: file} }

// Next returns the next load or move. After io.EOF it may be called again, for
// what has been written since; a record that is not yet whole is left for then.
func (r *Reader) Next() (Record, error) {
	if !r.started {
		if err := r.readHeader(); err != nil {
			return Record{}, err
		}
	}
	for {
		if err := r.require(prefixSize); err != nil {
			return Record{}, err
		}
		at := r.offset - int64(len(r.unread))
		prefix := binread.New(r.unread)
		kind, size, time := prefix.U32(), prefix.U32(), prefix.U64()
		if size < prefixSize || size > maxRecordSize {
			return Record{}, fmt.Errorf("the record at byte %d gives its size as %d bytes, outside the limits of %d to %d", at, size, prefixSize, maxRecordSize)
		}
		if err := r.require(int(size)); err != nil {
			return Record{}, err
		}
		body := binread.New(r.unread[prefixSize:size])
		r.unread = r.unread[size:]
		record, ok := r.parse(kind, &body)
		if body.Failed() {
			return Record{}, fmt.Errorf("the record at byte %d is damaged", at)
		}
		if ok {
			record.Time = time
			return record, nil
		}
	}
}

func (r *Reader) readHeader() error {
	if err := r.require(headerSize); err != nil {
		return err
	}
	h := binread.New(r.unread)
	switch h.U32() {
	case magic:
	case magicSwapped:
		return errors.New("written on a big-endian machine, which is not supported")
	default:
		return errors.New("not a jitdump file")
	}
	h.Skip(4) // version
	size, _, padding := h.U32(), h.U32(), h.U32()
	h.Skip(12) // pid, timestamp
	r.Cycles, r.shifted = h.U64()&flagArchTimestamp != 0, padding == v8Padding
	r.offset, r.unread, r.started = int64(max(size, headerSize)), nil, true
	return nil
}

// parse decodes a record's body, and reports whether it is a load or move.
func (r *Reader) parse(kind uint32, body *binread.Reader) (record Record, ok bool) {
	switch kind {
	case codeDebugInfo:
		r.lines = append(r.lines[:0], body.Rest()...)
	case codeUnwindingInfo:
		r.unwind = append(r.unwind[:0], body.Rest()...)
	case codeMove:
		body.Skip(16) // pid, tid, vma
		return Record{From: body.U64(), Addr: body.U64(), Size: body.U64(), Index: body.U64()}, true
	case codeLoad:
		body.Skip(16) // pid, tid, vma
		record = Record{Addr: body.U64(), Size: body.U64(), Index: body.U64()}
		f := &Function{Name: string(body.CString()), Code: slices.Clone(body.Bytes(record.Size))}
		r.shifted = f.parseLines(r.lines, record.Addr, r.shifted)
		f.parseUnwinding(r.unwind)
		record.Function, r.lines, r.unwind = f, r.lines[:0], r.unwind[:0]
		return record, true
	}
	return Record{}, false
}

// require reads until n bytes are unread. The buffer grows with what the file
// holds, not with what it claims.
func (r *Reader) require(n int) error {
	const minBuffer = 32 << 10
	for len(r.unread) < n {
		if len(r.unread) == len(r.buf) {
			r.buf = make([]byte, max(minBuffer, 2*len(r.buf)))
		}
		if len(r.unread) == cap(r.unread) {
			r.unread = r.buf[:copy(r.buf, r.unread)]
		}
		got, err := r.file.ReadAt(r.unread[len(r.unread):cap(r.unread)], r.offset)
		r.unread, r.offset = r.unread[:len(r.unread)+got], r.offset+int64(got)
		if err != nil && len(r.unread) < n {
			return err
		}
	}
	return nil
}
