package snapfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	bufferSize    = 128 << 10
	byteOrderMark = "\xef\xbb\xbf"
	maxLiteral    = 512 // the longest number that a JSON writer prints is about 330 digits
)

var errCut = errors.New("the snapshot ends in the middle of an object")

// A scanner reads JSON tokens from a stream, holding one buffer of it at a time.
type scanner struct {
	r       io.Reader
	buf     []byte
	pos     int
	readErr error // what ended the stream
	line    int
	scratch []byte // the last string or literal
}

// fill tries to have n unread bytes in the buffer.
func (s *scanner) fill(n int) bool {
	if len(s.buf)-s.pos >= n {
		return true
	}
	s.buf = s.buf[:copy(s.buf, s.buf[s.pos:])]
	s.pos = 0
	if s.readErr == nil {
		var got int
		got, s.readErr = io.ReadAtLeast(s.r, s.buf[len(s.buf):cap(s.buf)], n-len(s.buf))
		s.buf = s.buf[:len(s.buf)+got]
	}
	return len(s.buf) >= n
}

// ended explains why fill failed inside an object.
func (s *scanner) ended() error {
	if errors.Is(s.readErr, io.EOF) || s.readErr == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one is the decompressor's, and says more
		return errCut
	}
	return s.readErr
}

// peek skips white space and returns the next byte without consuming it.
func (s *scanner) peek() (byte, error) {
	for s.pos < len(s.buf) || s.fill(1) {
		switch c := s.buf[s.pos]; c {
		case '\n':
			s.line++
		case ' ', '\t', '\r':
		default:
			return c, nil
		}
		s.pos++
	}
	return 0, s.ended()
}

// more skips what may stand between objects and reports whether anything
// follows. Joining files leaves a byte order mark before any object.
func (s *scanner) more() (bool, error) {
	for {
		c, err := s.peek()
		if errors.Is(err, errCut) {
			return false, nil
		}
		if err != nil || c != byteOrderMark[0] || !s.fill(3) || string(s.buf[s.pos:s.pos+3]) != byteOrderMark {
			return err == nil, err
		}
		s.pos += 3
	}
}

// expect consumes c, which starts the thing that is described by want.
func (s *scanner) expect(c byte, want string) error {
	got, err := s.peek()
	if err != nil {
		return err
	}
	if got != c {
		return unexpected(want, got)
	}
	s.pos++
	return nil
}

func unexpected(want string, got byte) error {
	found := fmt.Sprintf("%+q", string([]byte{got}))
	switch {
	case got == '"':
		found = "a string"
	case got == '{':
		found = "an object"
	case got == '[':
		found = "an array"
	case got == '-' || isDigit(got):
		found = "a number"
	}
	return fmt.Errorf("expected %s, found %s", want, found)
}

// sequence calls item at each element of an array or object whose opening
// bracket has been read.
func (s *scanner) sequence(closing byte, next string, item func(i int) error) error {
	for i := 0; ; i++ {
		c, err := s.peek()
		if err != nil {
			return err
		}
		if c == closing {
			s.pos++
			return nil
		}
		if i > 0 {
			if err := s.expect(',', next); err != nil {
				return err
			}
			if c, _ := s.peek(); c == closing {
				return fmt.Errorf("JSON allows no comma before %q", string(closing))
			}
		}
		if err := item(i); err != nil {
			return err
		}
	}
}

// array calls element with the scanner at each element.
func (s *scanner) array(element func() error) error {
	if err := s.expect('[', "an array"); err != nil {
		return err
	}
	return s.sequence(']', `"," or "]"`, func(i int) error {
		if i == MaxElements {
			return fmt.Errorf("more than the limit of %d elements", MaxElements)
		}
		if err := element(); err != nil {
			return under("["+strconv.Itoa(i)+"]", err)
		}
		return nil
	})
}

// object calls member with the scanner at each value that is not null. The key
// is valid until the value is read.
func (s *scanner) object(member func(key []byte) error) error {
	if err := s.expect('{', "an object"); err != nil {
		return err
	}
	return s.sequence('}', `"," or "}"`, func(int) error {
		key, err := s.quoted("a key in double quotes")
		if err != nil {
			return err
		}
		var saved [32]byte // enough of the key for a message
		n := copy(saved[:], key)
		if err := s.value(key, member); err != nil {
			return under("."+string(saved[:n]), err)
		}
		return nil
	})
}

func (s *scanner) value(key []byte, member func(key []byte) error) error {
	if err := s.expect(':', `":"`); err != nil {
		return err
	}
	c, err := s.peek()
	if err != nil {
		return err
	}
	if c == 'n' {
		return s.skip(0)
	}
	return member(key)
}

