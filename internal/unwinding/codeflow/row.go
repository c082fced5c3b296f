package codeflow

import (
	"encoding/binary"
	"math"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A row is what is kept of a state: a rule, and enough to check a table's by.
type row struct {
	cfa, ret  rule.Loc
	link      rule.Loc     // the ordinary link register, in millicode
	preserved [12]rule.Loc // in the order of ISA.Preserved

	// A table may reach the CFA from another register than cfa does. Each of these
	// is Lost if its register is known to be no way to it, and zero if nothing is known.
	bySP, byFP, byOther rule.Loc

	// With any of these, the CFA takes an expression.
	addend     int32    // is added to a cfa that is read from memory
	subtrahend insn.Reg // is subtracted from one that is not, unless it is 0
	frameSize  rule.Loc // is added to one that is not, if it is found

	outermost bool
	weak      bool // the evidence is too thin to overrule a table
}

// lost is the place of a value that cannot be found.
var lost = rule.Loc{Kind: rule.Lost}

// isFound reports whether l says where a value is.
func isFound(l rule.Loc) bool { return l.Kind > rule.Lost }

// loc returns lost if the offset is out of range.
func loc(kind rule.Kind, r insn.Reg, offset int64) rule.Loc {
	if offset < math.MinInt32 || offset > math.MaxInt32 {
		return lost
	}
	return rule.Loc{Kind: kind, Reg: machine.Reg(r), Offset: int32(offset)}
}

func (r *row) fill(out *rule.Rule, arch *architecture) {
	*out = rule.Rule{CFA: r.cfa, Return: r.ret, Outermost: r.outermost}
	if arch.hasLinkRegister {
		out.Regs[arch.Link] = r.link
	}
	for i, reg := range arch.Preserved {
		out.Regs[reg] = r.preserved[i]
	}
	if r.subtrahend != 0 || r.addend != 0 || isFound(r.frameSize) {
		out.CFA = out.Expression(rule.Expr, r.cfaExpression())
	}
}

// restsOnAnchor reports whether r finds the CFA in a slot, by the stack pointer.
func (r *row) restsOnAnchor(arch *architecture) bool {
	return r.cfa.Kind == rule.AtReg && r.cfa.Reg == machine.Reg(arch.SP)
}

// The DWARF operations that cfaExpression uses.
const (
	opDeref   = 0x06
	opConst4s = 0x0d
	opMinus   = 0x1c
	opPlus    = 0x22
	opBreg0   = 0x70
)

// cfaExpression returns a DWARF expression for a CFA that no Loc can give.
func (r *row) cfaExpression() []byte {
	add := func(code []byte, n int32) []byte {
		code = append(code, opConst4s)
		code = binary.LittleEndian.AppendUint32(code, uint32(n))
		return append(code, opPlus)
	}
	code := add([]byte{opBreg0 + byte(r.cfa.Reg), 0}, r.cfa.Offset)
	if r.cfa.Kind == rule.AtReg {
		return add(append(code, opDeref), r.addend)
	}
	if isFound(r.frameSize) {
		code = add(append(code, opBreg0+byte(r.frameSize.Reg), 0), r.frameSize.Offset)
		if r.frameSize.Kind == rule.AtReg {
			code = append(code, opDeref)
		}
		return append(code, opPlus)
	}
	return append(code, opBreg0+byte(r.subtrahend), 0, opMinus)
}

// row converts s, and returns false if s has lost track of the caller. preferFP
// says that the frame's size may differ from what s has seen.
func (s *state) row(preferFP bool) (row, bool) {
	if s.outermost {
		// To end a stack as complete takes more than a guess.
		return row{outermost: true}, !s.guessed
	}
	r := row{
		ret:     s.find(s.link),
		bySP:    s.cfaBy(s.arch.SP),
		byFP:    s.cfaBy(s.arch.FP),
		byOther: s.cfaByOther(),
		weak:    s.guessed,
	}
	s.chooseCFA(&r, preferFP)
	for i, reg := range s.arch.Preserved {
		unchanged := loc(rule.RegPlus, reg, 0)
		if at := s.find(reg); at != unchanged {
			r.preserved[i] = at
		}
	}
	if s.inMillicode() {
		r.link = s.find(s.arch.Link)
	}
	// Only millicode may pop more than it pushed.
	overpopped := r.bySP.Kind == rule.RegPlus && r.bySP.Offset < 0 && !s.inMillicode()
	return r, isFound(r.cfa) && isFound(r.ret) && !overpopped
}

// chooseCFA picks one of r's ways to the CFA. The stack and frame pointers come
// first, since every sample has them.
func (s *state) chooseCFA(r *row, preferFP bool) {
	inMemory := s.locate(s.anchor.slot.address())
	inRedZone := s.sp().isAbove(s.anchor.slot.address())
	hasAnchor := inMemory.Kind == rule.AtReg
	useFP := preferFP && s.hasFrameRecord()
	switch {
	case s.fromCFA(s.untrimmedSP):
		r.cfa = loc(rule.RegPlus, s.arch.SP, -s.untrimmedSP.off)
		r.subtrahend = s.trimmedBy
		r.bySP = lost
	case r.bySP.Kind == rule.RegPlus && !useFP:
		r.cfa = r.bySP
	// Beside an anchor, a copy in the frame pointer is one that a callee may overwrite.
	case r.byFP.Kind == rule.RegPlus && (!hasAnchor || s.hasFrameRecord()):
		r.cfa = r.byFP
	case hasAnchor && s.anchor.holds.kind == toCFA:
		s.cfaByDistance(r, inMemory, s.anchor.holds.address())
	case hasAnchor && (!inRedZone || !isFound(r.byOther)):
		r.cfa = inMemory
		r.addend = -s.anchor.holds.off
	case isFound(r.byOther):
		r.cfa = r.byOther
	default:
		if holder, ok := s.distanceHolder(); ok {
			s.cfaByDistance(r, loc(rule.RegPlus, holder, 0), s.regs[holder])
		}
	}
}

// cfaByDistance makes r find the CFA from the stack pointer and the distance d, which is at where.
func (s *state) cfaByDistance(r *row, where rule.Loc, d value) {
	if s.sp().kind == aligned {
		r.cfa = loc(rule.RegPlus, s.arch.SP, -s.sp().off-d.off)
		r.frameSize = where
	}
}

// cfaBy returns the CFA in terms of r.
func (s *state) cfaBy(r insn.Reg) rule.Loc {
	switch v := s.regs[r]; {
	case s.fromCFA(v):
		return loc(rule.RegPlus, r, -v.off)
	case v == original(r), v.kind == aligned:
		return lost
	}
	return rule.Loc{}
}

// cfaByOther returns the CFA in terms of some other register, if the stack pointer
// has lost it. A preserved register is preferred, as it outlives a call.
func (s *state) cfaByOther() rule.Loc {
	var by rule.Loc
	if s.fromCFA(s.sp()) {
		return by
	}
	for _, set := range [...]rule.RegSet{s.owed &^ (1 << s.arch.FP), s.arch.Scratch} {
		for reg := range members(set) {
			if by.Kind != rule.RegPlus && s.fromCFA(s.regs[reg]) {
				by = s.cfaBy(reg)
			}
		}
	}
	return by
}

// find says where the value that r had on entry is. A slot is preferred, as it
// outlives a call and needs no register that a sample may lack. One in the red zone
// is not, as a sample may lack the bytes below the stack pointer.
func (s *state) find(r insn.Reg) rule.Loc {
	at := s.saved[r].address()
	inMemory := s.locate(at)
	inRedZone := s.sp().isAbove(at)
	if inMemory.Kind != rule.Lost && !inRedZone {
		return inMemory
	}
	if holder, held := s.holder(r); held {
		return loc(rule.RegPlus, holder, 0)
	}
	return inMemory
}

// locate says how to read the stack slot at an address. One in the realigned part
// of a frame is at no fixed distance from the CFA.
func (s *state) locate(at value) rule.Loc {
	if s.fromCFA(at) {
		return loc(rule.AtCFA, 0, at.off)
	}
	for _, base := range [...]insn.Reg{s.arch.FP, s.arch.SP} {
		if at.known() && at.sameBase(s.regs[base]) {
			return loc(rule.AtReg, base, at.off-s.regs[base].off)
		}
	}
	return lost
}
