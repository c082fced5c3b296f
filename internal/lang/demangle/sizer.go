package demangle

import "strings"

// A C++ name refers back to its own parts, so one of 200 bytes can stand for a
// tree of a billion nodes, which the demangler builds before it prints anything.
// This file walks the grammar of the Itanium C++ ABI (5.1) just closely enough
// to number the parts and add up their sizes beforehand.

// maxExpanded is the limit on a name's length with its references written out.
const maxExpanded = 1 << 18

// isBounded reports whether demangling a C++ name takes little time and memory.
func isBounded(mangled string) bool {
	// At worst, three references triple a name. That settles most.
	worst := len(mangled)
	for n := countReferences(mangled); n > 0 && worst <= maxExpanded; n -= 3 {
		worst *= 3
	}
	if worst <= maxExpanded {
		return true
	}
	s := sizer{rest: mangled[len("_Z"):], length: len(mangled), parts: make([]int, 0, 64)}
	s.encoding()
	return !s.failed
}

// countReferences may count too many, as it also looks inside identifiers.
func countReferences(mangled string) int {
	n := 0
	for i, inID := 0, false; i < len(mangled); i++ {
		c := mangled[i]
		if c == '_' && inID {
			n++
		}
		inID = c == 'S' || inID && (isDigit(c) || isUpper(c))
	}
	return n
}

func isDigit(c byte) bool { return c-'0' < 10 }
func isUpper(c byte) bool { return c-'A' < 26 }
func isLower(c byte) bool { return c-'a' < 26 }

// A sizer has a method for each production, which passes over it.
type sizer struct {
	rest   string
	length int   // of the whole name, with the references so far written out
	parts  []int // the size of each that can be referred to
	failed bool  // the name is too large, or is not understood
}

func (s *sizer) fail() { s.rest, s.failed = "", true }

// here returns the position in the name as it is written out.
func (s *sizer) here() int { return s.length - len(s.rest) }

// part records a candidate for substitution (5.1.10), which ends here.
func (s *sizer) part(start int) { s.parts = append(s.parts, s.here()-start) }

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

// take passes over the first of prefixes that comes next.
func (s *sizer) take(prefixes ...string) bool {
	for _, prefix := range prefixes {
		if s.peek(0) == prefix[0] && (len(prefix) == 1 || strings.HasPrefix(s.rest, prefix)) {
			s.rest = s.rest[len(prefix):]
			return true
		}
	}
	return false
}

// through passes over everything up to and with end.
func (s *sizer) through(end string) {
	var ok bool
	if _, s.rest, ok = strings.Cut(s.rest, end); !ok {
		s.fail()
	}
}

// list passes over items up to and with end.
func (s *sizer) list(item func(), end string) {
	for !s.failed && !s.take(end) {
		item()
	}
}

func (s *sizer) number() (n int) {
	for ; isDigit(s.peek(0)); s.skip(1) {
		n = min(10*n+int(s.peek(0)-'0'), maxMangled)
	}
	return n
}

func (s *sizer) encoding() {
	switch {
	case s.take("TV", "TT", "TI", "TS"):
		s.typ()
		return
	case s.take("TC"):
		s.typ()
		s.through("_")
		s.typ()
		return
	case s.take("Th"):
		s.through("_")
	case s.take("Tv"):
		s.through("_")
		s.through("_")
	default:
		s.take("GV", "GTt", "GTn", "TH", "TW")
	}
	s.name()
	for s.rest != "" && s.peek(0) != 'E' && s.peek(0) != '.' {
		if s.take("Q") {
			s.expression()
		} else {
			s.typ()
		}
	}
}

// name reports whether the name was a bare substitution, which is no new part.
func (s *sizer) name() (substituted bool) {
	start := s.here()
	switch {
	case s.take("N"):
		s.nested()
		return false
	case s.take("Z"):
		s.local()
		return false
	case s.take("St") || s.peek(0) != 'S':
		if s.unqualified(); s.peek(0) == 'I' {
			s.part(start)
		}
	default:
		s.substitution()
		substituted = s.peek(0) != 'I'
	}
	s.arguments()
	return substituted
}

