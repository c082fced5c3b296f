package snapfile

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A keyError says where in an object something is wrong.
type keyError struct {
	path string // such as ".memory[2].data"
	err  error
}

func (e *keyError) Error() string {
	return fmt.Sprintf("key %q: %v", strings.TrimPrefix(e.path, "."), e.err)
}

func (e *keyError) Unwrap() error { return e.err }

// under puts step in front of the path of err.
func under(step string, err error) error {
	if inner, ok := errors.AsType[*keyError](err); ok {
		return &keyError{step + inner.path, inner.err}
	}
	return &keyError{step, err}
}

func missing(key string) error { return under("."+key, errors.New("missing")) }

// shown quotes the start of a value for a message.
func shown(value []byte) string {
	const most = 40
	if len(value) > most {
		return strconv.Quote(string(value[:most])) + "..."
	}
	return strconv.Quote(string(value))
}

// address reads "0x" and hexadecimal digits in a string, or an integer.
func (s *scanner) address() (uint64, error) {
	c, err := s.peek()
	if err != nil {
		return 0, err
	}
	if c != '"' {
		return s.unsigned(`an address such as "0x401000"`, math.MaxUint64)
	}
	text, err := s.quoted("")
	if err != nil {
		return 0, err
	}
	if text = bytes.Trim(text, " "); len(text) > 2 && text[0] == '0' && text[1]|0x20 == 'x' {
		if v, ok := parseHex(text[2:]); ok {
			return v, nil
		}
	} else if _, ok := parseHex(text); ok {
		return 0, fmt.Errorf("%s is ambiguous as an address: write hexadecimal with 0x, or decimal without quotes", shown(text))
	}
	return 0, fmt.Errorf("%s is not an address: 0x and at most 64 bits of hexadecimal", shown(text))
}

func parseHex(digits []byte) (v uint64, ok bool) {
	for _, c := range digits {
		switch lower := c | 0x20; {
		case v>>60 != 0:
			return 0, false
		case isDigit(c):
			v = v<<4 | uint64(c-'0')
		case 'a' <= lower && lower <= 'f':
			v = v<<4 | uint64(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return v, len(digits) > 0
}

// unsigned reads an integer from 0 to limit.
func (s *scanner) unsigned(want string, limit uint64) (uint64, error) {
	word, err := s.number(want)
	if err != nil {
		return 0, err
	}
	v, err := strconv.ParseUint(string(word), 10, 64)
	if err != nil || v > limit {
		return 0, fmt.Errorf("%s is not an integer from 0 to %d", word, limit)
	}
	return v, nil
}

// signed reads an integer of the given width.
func (s *scanner) signed(bits int) (int64, error) {
	word, err := s.number("an integer")
	if err != nil {
		return 0, err
	}
	v, err := strconv.ParseInt(string(word), 10, bits)
	if err != nil {
		return 0, fmt.Errorf("%s is not an integer of %d bits", word, bits)
	}
	return v, nil
}

// int reads an identifier such as a pid, for which perf uses -1.
func (s *scanner) int() (int, error) {
	v, err := s.signed(strconv.IntSize)
	return int(v), err
}

// number reads a number. A writer that prints a point or an exponent went through
// floating point and may have rounded, so ".0" is dropped only from one that is
// small enough to be exact there.
func (s *scanner) number(want string) ([]byte, error) {
	c, err := s.peek()
	if err != nil {
		return nil, err
	}
	if c != '-' && !isDigit(c) {
		return nil, unexpected(want, c)
	}
	word, err := s.literal()
	const exactDigits = 15
	if whole, ok := bytes.CutSuffix(word, []byte(".0")); ok && len(whole) <= exactDigits {
		word = whole
	}
	switch {
	case err != nil || len(word) == 1 || c != '0' || word[1] == '.':
		return word, err
	case isDigit(word[1]):
		return nil, fmt.Errorf("%s is ambiguous: a JSON number has no leading zero", shown(word))
	}
	return nil, fmt.Errorf("%s is not a JSON number: an address in hexadecimal needs quotes", shown(word))
}

func (s *scanner) boolean() (bool, error) {
	c, err := s.peek()
	if err != nil {
		return false, err
	}
	word, err := s.literal()
	if err == nil && string(word) != "true" && string(word) != "false" {
		err = unexpected("true or false", c)
	}
	return string(word) == "true", err
}
