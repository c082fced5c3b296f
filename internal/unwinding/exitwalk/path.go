package exitwalk

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// A value is a rule.Loc over the registers at the start of the walk. It is of the kind
// RegPlus or AtReg, or else unknown.
var unknown rule.Loc

// maxOffset keeps sums of offsets from overflowing.
const maxOffset = 1 << 24

// A path is the state at one instruction, on one way from the start.
type path struct {
	pc     uint64
	regs   [insn.NumRegs]rule.Loc
	stores []store // oldest first
}

type store struct{ address, value rule.Loc }

func plus(v rule.Loc, n int64) rule.Loc {
	if n == 0 {
		return v
	}
	sum := int64(v.Offset) + n
	if v.Kind != rule.RegPlus || sum < -maxOffset || sum > maxOffset {
		return unknown
	}
	v.Offset = int32(sum)
	return v
}

func (p *path) load(address rule.Loc) rule.Loc {
	if address.Kind != rule.RegPlus {
		return unknown
	}
	for _, s := range slices.Backward(p.stores) {
		if s.address == address {
			return s.value
		}
	}
	address.Kind = rule.AtReg
	return address
}

func (p *path) apply(e *insn.Effect) {
	for _, op := range e.Ops() {
		switch op.Kind {
		case insn.Add:
			p.regs[op.Dst] = plus(p.regs[op.A], op.Imm)
		case insn.Load:
			p.regs[op.Dst] = p.load(plus(p.regs[op.A], op.Imm))
		case insn.Store:
			p.store(op)
		case insn.Compare:
			// It changes no register.
		default:
			p.regs[op.Dst] = unknown
		}
		p.regs[insn.Zero] = unknown
	}
	for r := range insn.Temp {
		if e.Clobbers&(1<<r) != 0 {
			p.regs[r] = unknown
		}
	}
}

// store notes a store through SP. Any other is taken to leave alone the words that
// matter, as code that moves those does so by pushing them.
func (p *path) store(op insn.Op) {
	address := plus(p.regs[op.A], op.Imm)
	if op.A != isa.SP || address.Kind != rule.RegPlus {
		return
	}
	// Paths share the slice, so it is not changed in place.
	others := slices.DeleteFunc(slices.Clone(p.stores), func(s store) bool { return s.address == address })
	p.stores = append(others, store{address, p.regs[op.B]})
}

// afterCall forgets what a callee may have changed.
func (p *path) afterCall(c Convention) {
	sp, fp := p.regs[isa.SP], p.regs[isa.FP]
	p.regs = [insn.NumRegs]rule.Loc{}
	p.regs[isa.FP] = fp
	if c == Balanced {
		p.regs[isa.SP] = sp
	}
}
