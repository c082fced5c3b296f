// Package inflate decompresses a zlib stream (RFC 1950, RFC 1951) that is all in
// memory and whose decompressed size is known, such as a section of a debug file.
//
// Most of the time that a lookup in a compressed debug file takes is spent
// here, and compress/zlib takes more than twice as long: it reads its input a
// byte at a time and copies its output out of a window. This decoder loads whole
// words and uses the output itself as the window.
//
// A stream is a header, a sequence of blocks and a checksum. [Decoder.Extend] can
// stop after any block, so that a section is decompressed only as far as it is
// read. The checksum covers the whole output, and is verified when the end is
// reached.
package inflate

import (
	"encoding/binary"
	"errors"
)

var (
	errHeader    = errors.New("it is not a zlib stream")
	errCorrupt   = errors.New("the compressed data is corrupt")
	errTruncated = errors.New("the compressed data is cut short")
	errChecksum  = errors.New("the compressed data is corrupt: its checksum is wrong")
	errSize      = errors.New("the data does not have the size that its header gives")
)

const (
	zlibHeaderSize = 2
	checksumSize   = 4
	// maxMatch is the length of the longest copy of earlier output.
	maxMatch = 258
	// Slack is the room that a Decoder needs past the end of its output, as it
	// copies whole words and checks its position once in several symbols.
	Slack = maxMatch + 64
	// inputSlack is the most input that is loaded between two checks.
	inputSlack = 16
)

// The values of BTYPE in a block's header (RFC 1951, 3.2.3).
const (
	storedBlock         = 0
	fixedHuffmanBlock   = 1
	dynamicHuffmanBlock = 2
)

// A Decoder is a stream that has been decompressed up to some block.
type Decoder struct {
	bitReader

	out     []byte // the whole output, and Slack bytes more
	written int
	done    bool
	err     error

	tables tables
}

// New returns a Decoder that fills all of out but the last Slack bytes.
func New(in, out []byte) *Decoder {
	if !hasZlibHeader(in) {
		return &Decoder{done: true, err: errHeader}
	}
	return &Decoder{bitReader: bitReader{in: in, pos: zlibHeaderSize, end: len(in)}, out: out}
}

// hasZlibHeader reports whether in starts as a deflate stream that needs no
// preset dictionary does (RFC 1950, 2.2).
func hasZlibHeader(in []byte) bool {
	const cmMask, cmDeflate, fdict = 0x0f, 8, 0x20
	if len(in) < zlibHeaderSize {
		return false
	}
	cmf, flg := in[0], in[1]
	passesFCHECK := binary.BigEndian.Uint16(in)%31 == 0
	return cmf&cmMask == cmDeflate && flg&fdict == 0 && passesFCHECK
}

// Extend decompresses until there are n bytes or the stream ends, and returns
// all the bytes so far. A damaged block gives none of its own. After a wrong
// checksum no bytes are returned at all, as any of them may be the wrong one.
func (d *Decoder) Extend(n uint64) ([]byte, error) {
	// Empty blocks may stand between the last byte and the checksum, so a full
	// output is followed to the stream's end.
	for !d.done && (uint64(d.written) < n || d.written == d.size()) {
		d.done, d.err = d.step()
	}
	return d.out[:d.written:d.written], d.err
}

// size returns the length that the output is meant to have.
func (d *Decoder) size() int { return len(d.out) - Slack }

// step decodes and checks one block, and reports whether the stream has ended.
func (d *Decoder) step() (done bool, err error) {
	before := d.written
	final, err := d.block()
	tooLong := d.written > d.size()
	tooShort := final && d.written < d.size()
	switch {
	case d.overran():
		// The block was decoded from padding, so that any other error is an artifact.
		err = errTruncated
	case err == nil && (tooLong || tooShort):
		err = errSize
	}
	if err != nil {
		d.written = before
		return true, err
	}
	if final {
		return true, d.verifyChecksum()
	}
	return false, nil
}

// verifyChecksum compares the output with the Adler-32 that ends the stream.
func (d *Decoder) verifyChecksum() error {
	d.alignToByte()
	trailer, ok := d.takeBytes(checksumSize)
	if !ok {
		return errTruncated
	}
	if binary.BigEndian.Uint32(trailer) != checksum(d.out[:d.written]) {
		d.written = 0
		return errChecksum
	}
	return nil
}

// block decodes one block (RFC 1951, 3.2.3), and returns its BFINAL bit.
func (d *Decoder) block() (final bool, err error) {
	final = d.take(1) == 1
	switch d.take(2) {
	case storedBlock:
		return final, d.copyStored()
	case fixedHuffmanBlock:
		d.tables.useFixed()
	case dynamicHuffmanBlock:
		if err := d.readCodes(); err != nil {
			return final, err
		}
	default:
		return final, errCorrupt
	}
	return final, d.decodeHuffman()
}

// decodeHuffman decodes the symbols of a block whose codes are in d.tables.
func (d *Decoder) decodeHuffman() error {
	for {
		if !d.ensureSlack() {
			return errTruncated
		}
		if d.written > d.size() {
			return errSize
		}
		switch end := d.decodeSymbols(); {
		case end&isInvalid != 0:
			return errCorrupt
		case end&isEnd != 0:
			return nil
		}
	}
}

// copyStored copies a block that is not compressed (RFC 1951, 3.2.4).
func (d *Decoder) copyStored() error {
	d.alignToByte()
	header, ok := d.takeBytes(4)
	if !ok {
		return errTruncated
	}
	length := binary.LittleEndian.Uint16(header)
	complement := binary.LittleEndian.Uint16(header[2:])
	data, ok := d.takeBytes(int(length))
	switch {
	case !ok:
		return errTruncated
	case length != ^complement:
		return errCorrupt
	case len(data) > len(d.out)-d.written:
		return errSize
	}
	d.written += copy(d.out[d.written:], data)
	return nil
}
