package snapfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const notBase64 = 1 << 31

// sextets[i][c] is what the character c contributes as the i'th of a group of
// four, placed so that the group's three bytes come out in little-endian order.
var sextets = func() (t [4][256]uint32) {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	for i := range t {
		for c := range t[i] {
			t[i][c] = notBase64
		}
		for v, c := range []byte(alphabet) {
			group := uint32(v) << (18 - 6*i)
			t[i][c] = group>>16 | group&0xff00 | group&0xff<<16
		}
		// The URL-safe alphabet of RFC 4648, section 5.
		t[i]['-'], t[i]['_'] = t[i]['+'], t[i]['/']
	}
	return t
}()

// decodeRun decodes eight characters at a time until one is not in the
// alphabet. It needs two bytes of slack in dst.
func decodeRun(dst, src []byte) (written, read int) {
	const zeros = 0x4141414141414141 // "AAAAAAAA": most of a stack
	t := &sextets
	for ; read+8 <= len(src) && written+8 <= len(dst); read, written = read+8, written+6 {
		var out uint64
		if c := binary.LittleEndian.Uint64(src[read:]); c != zeros {
			lo := t[0][byte(c)] | t[1][byte(c>>8)] | t[2][byte(c>>16)] | t[3][byte(c>>24)]
			hi := t[0][byte(c>>32)] | t[1][byte(c>>40)] | t[2][byte(c>>48)] | t[3][c>>56]
			if (lo|hi)&notBase64 != 0 {
				break
			}
			out = uint64(lo) | uint64(hi)<<24
		}
		binary.LittleEndian.PutUint64(dst[written:], out)
	}
	return written, read
}

// A group is up to four characters on their way to being three bytes.
type group struct {
	bits uint32
	n    int
}

// flush appends the whole bytes of g and empties it.
func (g *group) flush(dst []byte) ([]byte, error) {
	if g.n == 1 {
		return dst, errors.New("not base64: one character is left over")
	}
	for i := range g.n - 1 {
		dst = append(dst, byte(g.bits>>(8*i)))
	}
	*g = group{}
	return dst, nil
}

// base64 appends the bytes of a base64 string to dst. It takes what common
// encoders write: no padding, padding between pieces, wrapped lines, and any
// character escaped.
func (s *scanner) base64(dst []byte) ([]byte, error) {
	if err := s.expect('"', "a base64 string"); err != nil {
		return dst, err
	}
	var g group
	for {
		if g.n == 0 {
			src := s.buf[s.pos:]
			dst = slices.Grow(dst, min(len(src), 4096))
			written, read := decodeRun(dst[len(dst):cap(dst)], src)
			dst, s.pos = dst[:len(dst)+written], s.pos+read
		}
		if len(dst) > MaxMemory {
			return dst, fmt.Errorf("more than the limit of %d MiB of memory in one object", MaxMemory>>20)
		}
		c, closed, err := s.stringByte()
		switch {
		case err != nil:
		case closed:
			return g.flush(dst)
		case c == '=':
			dst, err = g.flush(dst)
		case c == '\n' || c == '\r' || c == ' ':
		case c > 0xff || sextets[0][c] == notBase64:
			err = fmt.Errorf("not base64: it contains %+q", c)
		default:
			g.bits |= sextets[g.n][c]
			if g.n++; g.n == 4 {
				dst, err = g.flush(dst)
			}
		}
		if err != nil {
			return dst, err
		}
	}
}

// stringByte reads one byte or escape of a string.
func (s *scanner) stringByte() (c rune, closed bool, err error) {
	if !s.fill(1) {
		return 0, false, s.ended()
	}
	c = rune(s.buf[s.pos])
	s.pos++
	switch c {
	case '\n':
		err = errOpenString
	case '\\':
		c, err = s.escape()
	case '"':
		closed = true
	}
	return c, closed, err
}
