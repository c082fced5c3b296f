package demangle

// maxExpanded is the limit on a name's length with its references written out.
const maxExpanded = 1 << 18

// isBounded reports whether demangling a C++ name takes little time and memory.
//
// A mangled name refers back to its own parts (S_, S0_ and so on), and a part may
// itself hold references, so a name of 200 bytes can stand for a tree of a billion
// nodes. No library call guards against that: the demangler's MaxLength cuts the
// text as it is printed, but the tree is built first, and the package has no limit
// on that and no way to cancel it. One name of 214 bytes takes it 3 seconds and
// 496 MiB. A limit on the mangled length is no use either, as real names are far
// longer. So the size is estimated here beforehand, which takes 0.06 ms for that name.
func isBounded(mangled string) bool {
	// At worst, three references triple a name. Most names have so few that they
	// pass without being parsed.
	worst := len(mangled)
	for n := countReferences(mangled); n > 0 && worst <= maxExpanded; n -= 3 {
		worst *= 3
	}
	if worst <= maxExpanded {
		return true
	}
	s := sizer{rest: mangled[len("_Z"):], length: len(mangled), candidates: make([]int, 0, 64)}
	s.encoding()
	return !s.failed
}

// countReferences counts what looks like S [<seq-id>] _. It may count too many,
// as it also looks inside identifiers.
func countReferences(mangled string) int {
	n := 0
	inReference := false
	for i := range len(mangled) {
		c := mangled[i]
		if c == '_' && inReference {
			n++
		}
		inReference = c == 'S' || (inReference && isSeqIDDigit(c))
	}
	return n
}

func isDigit(c byte) bool { return c-'0' < 10 }
func isUpper(c byte) bool { return c-'A' < 26 }
func isLower(c byte) bool { return c-'a' < 26 }

// isSeqIDDigit reports whether c is a digit of a <seq-id>, which counts in base 36.
func isSeqIDDigit(c byte) bool { return isDigit(c) || isUpper(c) }
