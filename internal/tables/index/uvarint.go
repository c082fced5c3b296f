package index

import (
	"encoding/binary"
	"math/bits"
)

// uvarint returns the LEB128 number that starts b, and the bytes after it. Those are
// nil if there is no such number, and then stay so.
//
// A scope is five numbers whose lengths no processor can predict, and a lookup reads
// one for each frame. So the usual lengths are decoded without a branch.
func uvarint(b []byte) (n uint64, rest []byte) {
	if len(b) >= 4 {
		word := le.Uint32(b)
		if lastBytes := ^word & 0x80808080; lastBytes != 0 {
			word &= lastBytes ^ (lastBytes - 1) // drops what follows the first of them
			word = word&0x007f007f | word&0x7f007f00>>1
			word = word&0x00003fff | word&0x3fff0000>>2
			return uint64(word), b[bits.TrailingZeros32(lastBytes)/8+1:]
		}
	}
	n, size := binary.Uvarint(b)
	if size <= 0 {
		return 0, nil
	}
	return n, b[size:]
}
