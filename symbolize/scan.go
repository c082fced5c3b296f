package symbolize

import (
	"bytes"
	"strconv"
)

// maxName is how far back from an address its path or symbol may start. It is PATH_MAX.
const maxName = 4096

// A scanner reads forwards in a line. After a step that fails, it stays failed.
type scanner struct {
	line   []byte
	pos    int
	failed bool
}

// skip passes over text if it comes next, and reports whether it did.
func (s *scanner) skip(text string) bool {
	if s.failed || !bytes.HasPrefix(s.line[s.pos:], []byte(text)) {
		return false
	}
	s.pos += len(text)
	return true
}

// expect is skip for text that must come next.
func (s *scanner) expect(text string) { s.failed = !s.skip(text) }

// digits reads up to limit hexadecimal digits.
func (s *scanner) digits(limit int) []byte {
	start := s.pos
	for !s.failed && s.pos < len(s.line) && s.pos-start < limit && isHexDigit(s.line[s.pos]) {
		s.pos++
	}
	return s.line[start:s.pos]
}

// hex reads a number that has no 0x.
func (s *scanner) hex() uint64 {
	digits := s.digits(16)
	if len(digits) == 0 {
		s.failed = true
		return 0
	}
	n, _ := strconv.ParseUint(string(digits), 16, 64) // Sixteen digits always fit.
	return n
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isHexDigit(b byte) bool { return isDigit(b) || ('a' <= b|0x20 && b|0x20 <= 'f') }

// openingBracket returns the position of the "(" that is open at end, or -1. It looks
// no further back than floor. Paths and demangled names may hold brackets of their own.
func openingBracket(line []byte, floor, end int) int {
	depth := 1
	for i := end - 1; i >= max(floor, end-maxName); i-- {
		switch line[i] {
		case ')':
			depth++
		case '(':
			depth--
		}
		if depth == 0 {
			return i
		}
	}
	return -1
}
