// Package binread reads little-endian binary data that may be malformed.
//
// A read past the end returns zero, and marks the Reader as failed and empty,
// so that a parser can read a whole record and check once. Package
// encoding/binary has no such cursor: its Read uses reflection and returns an
// error for each field, and its Uint64 panics on short input.
package binread

import (
	"bytes"
	"encoding/binary"
)

// A Reader is a cursor over borrowed bytes. Copying it forks the cursor.
type Reader struct {
	data   []byte
	pos    int
	failed bool
}

// New returns a Reader at the start of data.
func New(data []byte) Reader { return Reader{data: data} }

// At returns a Reader at offset in data, failed if that lies past the end.
func At(data []byte, offset uint64) Reader {
	r := Reader{data: data}
	r.Skip(offset)
	return r
}

// Failed reports whether any read went past the end.
func (r *Reader) Failed() bool { return r.failed }

// Fail marks the Reader as failed and empty.
func (r *Reader) Fail() {
	r.pos = len(r.data)
	r.failed = true
}

// Pos returns the offset of the next byte.
func (r *Reader) Pos() int { return r.pos }

// Len returns the number of bytes left.
func (r *Reader) Len() int { return len(r.data) - r.pos }

// Rest returns the bytes left, without consuming them.
func (r *Reader) Rest() []byte { return r.data[r.pos:] }

// Limit drops all but the next n bytes. Offsets keep their meaning.
func (r *Reader) Limit(n uint64) {
	if n > uint64(r.Len()) {
		r.Fail()
		return
	}
	r.data = r.data[:r.pos+int(n)]
}

// Skip consumes n bytes.
func (r *Reader) Skip(n uint64) {
	if n > uint64(r.Len()) {
		r.Fail()
		return
	}
	r.pos += int(n)
}

// Bytes returns the next n bytes, without copying them.
func (r *Reader) Bytes(n uint64) []byte {
	if n > uint64(r.Len()) {
		r.Fail()
		return nil
	}
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos : r.pos]
}

// CString returns the bytes up to the next NUL, and consumes that too.
func (r *Reader) CString() []byte {
	n := bytes.IndexByte(r.Rest(), 0)
	if n < 0 {
		r.Fail()
		return nil
	}
	return r.Bytes(uint64(n) + 1)[:n]
}

// U8 reads one byte.
func (r *Reader) U8() uint8 {
	// Comparing as unsigned lets the compiler drop its own check of the index.
	if uint(r.pos) < uint(len(r.data)) {
		r.pos++
		return r.data[r.pos-1]
	}
	r.failed = true
	return 0
}

// U16 reads two bytes.
func (r *Reader) U16() uint16 {
	if b := r.data[r.pos:]; len(b) >= 2 {
		r.pos += 2
		return binary.LittleEndian.Uint16(b)
	}
	r.Fail()
	return 0
}

// U32 reads four bytes.
func (r *Reader) U32() uint32 {
	if b := r.data[r.pos:]; len(b) >= 4 {
		r.pos += 4
		return binary.LittleEndian.Uint32(b)
	}
	r.Fail()
	return 0
}

// U64 reads eight bytes.
func (r *Reader) U64() uint64 {
	if b := r.data[r.pos:]; len(b) >= 8 {
		r.pos += 8
		return binary.LittleEndian.Uint64(b)
	}
	r.Fail()
	return 0
}

// ULEB reads an unsigned LEB128 number. Bits past the 64th are dropped.
func (r *Reader) ULEB() uint64 {
	// Most numbers are one byte.
	if uint(r.pos) < uint(len(r.data)) && r.data[r.pos] < 0x80 {
		r.pos++
		return uint64(r.data[r.pos-1])
	}
	v, _ := r.leb()
	return v
}

// SLEB reads a signed LEB128 number. Bits past the 64th are dropped.
func (r *Reader) SLEB() int64 {
	v, width := r.leb()
	if width < 64 {
		// The shifts copy the number's top bit, its sign, into the bits above it.
		return int64(v<<(64-width)) >> (64 - width)
	}
	return int64(v)
}

// leb reads a LEB128 number, and returns how many bits it was written with.
func (r *Reader) leb() (v uint64, width uint) {
	for i, b := range r.data[r.pos:] {
		v |= uint64(b&0x7f) << width
		width += 7
		if b < 0x80 {
			r.pos += i + 1
			return v, width
		}
	}
	r.Fail()
	return 0, 64
}
