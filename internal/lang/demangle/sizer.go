package demangle

import "strings"

// A sizer finds how long a C++ name would be with its references written out. It
// follows the grammar of the Itanium C++ ABI (5.1) just closely enough to number
// the parts that can be referred to, and to add up their sizes.
//
// It is a recursive descent parser that builds nothing. The methods in
// sizer_name.go, sizer_type.go and sizer_expr.go are named for the productions
// that they pass over. They choose among alternatives with accept, which consumes
// what it matches, and peek, which does not. After a failure the input is empty,
// so every loop ends.
type sizer struct {
	rest       string
	length     int   // of the whole name, with the references so far written out
	candidates []int // the size of each part that can be referred to, in order
	failed     bool  // the name is too large, or is not understood
}

func (s *sizer) fail() { s.rest, s.failed = "", true }

// here returns the position in the name as it is written out.
func (s *sizer) here() int { return s.length - len(s.rest) }

// addCandidate records a candidate for substitution (5.1.10), which ends here.
func (s *sizer) addCandidate(start int) { s.candidates = append(s.candidates, s.here()-start) }

// peek returns the byte i places ahead, or 0 past the end.
func (s *sizer) peek(i int) byte {
	if i < len(s.rest) {
		return s.rest[i]
	}
	return 0
}

func (s *sizer) skip(n int) {
	if n > len(s.rest) {
		s.fail()
		return
	}
	s.rest = s.rest[n:]
}

// accept passes over the first of prefixes that comes next, and reports whether any did.
func (s *sizer) accept(prefixes ...string) bool {
	for _, prefix := range prefixes {
		// The first byte settles most, without a comparison of strings.
		if s.peek(0) == prefix[0] && (len(prefix) == 1 || strings.HasPrefix(s.rest, prefix)) {
			s.rest = s.rest[len(prefix):]
			return true
		}
	}
	return false
}

// skipThrough passes over everything up to and including end.
func (s *sizer) skipThrough(end string) {
	var found bool
	_, s.rest, found = strings.Cut(s.rest, end)
	if !found {
		s.fail()
	}
}

// list passes over items up to and including end.
func (s *sizer) list(item func(), end string) {
	for !s.failed && !s.accept(end) {
		item()
	}
}

// number reads a decimal number. It stops growing at maxMangled, so it cannot overflow.
func (s *sizer) number() (n int) {
	for isDigit(s.peek(0)) {
		n = min(10*n+int(s.peek(0)-'0'), maxMangled)
		s.skip(1)
	}
	return n
}

// sourceName passes over an identifier after its length, such as "6vector".
func (s *sizer) sourceName() { s.skip(s.number()) }

// substitution passes over a reference, and adds the size of the part that it
// stands for. This is the one place where a name grows.
//
//	S_    the first candidate
//	S0_   the second, and so on in base 36
//	Ss    one of the fixed abbreviations, here std::string
func (s *sizer) substitution() {
	start := s.here()
	s.skip(1)
	if isLower(s.peek(0)) {
		s.skip(1)
		if s.accept("B") { // with an ABI tag, an abbreviation is a new candidate
			s.sourceName()
			s.addCandidate(start)
		}
		return
	}
	seqID, index := 0, 0
	for isSeqIDDigit(s.peek(0)) {
		digit := strings.IndexByte("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", s.peek(0))
		seqID = min(36*seqID+digit, maxMangled)
		index = seqID + 1
		s.skip(1)
	}
	terminated := s.accept("_")
	if !terminated || index >= len(s.candidates) || s.length+s.candidates[index] > maxExpanded {
		s.fail()
		return
	}
	s.length += s.candidates[index]
}
