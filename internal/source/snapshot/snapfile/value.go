package snapfile

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"example.com/unspool/internal/base/textio"
)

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
	text = bytes.Trim(text, " ")
	v, ok := textio.ParseHex(text)
	switch {
	case !ok:
		return 0, fmt.Errorf("%s is not an address: 0x and at most 64 bits of hexadecimal", excerpt(text))
	case !hasHexPrefix(text):
		return 0, fmt.Errorf("%s is ambiguous as an address: write hexadecimal with 0x, or decimal without quotes", excerpt(text))
	}
	return v, nil
}

func hasHexPrefix(text []byte) bool {
	return len(text) >= 2 && text[0] == '0' && (text[1] == 'x' || text[1] == 'X')
}

// parseHexDigits parses hexadecimal digits that have no 0x before them.
func parseHexDigits(digits []byte) (v uint64, ok bool) {
	if hasHexPrefix(digits) {
		return 0, false
	}
	return textio.ParseHex(digits)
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

// number reads the text of a number, which is described by want.
func (s *scanner) number(want string) ([]byte, error) {
	c, err := s.peek()
	if err != nil {
		return nil, err
	}
	if !startsNumber(c) {
		return nil, unexpected(want, c)
	}
	word, err := s.literal()
	if err != nil {
		return nil, err
	}
	// A writer that prints a point went through floating point and may have
	// rounded, so ".0" is dropped only from a number small enough to be exact there.
	const exactDigits = 15
	if whole, ok := bytes.CutSuffix(word, []byte(".0")); ok && len(whole) <= exactDigits {
		word = whole
	}
	leadingZero := c == '0' && len(word) > 1 && word[1] != '.'
	switch {
	case !leadingZero:
		return word, nil
	case isDigit(word[1]):
		return nil, fmt.Errorf("%s is ambiguous: a JSON number has no leading zero", excerpt(word))
	}
	return nil, fmt.Errorf("%s is not a JSON number: an address in hexadecimal needs quotes", excerpt(word))
}

func (s *scanner) boolean() (bool, error) {
	c, err := s.peek()
	if err != nil {
		return false, err
	}
	word, err := s.literal()
	switch {
	case err != nil:
		return false, err
	case string(word) == "true":
		return true, nil
	case string(word) == "false":
		return false, nil
	}
	return false, unexpected("true or false", c)
}
