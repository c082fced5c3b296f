package inflate

import (
	"encoding/binary"
	"slices"
)

// A bitReader reads the input from the least significant bit of each byte up,
// through a buffer that is refilled a word at a time.
type bitReader struct {
	in     []byte
	pos    int  // the offset of the next byte to load
	end    int  // the offset at which the real input ends
	padded bool // in is now a copy of the input's tail, with zeros after end

	// The low count bits of bits are loaded and not yet consumed. The bits above
	// them are either the ones that come next or zeros, so a refill can OR them in.
	bits  uint64
	count uint
}

// refilledBits is the least that the bit buffer holds after a refill.
const refilledBits = 56

// refill takes as many whole bytes as fit from word, which is the input at pos,
// and returns the new bits, count and pos. It works on values so that the
// decoding loop can keep them in registers.
func refill(bits uint64, count uint, pos int, word uint64) (uint64, uint, int) {
	freeBits := 63 ^ count // the same as 63 - count
	return bits | word<<(count&63), count | refilledBits, pos + int(freeBits)>>3
}

// ensureSlack makes sure that inputSlack bytes can be loaded, by moving to a
// padded copy near the end. It reports false once the padding is used up too.
func (r *bitReader) ensureSlack() bool {
	if r.pos+inputSlack > len(r.in) && !r.padded {
		// The last word that was loaded is kept, as alignToByte may give it back.
		dropped := max(r.pos-8, 0)
		r.in = slices.Concat(r.in[dropped:], make([]byte, 2*inputSlack))
		r.pos -= dropped
		r.end -= dropped
		r.padded = true
	}
	return r.pos+inputSlack <= len(r.in)
}

// overran reports whether bits of the padding have been consumed.
func (r *bitReader) overran() bool { return r.pos-int(r.count/8) > r.end }

// peek returns at least the next refilledBits bits. Past the end they are zeros.
func (r *bitReader) peek() uint64 {
	if r.ensureSlack() {
		word := binary.LittleEndian.Uint64(r.in[r.pos:])
		r.bits, r.count, r.pos = refill(r.bits, r.count, r.pos, word)
	} else {
		r.count = refilledBits
	}
	return r.bits
}

// take consumes n bits and returns them as a number.
func (r *bitReader) take(n uint) int {
	v := r.peek() & (1<<n - 1)
	r.bits >>= n
	r.count -= n
	return int(v)
}

// alignToByte drops the rest of the current byte, and gives the whole bytes in
// the bit buffer back to the input.
func (r *bitReader) alignToByte() {
	r.pos -= int(r.count / 8)
	r.bits, r.count = 0, 0
}

// takeBytes consumes n bytes of the real input. The bit buffer must be empty.
func (r *bitReader) takeBytes(n int) ([]byte, bool) {
	if n > r.end-r.pos {
		return nil, false
	}
	r.pos += n
	return r.in[r.pos-n : r.pos], true
}
