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
	link      rule.Loc     // the link register, in millicode
	preserved [12]rule.Loc // in the order of ISA.Preserved

	// Other ways to the CFA. Each is Lost if its register is known to be no way.
	bySP, byFP, byOther rule.Loc

	plus int32    // is added to a cfa that is read from memory
	less insn.Reg // is subtracted from one that is not, unless it is 0

	outermost, guessed bool
}

func (r *row) fill(frameRule *rule.Rule, isa *insn.ISA) {
	*frameRule = rule.Rule{CFA: r.cfa, Return: r.ret, Outermost: r.outermost}
	if isa.ReturnSlot == 0 {
		frameRule.Regs[isa.Link] = r.link
	}
	for i, reg := range isa.Preserved {
		frameRule.Regs[reg] = r.preserved[i]
	}
	if r.less != 0 || r.plus != 0 {
		frameRule.CFA = frameRule.Expression(rule.Expr, r.expression())
	}
}

// expression returns a DWARF expression for a CFA that no Loc can give.
func (r *row) expression() []byte {
	const deref, const4s, minus, plus, breg0 = 0x06, 0x0d, 0x1c, 0x22, 0x70 // DW_OP_
	add := func(code []byte, n int32) []byte {
		return append(binary.LittleEndian.AppendUint32(append(code, const4s), uint32(n)), plus)
	}
	code := add([]byte{breg0 + byte(r.cfa.Reg), 0}, r.cfa.Offset)
	if r.cfa.Kind == rule.AtReg {
		return add(append(code, deref), r.plus)
	}
	return append(code, breg0+byte(r.less), 0, minus)
}

func loc(kind rule.Kind, r insn.Reg, offset int64) rule.Loc {
	if offset < math.MinInt32 || offset > math.MaxInt32 {
		return rule.Loc{Kind: rule.Lost}
	}
	return rule.Loc{Kind: kind, Reg: machine.Reg(r), Offset: int32(offset)}
}

// row returns false if s has lost track of the caller. variable says that the
// frame's size may differ from what s has seen.
func (s *state) row(variable bool) (row, bool) {
	if s.outermost {
		return row{outermost: true, guessed: s.guessed}, !s.guessed
	}
	r := row{bySP: s.cfaBy(s.isa.SP), byFP: s.cfaBy(s.isa.FP), ret: s.find(s.link), guessed: s.guessed}
	for _, set := range []rule.RegSet{s.kept &^ (1 << s.isa.FP), s.isa.Scratch} {
		for reg := range members(set) {
			if r.byOther.Kind != rule.RegPlus && s.fromCFA(s.regs[reg]) && !s.fromCFA(s.sp()) {
				r.byOther = s.cfaBy(reg)
			}
		}
	}
	anchor := s.locate(s.anchorSlot.address())
	switch {
	case s.fromCFA(s.trimmed):
		r.cfa, r.less = loc(rule.RegPlus, s.isa.SP, -s.trimmed.off), s.trimmedBy
		r.bySP = rule.Loc{Kind: rule.Lost}
	case r.bySP.Kind == rule.RegPlus && (!variable || !s.framed()):
		r.cfa = r.bySP
	case r.byFP.Kind == rule.RegPlus:
		r.cfa = r.byFP
	case anchor.Kind == rule.AtReg && slotAt(s.anchor).known():
		r.cfa, r.plus = anchor, int32(-s.anchor.off)
	default:
		r.cfa = r.byOther
	}
	for i, reg := range s.isa.Preserved {
		if at := s.find(reg); at != loc(rule.RegPlus, reg, 0) {
			r.preserved[i] = at
		}
	}
	if s.link != s.isa.Link {
		r.link = s.find(s.isa.Link)
	}
	overpopped := r.bySP.Kind == rule.RegPlus && r.bySP.Offset < 0
	return r, r.cfa.Kind > rule.Lost && r.ret.Kind > rule.Lost && (!overpopped || s.link == s.isa.AltLink)
}

func (s *state) cfaBy(r insn.Reg) rule.Loc {
	switch v := s.regs[r]; {
	case s.fromCFA(v):
		return loc(rule.RegPlus, r, -v.off)
	case v == original(r), v.kind == aligned:
		return rule.Loc{Kind: rule.Lost}
	}
	return rule.Loc{}
}

// find says where the value that r had on entry is. A slot is preferred, as it
// outlives a call and needs no register that a sample may lack.
func (s *state) find(r insn.Reg) rule.Loc {
	at, sp := s.saved[r].address(), s.sp()
	holder, held := s.holder(r)
	inMemory, inRedZone := s.locate(at), at.sameBase(sp) && at.off < sp.off
	if !held || inMemory.Kind != rule.Lost && !inRedZone {
		return inMemory
	}
	return loc(rule.RegPlus, holder, 0)
}

// locate says how to read the stack slot at an address.
func (s *state) locate(at value) rule.Loc {
	if s.fromCFA(at) {
		return loc(rule.AtCFA, 0, at.off)
	}
	for _, base := range [...]insn.Reg{s.isa.FP, s.isa.SP} {
		if at.known() && at.sameBase(s.regs[base]) {
			return loc(rule.AtReg, base, at.off-s.regs[base].off)
		}
	}
	return rule.Loc{Kind: rule.Lost}
}
