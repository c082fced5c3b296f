package analysis

import (
	"example.com/unspool/internal/effect"
	"example.com/unspool/internal/frame"
	"example.com/unspool/machine"
)

// This file checks an unwind table against the code. Nearly every table is
// right, so the check has two steps: a glance, and only if that raises doubt,
// the analysis of the function.

// Implausible reports whether a table's rule is in doubt on its face. calling
// says that the instruction is a call that has not yet returned.
func Implausible(arch machine.Arch, rule *frame.Rule, calling bool) bool {
	if !checkable(arch, rule) {
		return false
	}
	link := frame.ABIOf(arch).Link
	inCallersFrame := rule.Return.Kind == frame.AtCFA && rule.Return.Offset >= 0
	overwritten := calling && rule.Return == frame.Loc{Kind: frame.RegPlus, Reg: link}
	// Only hand-written tables name another register, and few of them rightly.
	unusual := rule.Return.Kind == frame.RegPlus && rule.Return.Reg != link
	return inCallersFrame || overwritten || unusual
}

// checkable reports whether rule is of the plain kind that compilers write.
func checkable(arch machine.Arch, rule *frame.Rule) bool {
	abi := frame.ABIOf(arch)
	return rule.CFA.Kind == frame.RegPlus && (rule.CFA.Reg == abi.SP || rule.CFA.Reg == abi.FP) &&
		!rule.Outermost && !rule.Interrupted && rule.Regs[abi.SP].Kind == frame.Default
}

// Correct replaces a table's rule for addr, and reports true, if the code proves
// it wrong. The table's entry covers [start, end).
func (a *Analyzer) Correct(rule *frame.Rule, addr, start, end uint64) bool {
	r := a.rowAt(addr, Bounds{Start: start, End: end, Named: true, Whole: true, Closed: true})
	if r == nil || r.guessed || (r.outermost || rule.Outermost) && start != a.src.Entry || r.compare(rule, a.isa) != Disagrees {
		return false
	}
	r.fill(rule, a.isa)
	return true
}

// An Agreement is how a table's rule compares with the code.
type Agreement uint8

// The kinds of Agreement.
const (
	Declines Agreement = iota // the analysis has no rule, or none in like terms
	Agrees
	Disagrees
)

// Compare holds a table's rule for addr against the derived one.
func (a *Analyzer) Compare(rule *frame.Rule, addr uint64) Agreement {
	r := a.rowAt(addr, Bounds{})
	if r == nil {
		return Declines
	}
	return r.compare(rule, a.isa)
}

// compare counts rules as equal if they give the same CFA, and name no two
// different slots for one register. While a register and its slot hold the same
// value, either may be named.
func (r *row) compare(rule *frame.Rule, isa *effect.ISA) Agreement {
	if r.outermost || rule.Outermost {
		return agreeIf(r.outermost == rule.Outermost)
	}
	ours := r.cfa
	if rule.CFA.Kind == frame.RegPlus {
		switch effect.Reg(rule.CFA.Reg) {
		case isa.SP:
			ours = r.bySP
		case isa.FP:
			ours = r.byFP
		case effect.Reg(r.byOther.Reg):
			ours = r.byOther
		default:
			return Declines
		}
	}
	if ours.Kind == frame.Default || rule.CFA.Kind == frame.Expr {
		return Declines
	}
	same := ours == rule.CFA && (ours.Kind != frame.AtReg || r.plus == 0) && !clash(r.ret, rule.Return)
	for i, reg := range isa.Preserved {
		same = same && !clash(r.preserved[i], rule.Regs[reg])
	}
	return agreeIf(same)
}

func clash(a, b frame.Loc) bool { return a.Kind == b.Kind && a != b }

func agreeIf(same bool) Agreement {
	if same {
		return Agrees
	}
	return Disagrees
}