func (s *sizer) nested() {
	for s.take("r", "V", "K", "R", "O", "H") {
	}
	for start := s.here(); !s.failed && !s.take("E"); {
		switch c := s.peek(0); {
		case s.take("M"):
			continue
		case c == 'S':
			s.substitution()
			continue
		case c == 'I':
			s.arguments()
		case c == 'T':
			s.through("_")
		case c == 'D' && s.peek(1)|0x20 == 't':
			s.typ()
		default:
			s.unqualified()
		}
		if s.peek(0) != 'E' {
			s.part(start)
		}
	}
}

func (s *sizer) local() {
	s.encoding()
	s.skip(1)
	if s.take("d") {
		s.through("_")
	}
	if !s.take("s") {
		s.name()
	}
	s.discriminator()
}

func (s *sizer) discriminator() {
	if s.take("__") {
		s.through("_")
	} else if s.take("_") {
		s.number()
	}
}

func (s *sizer) unqualified() {
	start := s.here()
	s.take("F") // a friend
	switch c := s.peek(0); {
	case s.take("L"):
		s.skip(s.number())
		s.discriminator()
	case isDigit(c) || s.take("li"):
		s.skip(s.number())
	case s.take("Ut"):
		s.through("_")
		s.part(start)
	case s.take("Ul"):
		s.list(s.argument, "E")
		s.through("_")
	case s.take("CI"):
		s.skip(1)
		s.typ()
	case s.take("cv"):
		s.typ()
	case isLower(c) || (c == 'C' || c == 'D') && isDigit(s.peek(1)):
		s.skip(2)
	default:
		s.fail()
	}
	for s.take("B") {
		s.skip(s.number())
	}
}

func (s *sizer) substitution() {
	start := s.here()
	if s.skip(1); isLower(s.peek(0)) { // such as std::string
		if s.skip(1); s.take("B") {
			s.skip(s.number())
			s.part(start)
		}
		return
	}
	n, id := 0, 0
	for c := s.peek(0); isDigit(c) || isUpper(c); c = s.peek(0) {
		n = min(36*n+strings.IndexByte("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", c), maxMangled)
		id = n + 1
		s.skip(1)
	}
	if !s.take("_") || id >= len(s.parts) || s.length+s.parts[id] > maxExpanded {
		s.fail()
		return
	}
	s.length += s.parts[id]
}

// arguments passes over template arguments, if any come next.
func (s *sizer) arguments() {
	if s.take("I") {
		s.list(s.argument, "E")
	}
}

// argument also passes over the declaration of a template parameter.
func (s *sizer) argument() {
	switch c := s.peek(0); {
	case s.take("X"):
		s.expression()
		s.skip(1)
	case c == 'L' || s.take("Q"):
		s.expression()
	case s.take("I", "J", "Tt"):
		s.list(s.argument, "E")
	case s.take("Tk"):
		s.name()
	case !s.take("Ty", "Tp"):
		s.take("Tn")
		s.typ()
	}
}

func (s *sizer) typ() {
	start := s.here()
	switch c := s.peek(0); {
	case c == 'r' || c == 'V' || c == 'K' || c == 'F' || c == 'D' && strings.IndexByte("oOwx", s.peek(1)) >= 0:
		s.qualifiers()
		if s.take("F") { // one part with its qualifiers
			s.function()
		} else {
			s.typ()
		}
	case s.take("u"):
		s.skip(s.number())
		s.arguments()
	case isLower(c):
		s.skip(1)
		return
	case s.take("P", "R", "O", "C", "G", "Dp"):
		s.typ()
	case s.take("M"):
		s.typ()
		s.typ()
	case s.take("A", "Dv"):
		if s.number(); !s.take("_") {
			s.expression()
			s.skip(1)
		}
		s.typ()
	case s.take("Dt", "DT"):
		s.expression()
		s.skip(1)
	case s.take("DF", "DB", "DU"):
		s.number()
		s.skip(1)
		return
	case c == 'D':
		s.skip(2)
		return
	case c == 'T':
		if s.through("_"); s.peek(0) == 'I' {
			s.part(start)
			s.arguments()
		}
	case s.name():
		return
	}
	s.part(start)
}

func (s *sizer) qualifiers() {
	for {
		if s.take("DO") {
			s.list(s.expression, "E")
		} else if s.take("Dw") {
			s.list(s.typ, "E")
		} else if !s.take("r", "V", "K", "Do", "Dx") {
			return
		}
	}
}

func (s *sizer) function() {
	s.take("Y")
	for !s.failed && !s.take("E", "RE", "OE") {
		s.typ()
	}
}
