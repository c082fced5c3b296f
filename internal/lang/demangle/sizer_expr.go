package demangle

import "strings"

// operators lists, by their number of operands, the operators (5.1.6) that are
// followed by nothing but expressions.
var operators = [...]string{
	0: "tr",
	1: "ad at aw az co da de dl gs mm ng nt nx pp ps sp sZ sz te tw",
	2: "aa an aN aS cm ds dv dV dx eo eO eq ge gt ix le ls lS lt mi mI ml mL ne oo or oR pl pL pm rm rM rs rS ss",
	3: "qu dX",
}

// expression passes over an <expression> (5.1.6).
func (s *sizer) expression() {
	switch c := s.peek(0); {
	case s.accept("L_Z", "LZ"): // an external name: <encoding> E
		s.encoding()
		s.skip(1)
	case s.accept("L"): // a literal: <type> <value> E
		s.typ()
		s.skipThrough("E")
	case s.accept("fpT"):
		// The this pointer has no number after it.
	case c == 'T' || s.atFunctionParam(): // a template's or a function's parameter
		s.skipThrough("_")
	case s.accept("sr"):
		s.unresolvedName()
	case isDigit(c) || s.accept("on"): // an unresolved identifier or operator
		s.unqualifiedName()
		s.templateArgs()
	case s.accept("st", "ti", "dn"): // sizeof, typeid or the destructor of a type
		s.typ()
	case s.accept("sP"): // sizeof... of a captured pack
		s.list(s.templateArg, "E")
	case s.accept("u"): // a vendor's expression
		s.sourceName()
		s.list(s.templateArg, "E")
	default:
		s.operation()
	}
}

// atFunctionParam reports whether a <function-param> is next. A fold expression
// also starts with fL, but goes on with an operator in place of a number.
func (s *sizer) atFunctionParam() bool {
	if s.peek(0) != 'f' {
		return false
	}
	return s.peek(1) == 'p' || (s.peek(1) == 'L' && isDigit(s.peek(2)))
}

// operation passes over an operator and its operands.
func (s *sizer) operation() {
	switch {
	case s.accept("il", "cl"): // a braced list, or a call
		s.list(s.expression, "E")
	case s.accept("tl"): // a braced list with a type
		s.typ()
		s.list(s.expression, "E")
	case s.accept("cv", "sc", "dc", "cc", "rc"): // a conversion or a cast
		s.typ()
		if s.accept("_") {
			s.list(s.expression, "E")
		} else {
			s.expression()
		}
	case s.accept("nw", "na"): // new: its placement, type and initializer
		s.list(s.expression, "_")
		s.typ()
		s.accept("pi", "il")
		s.list(s.expression, "E")
	case s.accept("dt", "pt", "di"): // a.b, a->b, or .a = b
		s.expression()
		s.expression()
	case s.accept("fl", "fr"): // a unary fold, with its operator
		s.skip(2)
		s.expression()
	case s.accept("fL", "fR"): // a binary fold, with its operator
		s.skip(2)
		s.expression()
		s.expression()
	case s.accept("pp_", "mm_"): // ++a or --a
		s.expression()
	default:
		for range s.operands() {
			s.expression()
		}
	}
}

// operands passes over an operator and returns how many it has.
func (s *sizer) operands() int {
	// Two letters cannot match across the spaces in the table.
	if isLower(s.peek(0)) && (isLower(s.peek(1)) || isUpper(s.peek(1))) {
		for n, codes := range operators {
			if strings.Contains(codes, s.rest[:2]) {
				s.skip(2)
				return n
			}
		}
	}
	s.fail()
	return 0
}

// unresolvedName passes over what follows "sr": a name such as T::x, whose scope
// depends on a template parameter.
//
//	<unresolved-type> <base-unresolved-name>
//	[N <unresolved-type>] <unresolved-qualifier-level>+ E <base-unresolved-name>
//
// Older compilers write a class's name as the scope, and leave out the E.
func (s *sizer) unresolvedName() {
	start := s.here()
	if c := s.peek(0); c == 'T' || c == 'D' || c == 'S' {
		s.typ()
		s.baseUnresolvedName()
		if s.atTemplateArgs() {
			s.templateArgs()
			s.addCandidate(start)
		}
		return
	}
	if s.accept("N") {
		s.typ()
	}
	hasTemplate := false
	for isDigit(s.peek(0)) {
		s.sourceName()
		if s.atTemplateArgs() {
			s.addCandidate(start)
			s.templateArgs()
			hasTemplate = true
		}
	}
	if s.accept("E") {
		s.baseUnresolvedName()
		s.templateArgs()
		return
	}
	// This is the older form, so the scope was a type after all, and a candidate.
	s.addCandidate(start)
	if hasTemplate {
		s.addCandidate(start)
	}
}

// baseUnresolvedName passes over the last component of an unresolved name: a
// destructor (dn), an operator (on) or an identifier.
func (s *sizer) baseUnresolvedName() {
	if s.accept("dn") && !isDigit(s.peek(0)) {
		s.typ()
		return
	}
	s.accept("on")
	s.unqualifiedName()
}
