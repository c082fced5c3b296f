// Package inflate decompresses a zlib stream (RFC 1950, RFC 1951) that is all in
// memory and whose decompressed size is known.
//
// Most of the time that a lookup in a compressed debug file takes is spent
// here. A general decoder reads its input a byte at a time and copies its output
// out of a window; this one loads words, uses the output as the window, and can
// stop after any block, so that a section is decompressed only as far as it is
// read. For that reason it does not check the stream's final checksum.
package inflate

import (
	"encoding/binary"
	"errors"
	"slices"
)

var (
	errHeader    = errors.New("it is not a zlib stream")
	errCorrupt   = errors.New("the compressed data is corrupt")
	errTruncated = errors.New("the compressed data is cut short")
	errSize      = errors.New("the data does not have the size that its header gives")
)

const (
	maxMatch = 258
	// Slack is the room that a Decoder needs past the end of its output, as it
	// copies whole words and checks its position once in several symbols.
	Slack = maxMatch + 64
	// inputSlack is the most input that is loaded between two checks.
	inputSlack = 16
)

// A Decoder is a stream that has been decompressed up to some block.
type Decoder struct {
	in     []byte
	pos    int // of the next byte to load
	end    int // of the real input: past it, in has zeros
	padded bool
	bits   uint64 // loaded and not consumed; those above count are the next ones, or zeros
	count  uint

	out     []byte // with Slack
	written int
	done    bool
	err     error

	tables tables
}

// New returns a Decoder that fills all of out but the last Slack bytes.
func New(in, out []byte) *Decoder {
	const deflate, presetDictionary = 8, 0x20
	if len(in) < 2 || in[0]&15 != deflate || in[1]&presetDictionary != 0 || binary.BigEndian.Uint16(in)%31 != 0 {
		return &Decoder{done: true, err: errHeader}
	}
	return &Decoder{in: in, pos: 2, end: len(in), out: out}
}

// Extend decompresses until there are n bytes or the stream ends, and returns
// all the bytes so far. A damaged block gives none of its own.
func (d *Decoder) Extend(n uint64) ([]byte, error) {
	for !d.done && uint64(d.written) < n {
		before := d.written
		last, err := d.block()
		switch size := len(d.out) - Slack; {
		case d.pos-int(d.count/8) > d.end:
			err = errTruncated
		case err == nil && (d.written > size || last && d.written < size):
			err = errSize
		}
		if err != nil {
			d.written, d.err = before, err
		}
		d.done = err != nil || last
	}
	return d.out[:d.written:d.written], d.err
}

// ready makes sure that inputSlack bytes can be loaded, and reports false once
// the input is well past its end.
func (d *Decoder) ready() bool {
	if d.pos+inputSlack > len(d.in) && !d.padded {
		keep := max(d.pos-8, 0) // a stored block gives back what was loaded
		d.in = slices.Concat(d.in[keep:], make([]byte, 2*inputSlack))
		d.pos, d.end, d.padded = d.pos-keep, d.end-keep, true
	}
	return d.pos+inputSlack <= len(d.in)
}

// peek returns at least the next 56 bits.
func (d *Decoder) peek() uint64 {
	if d.ready() {
		d.bits, d.count, d.pos = refill(d.bits, d.count, d.pos, binary.LittleEndian.Uint64(d.in[d.pos:]))
	} else {
		d.count = 56
	}
	return d.bits
}

// refill takes as many whole bytes as fit from word, the input at pos.
func refill(bits uint64, count uint, pos int, word uint64) (uint64, uint, int) {
	return bits | word<<(count&63), count | 56, pos + int(63^count)>>3
}

func (d *Decoder) take(n uint) int {
	v := d.peek() & (1<<n - 1)
	d.bits, d.count = d.bits>>n, d.count-n
	return int(v)
}

// block decodes one block (RFC 1951, 3.2.3).
func (d *Decoder) block() (last bool, err error) {
	const stored, fixed, dynamic = 0, 1, 2
	last = d.take(1) == 1
	switch d.take(2) {
	case stored:
		return last, d.stored()
	case fixed:
		d.tables.useFixed()
	case dynamic:
		err = d.readCodes()
	default:
		err = errCorrupt
	}
	for done := false; !done && err == nil; {
		switch {
		case !d.ready():
			err = errTruncated
		case d.written > len(d.out)-Slack:
			err = errSize
		default:
			e := d.symbols()
			if done = e&isEnd != 0; e&isInvalid != 0 {
				err = errCorrupt
			}
		}
	}
	return last, err
}

func (d *Decoder) stored() error {
	d.take(d.count & 7)
	size, check := d.take(16), d.take(16)
	d.pos, d.bits, d.count = d.pos-int(d.count/8), 0, 0
	switch {
	case size > d.end-d.pos:
		return errTruncated
	case size^check != 0xffff:
		return errCorrupt
	case size > len(d.out)-d.written:
		return errSize
	}
	d.written += copy(d.out[d.written:], d.in[d.pos:d.pos+size])
	d.pos += size
	return nil
}
