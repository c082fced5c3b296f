package snapfile

import (
	"errors"
	"fmt"
	"io"
	"strconv"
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
	pos     int   // buf[pos:] is unread
	readErr error // what ended the stream
	line    int
	scratch []byte // the last string or literal
}

// fill reports whether n unread bytes are in the buffer, reading more if need be.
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

// hasPrefix reports whether prefix comes next.
func (s *scanner) hasPrefix(prefix string) bool {
	return s.fill(len(prefix)) && string(s.buf[s.pos:s.pos+len(prefix)]) == prefix
}

// endError explains why fill failed inside an object.
func (s *scanner) endError() error {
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
	return 0, s.endError()
}

// more skips what may stand between objects and reports whether anything
// follows. Joining files leaves a byte order mark before any object.
func (s *scanner) more() (bool, error) {
	for {
		c, err := s.peek()
		if errors.Is(err, errCut) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		// Testing one byte first avoids waiting on a pipe for three.
		if c != byteOrderMark[0] || !s.hasPrefix(byteOrderMark) {
			return true, nil
		}
		s.pos += len(byteOrderMark)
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

// unexpected describes the token that starts with got, where want should be.
func unexpected(want string, got byte) error {
	found := fmt.Sprintf("%+q", string([]byte{got}))
	switch {
	case got == '"':
		found = "a string"
	case got == '{':
		found = "an object"
	case got == '[':
		found = "an array"
	case startsNumber(got):
		found = "a number"
	}
	return fmt.Errorf("expected %s, found %s", want, found)
}

// sequence calls item at each element of an array or object whose opening
// bracket has been read. For a message, next says what may follow an element.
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
			return underKey("["+strconv.Itoa(i)+"]", err)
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
		// Reading the value overwrites the key, so enough for a message is saved.
		var saved [32]byte
		n := copy(saved[:], key)
		if err := s.memberValue(key, member); err != nil {
			return underKey("."+string(saved[:n]), err)
		}
		return nil
	})
}

// memberValue reads the colon after key, and calls member unless null follows.
func (s *scanner) memberValue(key []byte, member func(key []byte) error) error {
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

// literal reads a number, true, false or null, without checking its form.
func (s *scanner) literal() ([]byte, error) {
	s.scratch = s.scratch[:0]
	for len(s.scratch) < maxLiteral {
		if !s.fill(1) {
			return nil, s.endError()
		}
		c := s.buf[s.pos]
		if !continuesLiteral(c) {
			break
		}
		s.scratch = append(s.scratch, c)
		s.pos++
	}
	return s.scratch, nil
}

// skip reads any value and keeps none of it. The value is nested depth levels
// inside the first that is being skipped.
func (s *scanner) skip(depth int) error {
	c, err := s.peek()
	switch {
	case err != nil:
		return err
	case depth > maxDepth:
		return fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	case c == '"':
		s.pos++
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
	case startsNumber(c) || isKeyword(word):
		return nil
	}
	return fmt.Errorf("%s is not a JSON value", excerpt(word))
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

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') }

func startsNumber(c byte) bool { return c == '-' || isDigit(c) }

// continuesLiteral takes more than JSON does, so that a mistake such as 0x1f is
// read whole and can be quoted in a message.
func continuesLiteral(c byte) bool {
	return isDigit(c) || isLetter(c) || c == '-' || c == '+' || c == '.'
}

func isKeyword(word []byte) bool {
	return string(word) == "null" || string(word) == "true" || string(word) == "false"
}
