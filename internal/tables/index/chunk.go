package index

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// A position is a place in a source file.
type position struct{ line, column, discriminator uint32 }

// A row gives a range of code its scope and position. Rows follow one another
// without a break, so each says only how long it is.
type row struct {
	length uint64
	scope  uint32 // 0 for a gap, of which nothing is known
	position
}

// A chunk holds a few dozen rows:
//
//	header   the number of rows, the widths of the extras, the least line and scope
//	heads    16 bits for each row
//	extras   packed bits: the numbers that do not fit in the heads
//
// Most of a lookup's time goes into passing over the rows before its own. Extras are
// therefore of fixed widths, and whole numbers rather than changes, so that passing
// over a row reads only its head, and needs no branch.
//
// These are the fields of a head, in the order of their extras.
const (
	lengthMask = 1<<5 - 1 // 0 means that the length is an extra

	columnShift  = 5
	columnEscape = 1<<6 - 1 // is also the mask

	lineShift  = 11 // the change of line, plus lineBias
	lineBias   = 2
	lineEscape = 1<<3 - 1 // is also the mask

	scopeShift         = 14 // the bit is set if the scope changes
	discriminatorShift = 15 // the bit is set if there is one
)

const (
	// rowsPerChunk trades the size of the chunk list against the rows that a lookup
	// passes over. Readers do not depend on it.
	rowsPerChunk = 32

	// maxWidth is as many bits as one load gives, wherever in a byte they start.
	maxWidth  = 56
	maxLength = 1<<maxWidth - 1
)

// The kinds of extra, in the order of their widths in the header.
const (
	extraLong = iota // a length or a column
	extraLine
	extraScope
	extraDiscriminator
	extraKinds
)

type extra struct {
	kind  uint8
	value uint64
}

// appendChunk encodes rows, of which the first is no gap.
func appendChunk(b []byte, rows []row) []byte {
	var heads [rowsPerChunk]uint16
	var room [5 * rowsPerChunk]extra
	extras := room[:0]
	var last row
	for i, r := range rows {
		if r.scope == 0 {
			r.line = last.line
		}
		heads[i], extras = encodeRow(extras, r, last, i == 0)
		last = r
	}

	// Lines and scopes count from the least of their kind. A scope of 0 stays a gap.
	leastLine, leastScope := uint64(math.MaxUint32), uint64(math.MaxUint32)
	for _, e := range extras {
		if e.kind == extraLine {
			leastLine = min(leastLine, e.value)
		} else if e.kind == extraScope && e.value != 0 {
			leastScope = min(leastScope, e.value)
		}
	}
	var widths [extraKinds]byte
	for i := range extras {
		e := &extras[i]
		if e.kind == extraLine {
			e.value -= leastLine
		} else if e.kind == extraScope && e.value != 0 {
			e.value -= leastScope - 1
		}
		widths[e.kind] = max(widths[e.kind], byte(bits.Len64(e.value)))
	}

	b = append(append(b, byte(len(rows))), widths[:]...)
	b = binary.AppendUvarint(binary.AppendUvarint(b, leastLine), leastScope)
	for _, head := range heads[:len(rows)] {
		b = le.AppendUint16(b, head)
	}
	return appendExtras(b, extras, widths)
}

// encodeRow returns the head of r, and appends its extras.
func encodeRow(extras []extra, r, last row, isFirst bool) (head uint16, _ []extra) {
	if r.length <= lengthMask {
		head = uint16(r.length)
	} else {
		extras = append(extras, extra{extraLong, r.length})
	}
	head |= uint16(min(r.column, columnEscape)) << columnShift
	if r.column >= columnEscape {
		extras = append(extras, extra{extraLong, uint64(r.column)})
	}
	code := int64(r.line) - int64(last.line) + lineBias
	if isFirst || code < 0 || code >= lineEscape {
		code = lineEscape
		extras = append(extras, extra{extraLine, uint64(r.line)})
	}
	head |= uint16(code) << lineShift
	if r.scope != last.scope {
		head |= 1 << scopeShift
		extras = append(extras, extra{extraScope, uint64(r.scope)})
	}
	if r.discriminator != 0 {
		head |= 1 << discriminatorShift
		extras = append(extras, extra{extraDiscriminator, uint64(r.discriminator)})
	}
	return head, extras
}

