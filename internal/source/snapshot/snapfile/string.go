package snapfile

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"example.com/unspool/internal/base/textio"
)

var errOpenString = errors.New("the line ends inside a string")

// quoted reads a string, which is described by want. The result is valid until
// the next token is read.
func (s *scanner) quoted(want string) ([]byte, error) {
	if err := s.expect('"', want); err != nil {
		return nil, err
	}
	s.scratch = s.scratch[:0]
	for {
		closed, err := s.stringPiece()
		if len(s.scratch) > MaxString {
			return nil, fmt.Errorf("the string is longer than the limit of %d bytes", MaxString)
		}
		if closed || err != nil {
			return s.scratch, err
		}
	}
}

// skipString passes over the rest of a string, however long it is.
func (s *scanner) skipString() error {
	for {
		s.scratch = s.scratch[:0]
		if closed, err := s.stringPiece(); closed || err != nil {
			return err
		}
	}
}

// stringPiece appends to scratch up to the next escape or the buffer's end, and
// reports whether it passed the closing quote.
func (s *scanner) stringPiece() (closed bool, err error) {
	if s.pos == len(s.buf) && !s.fill(1) {
		return false, s.endError()
	}
	rest := s.buf[s.pos:]
	n := len(rest)
	for i, c := range rest {
		if !standsForItself(c) {
			n = i
			break
		}
	}
	s.scratch = append(s.scratch, rest[:n]...)
	s.pos += n
	if n == len(rest) {
		return false, nil
	}
	s.pos++
	switch rest[n] {
	case '"':
		return true, nil
	case '\n':
		return false, errOpenString
	}
	r, err := s.escape()
	s.scratch = s.appendEscaped(s.scratch, r)
	return false, err
}

// endsPiece marks the bytes of a string that do not stand for themselves.
var endsPiece = [256]bool{'"': true, '\\': true, '\n': true}

func standsForItself(c byte) bool { return !endsPiece[c] }

// stringChar reads one byte or escape of a string, or its closing quote.
func (s *scanner) stringChar() (c rune, closed bool, err error) {
	if !s.fill(1) {
		return 0, false, s.endError()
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

// escape reads what follows a backslash (RFC 8259, section 7).
func (s *scanner) escape() (rune, error) {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	if !s.fill(1) {
		return 0, s.endError()
	}
	c := s.buf[s.pos]
	if i := strings.IndexByte(letters, c); i >= 0 {
		s.pos++
		return rune(meanings[i]), nil
	}
	if c == 'u' {
		const length = len("uXXXX")
		if !s.fill(length) {
			return 0, s.endError()
		}
		if r, ok := parseHexDigits(s.buf[s.pos+1 : s.pos+length]); ok {
			s.pos += length
			return rune(r), nil
		}
	}
	return 0, fmt.Errorf(`bad escape %+q: write a backslash as \\`, `\`+string([]byte{c}))
}

// appendEscaped appends r, first reading the second half of a surrogate pair.
func (s *scanner) appendEscaped(dst []byte, r rune) []byte {
	// This is how a path that is not UTF-8 keeps its bytes.
	if b := r - textio.ByteSurrogates; utf8.RuneSelf <= b && b <= math.MaxUint8 {
		return append(dst, byte(b))
	}
	const length = len(`\uXXXX`)
	if utf16.IsSurrogate(r) && s.fill(length) && s.hasPrefix(`\u`) {
		low, _ := parseHexDigits(s.buf[s.pos+len(`\u`) : s.pos+length])
		r = utf16.DecodeRune(r, rune(low))
		if r != utf8.RuneError {
			s.pos += length
		}
	}
	return utf8.AppendRune(dst, r)
}
