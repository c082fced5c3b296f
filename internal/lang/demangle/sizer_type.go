package demangle

import "strings"

// typ passes over a <type> (5.1.5). Every type is a candidate, except for the
// builtin ones and a bare substitution: those are the cases that return early.
func (s *sizer) typ() {
	start := s.here()
	switch c := s.peek(0); {
	case c == 'F' || s.atQualifier():
		s.qualifiers()
		if s.accept("F") { // a function type is one candidate with its qualifiers
			s.functionType()
		} else {
			s.typ()
		}
	case s.accept("u"): // a vendor's type
		s.sourceName()
		s.templateArgs()
	case isLower(c): // a builtin type, such as i for int
		s.skip(1)
		return
	case s.accept("P", "R", "O", "C", "G", "Dp"): // *, &, &&, complex, imaginary, pack expansion
		s.typ()
	case s.accept("M"): // a pointer to a member: its class and its type
		s.typ()
		s.typ()
	case s.accept("A", "Dv"): // an array or a vector: (<number> | <expression>) _ <type>
		s.number()
		if !s.accept("_") {
			s.expression()
			s.skip(1)
		}
		s.typ()
	case s.accept("Dt", "DT"): // decltype: <expression> E
		s.expression()
		s.skip(1)
	case s.accept("DF", "DB", "DU"): // the builtin _FloatN and _BitInt(N)
		s.number()
		s.skip(1)
		return
	case c == 'D': // any other builtin type of two letters
		s.skip(2)
		return
	case c == 'T': // a template parameter, which may itself be a template
		s.skipThrough("_")
		if s.atTemplateArgs() {
			s.addCandidate(start)
			s.templateArgs()
		}
	default: // a class or an enumeration
		substituted := s.name()
		if substituted {
			return
		}
	}
	s.addCandidate(start)
}

func (s *sizer) atDecltype() bool {
	return s.peek(0) == 'D' && (s.peek(1) == 't' || s.peek(1) == 'T')
}

// atQualifier reports whether qualifiers would pass over anything.
func (s *sizer) atQualifier() bool {
	switch s.peek(0) {
	case 'r', 'V', 'K':
		return true
	case 'D':
		return strings.IndexByte("oOwx", s.peek(1)) >= 0
	}
	return false
}

// qualifiers passes over a type's qualifiers and a function's exception specification.
func (s *sizer) qualifiers() {
	for {
		switch {
		case s.accept("DO"): // noexcept(expression)
			s.list(s.expression, "E")
		case s.accept("Dw"): // throw(types)
			s.list(s.typ, "E")
		case s.accept("r", "V", "K", "Do", "Dx"): // restrict, volatile, const, noexcept, transaction_safe
		default:
			return
		}
	}
}

// functionType passes over what follows an F: the types of the result and the
// parameters, and an E that may have the qualifier & or && before it.
func (s *sizer) functionType() {
	s.accept("Y") // extern "C"
	for !s.failed && !s.accept("E", "RE", "OE") {
		s.typ()
	}
}

func (s *sizer) atTemplateArgs() bool { return s.peek(0) == 'I' }

// templateArgs passes over template arguments, if any come next.
func (s *sizer) templateArgs() {
	if s.accept("I") {
		s.list(s.templateArg, "E")
	}
}

// templateArg passes over a template argument, or the declaration of a template
// parameter, which may stand in the same lists.
func (s *sizer) templateArg() {
	switch c := s.peek(0); {
	case s.accept("X"): // <expression> E
		s.expression()
		s.skip(1)
	case c == 'L' || s.accept("Q"): // a literal, or a requires clause
		s.expression()
	case s.accept("I", "J", "Tt"): // a pack, or a template template parameter
		s.list(s.templateArg, "E")
	case s.accept("Tk"): // a type parameter with a concept
		s.name()
	case s.accept("Ty", "Tp"):
		// A type parameter has nothing more, and a pack's declaration is the next item.
	default: // a type, or a non-type parameter of that type
		s.accept("Tn")
		s.typ()
	}
}