// appendExtras packs extras from the lowest bit of each byte up.
func appendExtras(b []byte, extras []extra, widths [extraKinds]byte) []byte {
	var pending uint64
	var count byte // of the bits in pending
	for _, e := range extras {
		pending |= e.value << count
		for count += widths[e.kind]; count >= 8; count -= 8 {
			b = append(b, byte(pending))
			pending >>= 8
		}
	}
	if count > 0 {
		b = append(b, byte(pending))
	}
	return b
}

var errChunk = damaged("a chunk of rows is impossible or cut short")

// A chunkReader is a chunk whose header has been read.
type chunkReader struct {
	data, heads           []byte
	widths                [extraKinds]uint64
	leastLine, leastScope uint64
	extras                uint64 // where they start in data, in bits
}

func (c *chunkReader) open(data []byte) error {
	const fixedSize, headSize = 1 + extraKinds, 2
	const minSize = fixedSize + 2 + headSize // which also leaves extraAt a word to load
	if len(data) < minSize {
		return errChunk
	}
	c.data = data
	for kind := range c.widths {
		c.widths[kind] = uint64(data[1+kind])
	}
	rest := data[fixedSize:]
	c.leastLine, rest = uvarint(rest)
	c.leastScope, rest = uvarint(rest)
	size := headSize * int(data[0])
	if size == 0 || size > len(rest) || max(data[1], data[2], data[3], data[4]) > maxWidth {
		return errChunk
	}
	c.heads, c.extras = rest[:size], 8*uint64(len(data)-len(rest)+size)
	const startsAfresh = lineEscape<<lineShift | 1<<scopeShift
	if le.Uint16(c.heads)&startsAfresh != startsAfresh {
		return errChunk
	}
	return nil
}

// extraAt returns the extra that starts at a bit of the chunk, or 0 past its end.
func (c *chunkReader) extraAt(bit uint64, kind int) uint64 {
	start := min(bit/8, uint64(len(c.data)-8))
	return le.Uint64(c.data[start:]) >> (bit - 8*start) & (1<<c.widths[kind] - 1)
}

// findRow returns the row that lies offset bytes into a chunk's code, or a gap.
func findRow(data []byte, offset uint64) (row, error) {
	var c chunkReader
	if err := c.open(data); err != nil {
		return row{}, err
	}
	next := c.extras           // where the next extra starts
	var lineAt, scopeAt uint64 // where the last of those kinds did
	var lineChange uint64      // since that line
	for heads := c.heads; len(heads) >= 2; heads = heads[2:] {
		head := uint64(le.Uint16(heads))
		length, column := head&lengthMask, head>>columnShift&columnEscape
		if length == 0 {
			length, next = c.extraAt(next, extraLong), next+c.widths[extraLong]
		}
		if column == columnEscape {
			column, next = c.extraAt(next, extraLong), next+c.widths[extraLong]
		}
		// The other extras are too common to predict. Each of these masks is all ones
		// if the row has that one.
		code := head >> lineShift & lineEscape
		hasLine := -((code + 1) / (lineEscape + 1))
		hasScope := -(head >> scopeShift & 1)
		hasDiscriminator := -(head >> discriminatorShift)
		lineChange = (lineChange + code - lineBias) &^ hasLine
		lineAt ^= (lineAt ^ next) & hasLine
		next += c.widths[extraLine] & hasLine
		scopeAt ^= (scopeAt ^ next) & hasScope
		next += c.widths[extraScope] & hasScope
		discriminatorAt := next
		next += c.widths[extraDiscriminator] & hasDiscriminator
		if offset >= length {
			offset -= length
			continue
		}

		if next > 8*uint64(len(data)) {
			return row{}, errChunk
		}
		scope := c.extraAt(scopeAt, extraScope)
		if scope == 0 {
			break
		}
		line := c.leastLine + c.extraAt(lineAt, extraLine) + lineChange
		discriminator := c.extraAt(discriminatorAt, extraDiscriminator) & hasDiscriminator
		return row{length, uint32(c.leastScope + scope - 1), position{uint32(line), uint32(column), uint32(discriminator)}}, nil
	}
	return row{}, nil
}
