package snapfile

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// base64 appends the bytes of a base64 string to dst. It takes what common
// encoders write: either alphabet of RFC 4648, no padding, padding between
// pieces, wrapped lines, and any character escaped.
//
// A string may be far longer than the read buffer, so it is decoded in batches.
// The standard spelling goes to encoding/base64 as it stands, and any other is
// first rewritten in that spelling.
func (s *scanner) base64(dst []byte) ([]byte, error) {
	if err := s.expect('"', "a base64 string"); err != nil {
		return dst, err
	}
	for {
		dst = s.decodeStandardBase64(dst)
		closed, err := s.respellBase64()
		if err != nil {
			return dst, err
		}
		if dst, err = base64.RawStdEncoding.AppendDecode(dst, s.scratch); err != nil {
			// Every character is in the alphabet, so only their number can be wrong.
			return dst, errors.New("not base64: one character is left over")
		}
		if len(dst) > MaxMemory {
			return dst, fmt.Errorf("more than the limit of %d MiB of memory in one object", MaxMemory>>20)
		}
		if closed {
			return dst, nil
		}
	}
}

// decodeStandardBase64 appends to dst the groups of four characters at the start
// of the read buffer, up to the first that is not in the standard alphabet.
func (s *scanner) decodeStandardBase64(dst []byte) []byte {
	// The batch bounds the search that is wasted when the standard spelling soon ends.
	const batch = 4096
	for {
		text := s.buf[s.pos:min(s.pos+batch, len(s.buf))]
		// The library would pass over a CR or LF, after which the length of its
		// output would not tell how much it had read.
		for _, stop := range [...]byte{'"', '\n', '\r'} {
			if i := bytes.IndexByte(text, stop); i >= 0 {
				text = text[:i]
			}
		}
		var read int
		dst, read = appendBase64Groups(dst, text[:len(text)&^3])
		s.pos += read
		if read < batch {
			return dst
		}
	}
}

// appendBase64Groups decodes text up to the first group that is not standard
// base64, and returns how many characters that was. Much of a stack is zeros,
// which are recognised several times as fast as they can be decoded.
func appendBase64Groups(dst, text []byte) (_ []byte, read int) {
	// With a word to spare, the library decodes even the last groups the fast way.
	dst = slices.Grow(dst, len(text)/4*3+8)
	for read < len(text) {
		zeros := zeroRunsLength(text[read:])
		dst = append(dst, make([]byte, zeros/4*3)...)
		read += zeros

		piece := beforeZeroRun(text[read:])
		n, err := base64.RawStdEncoding.Decode(dst[len(dst):cap(dst)], piece)
		groups := n / 3
		dst = dst[:len(dst)+3*groups]
		read += 4 * groups
		if err != nil {
			break
		}
	}
	return dst, read
}

// zeroRunSize is how many characters are tested at a time for being all "A", the
// base64 of zeros.
const zeroRunSize = 32

func startsWithZeroRun(text []byte) bool {
	const eightAs = 0x4141414141414141
	le := binary.LittleEndian
	return len(text) >= zeroRunSize &&
		le.Uint64(text) == eightAs && le.Uint64(text[8:]) == eightAs &&
		le.Uint64(text[16:]) == eightAs && le.Uint64(text[24:]) == eightAs
}

// zeroRunsLength returns how many characters at the start of text are runs of zeros.
func zeroRunsLength(text []byte) int {
	rest := text
	for startsWithZeroRun(rest) {
		rest = rest[zeroRunSize:]
	}
	return len(text) - len(rest)
}

// beforeZeroRun returns the start of text, up to a run of zeros.
func beforeZeroRun(text []byte) []byte {
	for i := zeroRunSize; i < len(text); i += zeroRunSize {
		if startsWithZeroRun(text[i:]) {
			return text[:i]
		}
	}
	return text
}

// respellBase64 reads a batch of characters into scratch, in the standard
// alphabet. It stops early after padding, or after the closing quote.
func (s *scanner) respellBase64() (closed bool, err error) {
	// The batch is short, so that the end of a buffer or of a wrapped line slows
	// few characters. It is whole groups of four, as only padding or the string's
	// end may leave one unfinished.
	const batch = 64
	s.scratch = s.scratch[:0]
	for len(s.scratch) < batch {
		c, closed, err := s.stringChar()
		switch {
		case err != nil || closed:
			return closed, err
		case c == '=':
			return false, nil
		case c == '\n' || c == '\r' || c == ' ':
			continue
		case c == '-':
			c = '+'
		case c == '_':
			c = '/'
		case !isStandardBase64(c):
			return false, fmt.Errorf("not base64: it contains %+q", c)
		}
		s.scratch = append(s.scratch, byte(c))
	}
	return false, nil
}

func isStandardBase64(c rune) bool {
	return c < utf8.RuneSelf && (isLetter(byte(c)) || isDigit(byte(c)) || c == '+' || c == '/')
}