// quoted reads a string. The result is valid until the next token is read.
func (s *scanner) quoted(want string) ([]byte, error) {
	if err := s.expect('"', want); err != nil {
		return nil, err
	}
	s.scratch = s.scratch[:0]
	for {
		done, err := s.stringPiece()
		if len(s.scratch) > MaxString {
			return nil, fmt.Errorf("the string is longer than the limit of %d bytes", MaxString)
		}
		if done || err != nil {
			return s.scratch, err
		}
	}
}

// stringPiece appends to scratch up to the next escape or the buffer's end, and
// reports whether it passed the closing quote.
func (s *scanner) stringPiece() (done bool, err error) {
	if !s.fill(1) {
		return false, s.ended()
	}
	rest := s.buf[s.pos:]
	n := 0
	for n < len(rest) && rest[n] != '"' && rest[n] != '\\' && rest[n] != '\n' {
		n++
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

var errOpenString = errors.New("the line ends inside a string")

// escape reads what follows a backslash.
func (s *scanner) escape() (rune, error) {
	if !s.fill(1) {
		return 0, s.ended()
	}
	c := s.buf[s.pos]
	if i := bytes.IndexByte([]byte(`"\/bfnrt`), c); i >= 0 {
		s.pos++
		return rune("\"\\/\b\f\n\r\t"[i]), nil
	}
	if c == 'u' {
		if !s.fill(5) {
			return 0, s.ended()
		}
		if r, ok := parseHex(s.buf[s.pos+1 : s.pos+5]); ok {
			s.pos += 5
			return rune(r), nil
		}
	}
	return 0, fmt.Errorf(`bad escape %+q: write a backslash as \\`, `\`+string([]byte{c}))
}

// byteEscapes is the first of the lone surrogates that stand for the bytes of a
// path that is not UTF-8, as in Python's PEP 383: 0xdc80 is the byte 0x80.
const byteEscapes = 0xdc00

// appendEscaped appends r, first reading the second half of a surrogate pair.
func (s *scanner) appendEscaped(dst []byte, r rune) []byte {
	if byteEscapes+0x80 <= r && r <= byteEscapes+0xff {
		return append(dst, byte(r))
	}
	if utf16.IsSurrogate(r) && s.fill(6) && string(s.buf[s.pos:s.pos+2]) == `\u` {
		low, _ := parseHex(s.buf[s.pos+2 : s.pos+6])
		if r = utf16.DecodeRune(r, rune(low)); r != utf8.RuneError {
			s.pos += 6
		}
	}
	return utf8.AppendRune(dst, r)
}

// literal reads a number, true, false or null, without checking its form.
func (s *scanner) literal() ([]byte, error) {
	s.scratch = s.scratch[:0]
	for len(s.scratch) < maxLiteral {
		if !s.fill(1) {
			return nil, s.ended()
		}
		c := s.buf[s.pos]
		if lower := c | 0x20; !isDigit(c) && (lower < 'a' || lower > 'z') && c != '-' && c != '+' && c != '.' {
			break
		}
		s.scratch = append(s.scratch, c)
		s.pos++
	}
	return s.scratch, nil
}

// skip reads any value and keeps none of it.
func (s *scanner) skip(depth int) error {
	c, err := s.peek()
	switch {
	case err != nil:
		return err
	case depth > maxDepth:
		return fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	case c == '"':
		return s.skipString()
	case c == '[':
		s.pos++
		return s.sequence(']', `"," or "]"`, func(int) error { return s.skip(depth + 1) })
	case c == '{':
		s.pos++
		return s.sequence('}', `"," or "}"`, func(int) error { return s.skipMember(depth + 1) })
	}
	word, err := s.literal()
	switch {
	case err != nil:
		return err
	case len(word) == 0:
		return unexpected("a value", c)
	case c == '-' || isDigit(c) || string(word) == "null" || string(word) == "true" || string(word) == "false":
		return nil
	}
	return fmt.Errorf("%s is not a JSON value", shown(word))
}

func (s *scanner) skipMember(depth int) error {
	if _, err := s.quoted("a key in double quotes"); err != nil {
		return err
	}
	if err := s.expect(':', `":"`); err != nil {
		return err
	}
	return s.skip(depth)
}

func (s *scanner) skipString() error {
	for s.pos++; ; {
		s.scratch = s.scratch[:0]
		if done, err := s.stringPiece(); done || err != nil {
			return err
		}
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
