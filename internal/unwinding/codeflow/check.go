package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// This file checks an unwind table against the code. Nearly every table is
// right, so the check has two steps: a glance, and only if that raises doubt,
// the analysis of the function.

// Implausible reports whether a table's rule is in doubt on its face. calling
// says that the instruction is a call that has not yet returned.
func Implausible(arch machine.Arch, frameRule *rule.Rule, calling bool) bool {
	if !checkable(arch, frameRule) {
		return false
	}
	link := rule.ABIOf(arch).Link
	inCallersFrame := frameRule.Return.Kind == rule.AtCFA && frameRule.Return.Offset >= 0
	overwritten := calling && frameRule.Return == rule.Loc{Kind: rule.RegPlus, Reg: link}
	// Only hand-written tables name another register, and few of them rightly.
	unusual := frameRule.Return.Kind == rule.RegPlus && frameRule.Return.Reg != link
	return inCallersFrame || overwritten || unusual
}

// checkable reports whether rule is of the plain kind that compilers write.
func checkable(arch machine.Arch, frameRule *rule.Rule) bool {
	abi := rule.ABIOf(arch)
	return frameRule.CFA.Kind == rule.RegPlus && (frameRule.CFA.Reg == abi.SP || frameRule.CFA.Reg == abi.FP) &&
		!frameRule.Outermost && !frameRule.Interrupted && frameRule.Regs[abi.SP].Kind == rule.Default
}

// Correct replaces a table's rule for addr, and reports true, if the code proves
// it wrong. The table's entry covers [start, end).
func (a *Analyzer) Correct(rule *rule.Rule, addr, start, end uint64) bool {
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
func (a *Analyzer) Compare(rule *rule.Rule, addr uint64) Agreement {
	r := a.rowAt(addr, Bounds{})
	if r == nil {
		return Declines
	}
	return r.compare(rule, a.isa)
}

// compare counts rules as equal if they give the same CFA, and name no two
// different slots for one register. While a register and its slot hold the same
// value, either may be named.
func (r *row) compare(frameRule *rule.Rule, isa *insn.ISA) Agreement {
	if r.outermost || frameRule.Outermost {
		return agreeIf(r.outermost == frameRule.Outermost)
	}
	ours := r.cfa
	if frameRule.CFA.Kind == rule.RegPlus {
		switch insn.Reg(frameRule.CFA.Reg) {
		case isa.SP:
			ours = r.bySP
		case isa.FP:
			ours = r.byFP
		case insn.Reg(r.byOther.Reg):
			ours = r.byOther
		default:
			return Declines
		}
	}
	if ours.Kind == rule.Default || frameRule.CFA.Kind == rule.Expr {
		return Declines
	}
	same := ours == frameRule.CFA && (ours.Kind != rule.AtReg || r.plus == 0) && !clash(r.ret, frameRule.Return)
	for i, reg := range isa.Preserved {
		same = same && !clash(r.preserved[i], frameRule.Regs[reg])
	}
	return agreeIf(same)
}

func clash(a, b rule.Loc) bool { return a.Kind == b.Kind && a != b }

func agreeIf(same bool) Agreement {
	if same {
		return Agrees
	}
	return Disagrees
}
