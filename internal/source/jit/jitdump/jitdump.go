// Package jitdump reads the files in which a JIT compiler logs the code that it
// generates, with its source lines and unwind tables.
//
// A file is a header and a sequence of records. JIT_CODE_LOAD holds a function's
// name and code, and JIT_CODE_MOVE gives it another address. The function's lines
// and unwind table are in records of their own that come before its load, so a
// [Reader] holds those back and returns all three as one [Function].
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
	prefixSize   = 16 // the header that starts each record

	flagArchTimestamp = 1          // JITDUMP_FLAGS_ARCH_TIMESTAMP
	v8Padding         = 0xdeadbeef // what V8 puts in the header's pad1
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
	// Child is the ID of the process that wrote the record, if that is not the one
	// that made the file. A child of fork inherits the open file.
	Child int
}

// A Reader reads a file that may still be growing.
type Reader struct {
	// Cycles says that times are readings of the processor's cycle counter,
	// not of CLOCK_MONOTONIC. It is set before the first Record is returned.
	Cycles bool

	file   io.ReaderAt
	offset int64  // where in the file unread ends
	unread []byte // a part of buf
	buf    []byte

	started     bool   // the header has been read
	pid         uint32 // the process that wrote the header
	shiftsLines bool   // the writer is known to add lineShift

	// These are the bodies of the records that describe the next load.
	debugInfo     []byte
	unwindingInfo []byte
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
		kind := prefix.U32()
		size := prefix.U32()
		timestamp := prefix.U64()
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
			record.Time = timestamp
			return record, nil
		}
	}
}

func (r *Reader) readHeader() error {
	if err := r.require(headerSize); err != nil {
		return err
	}
	h := binread.New(r.unread)
	found := h.U32()
	if found == magicSwapped {
		return errors.New("written on a big-endian machine, which is not supported")
	}
	if found != magic {
		return errors.New("not a jitdump file")
	}
	h.Skip(4) // version
	totalSize := h.U32()
	h.Skip(4) // elf_mach
	pad1 := h.U32()
	r.pid = h.U32()
	h.Skip(8) // timestamp
	flags := h.U64()

	r.Cycles = flags&flagArchTimestamp != 0
	r.shiftsLines = pad1 == v8Padding
	// A later version's header may be longer, so reading starts afresh at its end.
	r.offset = int64(max(totalSize, headerSize))
	r.unread = nil
	r.started = true
	return nil
}

// parse decodes a record's body, and reports whether it is a load or move.
func (r *Reader) parse(kind uint32, body *binread.Reader) (record Record, ok bool) {
	switch kind {
	case codeDebugInfo:
		r.debugInfo = append(r.debugInfo[:0], body.Rest()...)
	case codeUnwindingInfo:
		r.unwindingInfo = append(r.unwindingInfo[:0], body.Rest()...)
	case codeMove:
		child := r.parseWriter(body)
		return Record{Child: child, From: body.U64(), Addr: body.U64(), Size: body.U64(), Index: body.U64()}, true
	case codeLoad:
		return r.parseLoad(body), true
	}
	return Record{}, false
}

// parseWriter consumes the fields that start a load or move, and returns Record.Child.
func (r *Reader) parseWriter(body *binread.Reader) int {
	pid := body.U32()
	body.Skip(12) // tid, vma
	if pid == r.pid {
		return 0
	}
	return int(pid)
}

// parseLoad decodes a JIT_CODE_LOAD, and uses up the records that were held for it.
func (r *Reader) parseLoad(body *binread.Reader) Record {
	child := r.parseWriter(body)
	record := Record{Child: child, Addr: body.U64(), Size: body.U64(), Index: body.U64()}
	f := &Function{Name: string(body.CString())}
	f.Code = slices.Clone(body.Bytes(record.Size))
	f.lines = parseLines(r.debugInfo, f, record.Addr)
	r.undoLineShift(f)
	f.parseUnwinding(r.unwindingInfo)
	record.Function = f

	r.debugInfo = r.debugInfo[:0]
	r.unwindingInfo = r.unwindingInfo[:0]
	return record
}

// require reads until n bytes are unread. The buffer grows with what the file
// holds, not with what it claims.
func (r *Reader) require(n int) error {
	const minBuffer = 32 << 10
	for len(r.unread) < n {
		// With no room after unread, it moves to the front of a buffer that has some.
		if len(r.unread) == len(r.buf) {
			r.buf = make([]byte, max(minBuffer, 2*len(r.buf)))
		}
		if len(r.unread) == cap(r.unread) {
			r.unread = r.buf[:copy(r.buf, r.unread)]
		}
		got, err := r.file.ReadAt(r.unread[len(r.unread):cap(r.unread)], r.offset)
		r.unread = r.unread[:len(r.unread)+got]
		r.offset += int64(got)
		if err != nil && len(r.unread) < n {
			return err
		}
	}
	return nil
}
