package demangle

// encoding passes over all that follows "_Z": a special name (5.1.4), or the name
// of a function or variable and then the types of any parameters.
func (s *sizer) encoding() {
	switch {
	case s.accept("TV", "TT", "TI", "TS"): // a vtable, VTT, typeinfo or typeinfo name
		s.typ()
		return
	case s.accept("TC"): // a construction vtable: <type> <offset> _ <type>
		s.typ()
		s.skipThrough("_")
		s.typ()
		return
	case s.accept("Th"): // a non-virtual thunk: <offset> _
		s.skipThrough("_")
	case s.accept("Tv"): // a virtual thunk: <offset> _ <offset> _
		s.skipThrough("_")
		s.skipThrough("_")
	default:
		// These mark a guard variable, a transaction clone, or a helper of a
		// thread-local variable. An ordinary name follows.
		s.accept("GV", "GTt", "GTn", "TH", "TW")
	}
	s.name()
	// An E ends an encoding inside another name, and a dot begins a clone's suffix.
	for s.rest != "" && s.peek(0) != 'E' && s.peek(0) != '.' {
		if s.accept("Q") { // a requires clause
			s.expression()
		} else {
			s.typ()
		}
	}
}

// name passes over a <name>. It reports whether that was a bare substitution,
// which is no new candidate.
func (s *sizer) name() (substituted bool) {
	start := s.here()
	switch {
	case s.accept("N"):
		s.nestedName()
		return false
	case s.accept("Z"):
		s.localName()
		return false
	case s.accept("St") || s.peek(0) != 'S': // an unscoped name, perhaps in std
		s.unqualifiedName()
		if s.atTemplateArgs() { // a template's name is a candidate by itself
			s.addCandidate(start)
		}
	default:
		s.substitution()
		substituted = !s.atTemplateArgs()
	}
	s.templateArgs()
	return substituted
}

// nestedName passes over what follows the N of a name such as a::b<int>::f. Each
// prefix of it is a candidate, but the whole is not.
func (s *sizer) nestedName() {
	for s.accept("r", "V", "K", "R", "O", "H") {
		// These qualify a member function's object.
	}
	start := s.here()
	for !s.failed && !s.accept("E") {
		switch c := s.peek(0); {
		case s.accept("M"): // ends the name of the member that a lambda initializes
			continue
		case c == 'S':
			s.substitution()
			continue
		case c == 'I':
			s.templateArgs()
		case c == 'T': // a template parameter
			s.skipThrough("_")
		case s.atDecltype():
			s.typ()
		default:
			s.unqualifiedName()
		}
		if s.peek(0) != 'E' {
			s.addCandidate(start)
		}
	}
}

// localName passes over what follows the Z of a name inside a function:
//
//	<encoding> E [d [<number>] _] (<name> | s) [<discriminator>]
//
// The d is for a name in a default argument, and the s for a string literal.
func (s *sizer) localName() {
	s.encoding()
	s.skip(1)
	if s.accept("d") {
		s.skipThrough("_")
	}
	if !s.accept("s") {
		s.name()
	}
	s.discriminator()
}

// discriminator passes over the number, if any, that tells like names apart.
func (s *sizer) discriminator() {
	if s.accept("__") {
		s.skipThrough("_")
	} else if s.accept("_") {
		s.number()
	}
}

// unqualifiedName passes over one component of a name, with its ABI tags.
func (s *sizer) unqualifiedName() {
	start := s.here()
	s.accept("F") // a friend
	switch c := s.peek(0); {
	case s.accept("L"): // a name with internal linkage
		s.sourceName()
		s.discriminator()
	case isDigit(c) || s.accept("li"): // an identifier, or a literal operator's suffix
		s.sourceName()
	case s.accept("Ut"): // an unnamed type
		s.skipThrough("_")
		s.addCandidate(start)
	case s.accept("Ul"): // a lambda, with its parameters
		s.list(s.templateArg, "E")
		s.skipThrough("_")
	case s.accept("CI"): // an inheriting constructor, with its base class
		s.skip(1)
		s.typ()
	case s.accept("cv"): // a conversion operator
		s.typ()
	case isLower(c) || s.atCtorDtorName(): // any other operator has two letters
		s.skip(2)
	default:
		s.fail()
	}
	for s.accept("B") {
		s.sourceName()
	}
}

// atCtorDtorName reports whether a constructor or destructor, such as C1 or D0, is next.
func (s *sizer) atCtorDtorName() bool {
	c := s.peek(0)
	return (c == 'C' || c == 'D') && isDigit(s.peek(1))
}
