package index

import (
	"encoding/binary"

	"example.com/unspool/internal/base/binread"
)

// A position is a place in a source file.
type position struct{ line, column, discriminator uint32 }

// A row gives a range of code its scope and position. Rows follow one another
// without a break, so each says only how long it is.
//
// Most take two bytes. A field that does not fit has its escape value there, and
// follows as a LEB128 number, in this order:
//
//	byte 0, bits 0-4   length; 0 escapes
//	byte 0, bits 5-7   change of line, plus 2; 7 escapes
//	byte 1, bits 0-5   column; 63 escapes
//	byte 1, bit 6      a discriminator follows
//	byte 1, bit 7      a change of scope follows; a change of 0 marks a gap
type row struct {
	length uint64
	scope  uint32 // 0 for a gap, of which nothing is known
	position
}

const (
	lengthMask       = 1<<5 - 1
	lineShift        = 5
	lineBias         = 2
	lineEscape       = 7
	columnEscape     = 1<<6 - 1
	hasDiscriminator = 1 << 6
	hasScope         = 1 << 7

	// rowsPerChunk trades the size of the chunk list against the rows that a lookup
	// decodes. Readers do not depend on it.
	rowsPerChunk = 32
)

// appendRow encodes r as a change to the last row that was not a gap.
func appendRow(b []byte, r, last row) []byte {
	isGap := r.scope == 0
	if isGap {
		r.scope, r.line = last.scope, last.line
	}
	at := len(b)
	b = append(b, 0, 0)
	var first, second byte
	if r.length <= lengthMask {
		first = byte(r.length)
	} else {
		b = binary.AppendUvarint(b, r.length)
	}
	if change := int64(r.line) - int64(last.line); -lineBias <= change && change < lineEscape-lineBias {
		first |= byte(change+lineBias) << lineShift
	} else {
		first |= lineEscape << lineShift
		b = binary.AppendVarint(b, change)
	}
	second = byte(min(r.column, columnEscape))
	if second == columnEscape {
		b = binary.AppendUvarint(b, uint64(r.column))
	}
	if r.discriminator != 0 {
		second |= hasDiscriminator
		b = binary.AppendUvarint(b, uint64(r.discriminator))
	}
	if isGap || r.scope != last.scope {
		second |= hasScope
		b = binary.AppendVarint(b, int64(r.scope)-int64(last.scope))
	}
	b[at], b[at+1] = first, second
	return b
}

var errRow = damaged("a row is cut short or too long")

// findRow returns the row that lies offset bytes into a chunk's code, or a gap.
func findRow(chunk []byte, offset uint64) (row, error) {
	var scope, line uint32
	for r := binread.New(chunk); r.Len() > 0; {
		first, second := r.U8(), r.U8()
		length := uint64(first & lengthMask)
		if length == 0 {
			length = r.ULEB()
		}
		if code := first >> lineShift; code == lineEscape {
			line += unzigzag(r.ULEB())
		} else {
			line += uint32(code) - lineBias
		}
		column := uint32(second & columnEscape)
		if column == columnEscape {
			column = uint32(r.ULEB())
		}
		var discriminator uint32
		if second&hasDiscriminator != 0 {
			discriminator = uint32(r.ULEB())
		}
		isGap := false
		if second&hasScope != 0 {
			change := r.ULEB()
			scope += unzigzag(change)
			isGap = change == 0
		}
		switch {
		case r.Failed():
			return row{}, errRow
		case offset >= length:
			offset -= length
		case isGap:
			return row{}, nil
		default:
			return row{length, scope, position{line, column, discriminator}}, nil
		}
	}
	return row{}, nil
}

// unzigzag undoes binary.AppendVarint. A negative change wraps round.
func unzigzag(n uint64) uint32 { return uint32(n>>1) ^ -uint32(n&1) }

// A rowMap maps addresses to rows. Each entry of chunks holds an address, and the
// offset in rows of the row that starts there.
type rowMap struct{ chunks, rows part }

// find returns the row that covers addr, or a gap.
func (m *rowMap) find(b *blocks, addr uint64) (row, error) {
	count := m.chunks.Size / chunkSize
	if count == 0 {
		return row{}, nil
	}
	// The search reads entries that may not be verified. However it goes, it ends
	// between two entries that enclose addr, so only those two need to be sound.
	unverified := b.data[m.chunks.Offset:][:m.chunks.Size]
	i := uint64(0)
	for n := count; n > 1; n -= n / 2 {
		// A mask takes the place of a branch that would be mispredicted.
		var below uint64
		if le.Uint64(unverified[(i+n/2)*chunkSize:]) <= addr {
			below = 1
		}
		i += (n / 2) & -below
	}
	entries, err := b.read(&m.chunks, i*chunkSize, min(i+2, count)*chunkSize)
	if err != nil {
		return row{}, err
	}
	first, start, end := le.Uint64(entries), uint64(le.Uint32(entries[8:])), m.rows.Size
	if i+1 < count {
		if le.Uint64(entries[chunkSize:]) <= addr {
			return row{}, damaged("its chunks are out of order")
		}
		end = uint64(le.Uint32(entries[chunkSize+8:]))
	}
	if addr < first {
		return row{}, nil
	}
	if end-start > maxChunkBytes {
		return row{}, errRow
	}
	chunk, err := b.read(&m.rows, start, end)
	if err != nil {
		return row{}, err
	}
	return findRow(chunk, addr-first)
}
