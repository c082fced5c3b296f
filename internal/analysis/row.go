package analysis

import (
	"encoding/binary"
	"math"

	"example.com/unspool/internal/effect"
	"example.com/unspool/internal/frame"
	"example.com/unspool/machine"
)

// A row is what is kept of a state: a rule, and enough to check a table's by.
type row struct {
	cfa, ret  frame.Loc
	link      frame.Loc     // the link register, in millicode
	preserved [12]frame.Loc // in the order of ISA.Preserved

	// Other ways to the CFA. Each is Lost if its register is known to be no way.
	bySP, byFP, byOther frame.Loc

	plus int32      // is added to a cfa that is read from memory
	less effect.Reg // is subtracted from one that is not, unless it is 0

	outermost, guessed bool
}

func (r *row) fill(rule *frame.Rule, isa *effect.ISA) {
	*rule = frame.Rule{CFA: r.cfa, Return: r.ret, Outermost: r.outermost}
	if isa.ReturnSlot == 0 {
		rule.Regs[isa.Link] = r.link
	}
	for i, reg := range isa.Preserved {
		rule.Regs[reg] = r.preserved[i]
	}
	if r.less != 0 || r.plus != 0 {
		rule.CFA = rule.Expression(frame.Expr, r.expression())
	}
}

// expression returns a DWARF expression for a CFA that no Loc can give.
func (r *row) expression() []byte {
	const deref, const4s, minus, plus, breg0 = 0x06, 0x0d, 0x1c, 0x22, 0x70 // DW_OP_
	add := func(code []byte, n int32) []byte {
		return append(binary.LittleEndian.AppendUint32(append(code, const4s), uint32(n)), plus)
	}
	code := add([]byte{breg0 + byte(r.cfa.Reg), 0}, r.cfa.Offset)
	if r.cfa.Kind == frame.AtReg {
		return add(append(code, deref), r.plus)
	}
	return append(code, breg0+byte(r.less), 0, minus)
}

func loc(kind frame.Kind, r effect.Reg, offset int64) frame.Loc {
	if offset < math.MinInt32 || offset > math.MaxInt32 {
		return frame.Loc{Kind: frame.Lost}
	}
	return frame.Loc{Kind: kind, Reg: machine.Reg(r), Offset: int32(offset)}
}

// row returns false if s has lost track of the caller. variable says that the
// frame's size may differ from what s has seen.
func (s *state) row(variable bool) (row, bool) {
	if s.outermost {
		return row{outermost: true, guessed: s.guessed}, !s.guessed
	}
	r := row{bySP: s.cfaBy(s.isa.SP), byFP: s.cfaBy(s.isa.FP), ret: s.find(s.link), guessed: s.guessed}
	for _, set := range []frame.RegSet{s.kept &^ (1 << s.isa.FP), s.isa.Scratch} {
		for reg := range members(set) {
			if r.byOther.Kind != frame.RegPlus && s.fromCFA(s.regs[reg]) && !s.fromCFA(s.sp()) {
				r.byOther = s.cfaBy(reg)
			}
		}
	}
	anchor := s.locate(s.anchorSlot.address())
	switch {
	case s.fromCFA(s.trimmed):
		r.cfa, r.less = loc(frame.RegPlus, s.isa.SP, -s.trimmed.off), s.trimmedBy
		r.bySP = frame.Loc{Kind: frame.Lost}
	case r.bySP.Kind == frame.RegPlus && (!variable || !s.framed()):
		r.cfa = r.bySP
	case r.byFP.Kind == frame.RegPlus:
		r.cfa = r.byFP
	case anchor.Kind == frame.AtReg && slotAt(s.anchor).known():
		r.cfa, r.plus = anchor, int32(-s.anchor.off)
	default:
		r.cfa = r.byOther
	}
	for i, reg := range s.isa.Preserved {
		if at := s.find(reg); at != loc(frame.RegPlus, reg, 0) {
			r.preserved[i] = at
		}
	}
	if s.link != s.isa.Link {
		r.link = s.find(s.isa.Link)
	}
	overpopped := r.bySP.Kind == frame.RegPlus && r.bySP.Offset < 0
	return r, r.cfa.Kind > frame.Lost && r.ret.Kind > frame.Lost && (!overpopped || s.link == s.isa.AltLink)
}

func (s *state) cfaBy(r effect.Reg) frame.Loc {
	switch v := s.regs[r]; {
	case s.fromCFA(v):
		return loc(frame.RegPlus, r, -v.off)
	case v == original(r), v.kind == aligned:
		return frame.Loc{Kind: frame.Lost}
	}
	return frame.Loc{}
}

// find says where the value that r had on entry is. A slot is preferred, as it
// outlives a call and needs no register that a sample may lack.
func (s *state) find(r effect.Reg) frame.Loc {
	at, sp := s.saved[r].address(), s.sp()
	holder, held := s.holder(r)
	inMemory, inRedZone := s.locate(at), at.sameBase(sp) && at.off < sp.off
	if !held || inMemory.Kind != frame.Lost && !inRedZone {
		return inMemory
	}
	return loc(frame.RegPlus, holder, 0)
}

// locate says how to read the stack slot at an address.
func (s *state) locate(at value) frame.Loc {
	if s.fromCFA(at) {
		return loc(frame.AtCFA, 0, at.off)
	}
	for _, base := range [...]effect.Reg{s.isa.FP, s.isa.SP} {
		if at.known() && at.sameBase(s.regs[base]) {
			return loc(frame.AtReg, base, at.off-s.regs[base].off)
		}
	}
	return frame.Loc{Kind: frame.Lost}
}
