package demangle

import "strings"

// Operators (5.1.6) that are followed only by so many expressions.
var operators = [...]string{
	0: "tr",
	1: "ad at aw az co da de dl gs mm ng nt nx pp ps sp sZ sz te tw",
	2: "aa an aN aS cm ds dv dV dx eo eO eq ge gt ix le ls lS lt mi mI ml mL ne oo or oR pl pL pm rm rM rs rS ss",
	3: "qu dX",
}

func (s *sizer) expression() {
	switch c := s.peek(0); {
	case s.take("L_Z", "LZ"):
		s.encoding()
		s.skip(1)
	case s.take("L"):
		s.typ()
		s.through("E")
	case s.take("fpT"):
	case c == 'T' || s.take("fp") || isDigit(s.peek(2)) && s.take("fL"):
		s.through("_")
	case s.take("sr"):
		s.unresolved()
	case isDigit(c) || s.take("on"):
		s.unqualified()
		s.arguments()
	case s.take("st", "ti", "dn"):
		s.typ()
	case s.take("sP"):
		s.list(s.argument, "E")
	case s.take("u"):
		s.skip(s.number())
		s.list(s.argument, "E")
	default:
		s.operation()
	}
}

func (s *sizer) operation() {
	switch {
	case s.take("il", "cl"):
		s.list(s.expression, "E")
	case s.take("tl"):
		s.typ()
		s.list(s.expression, "E")
	case s.take("cv", "sc", "dc", "cc", "rc"):
		if s.typ(); s.take("_") {
			s.list(s.expression, "E")
		} else {
			s.expression()
		}
	case s.take("nw", "na"):
		s.list(s.expression, "_")
		s.typ()
		s.take("pi", "il")
		s.list(s.expression, "E")
	case s.take("dt", "pt", "di"):
		s.expression()
		s.expression()
	case s.take("fl", "fr"):
		s.skip(2)
		s.expression()
	case s.take("fL", "fR"):
		s.skip(2)
		s.expression()
		s.expression()
	case s.take("pp_", "mm_"):
		s.expression()
	default:
		for range s.operands() {
			s.expression()
		}
	}
}

// operands passes over an operator and returns how many it has.
func (s *sizer) operands() int {
	if isLower(s.peek(0)) && isLower(s.peek(1)|0x20) {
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

// unresolved passes over a name after "sr". Older compilers leave out the E.
func (s *sizer) unresolved() {
	start := s.here()
	if c := s.peek(0); c == 'T' || c == 'D' || c == 'S' {
		s.typ()
		if s.member(); s.peek(0) == 'I' {
			s.arguments()
			s.part(start)
		}
		return
	}
	if s.take("N") {
		s.typ()
	}
	templates := 0
	for isDigit(s.peek(0)) {
		if s.skip(s.number()); s.peek(0) == 'I' {
			s.part(start)
			s.arguments()
			templates++
		}
	}
	if s.take("E") {
		s.member()
		s.arguments()
		return
	}
	for range 1 + min(templates, 1) { // its scope was a type after all
		s.part(start)
	}
}

func (s *sizer) member() {
	if s.take("dn") && !isDigit(s.peek(0)) {
		s.typ()
		return
	}
	s.take("on")
	s.unqualified()
}
