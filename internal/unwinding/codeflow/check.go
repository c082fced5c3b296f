package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// This file checks an unwind table against the code. Nearly every table is right,
// so the check has two steps. Implausible and a Lookahead are quick, and only if
// one of them raises doubt does Correct analyse the function.

// Implausible reports whether a table's rule is in doubt on its face. calling
// says that the instruction is a call that has not yet returned.
func Implausible(arch machine.Arch, tableRule *rule.Rule, calling bool) bool {
	if !isPlain(arch, tableRule) {
		return false
	}
	link := rule.ABIOf(arch).Link
	ret := tableRule.Return
	inCallersFrame := ret.Kind == rule.AtCFA && ret.Offset >= 0
	overwritten := calling && ret == rule.Loc{Kind: rule.RegPlus, Reg: link}
	// Only hand-written tables name another register, and few of them rightly.
	unusual := ret.Kind == rule.RegPlus && ret.Reg != link
	return inCallersFrame || overwritten || unusual
}

// isPlain reports whether r is of the kind that compilers write for an ordinary
// frame. Any other was written with care, for code that the analysis may misread.
func isPlain(arch machine.Arch, r *rule.Rule) bool {
	abi := rule.ABIOf(arch)
	if r.Outermost || r.Interrupted || r.Regs[abi.SP].Kind != rule.Default {
		return false
	}
	return r.CFA.Kind == rule.RegPlus && (r.CFA.Reg == abi.SP || r.CFA.Reg == abi.FP)
}

// Correct replaces a table's rule for addr, and reports true, if the code proves
// it wrong. The table's entry covers [start, end).
func (a *Analyzer) Correct(tableRule *rule.Rule, addr, start, end uint64) bool {
	r := a.rowAt(addr, Bounds{Start: start, End: end, Named: true, Whole: true, Closed: true})
	if r == nil || r.weak {
		return false
	}
	// A table knows better where a stack ends, except at the program's entry point.
	endsStack := r.outermost || tableRule.Outermost
	if endsStack && start != a.src.Entry {
		return false
	}
	if r.compare(tableRule, a.arch) != Disagrees {
		return false
	}
	r.fill(tableRule, a.arch)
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
func (a *Analyzer) Compare(tableRule *rule.Rule, addr uint64) Agreement {
	r := a.rowAt(addr, Bounds{})
	if r == nil {
		return Declines
	}
	return r.compare(tableRule, a.arch)
}

// compare counts rules as equal if they give the same CFA, and name no two
// different slots for one register.
func (r *row) compare(tableRule *rule.Rule, arch *architecture) Agreement {
	if r.outermost != tableRule.Outermost {
		return Disagrees
	}
	if r.outermost {
		return Agrees
	}
	cfa := r.cfaInTermsOf(tableRule.CFA, arch)
	if cfa.Kind == rule.Default {
		return Declines
	}
	hasAddend := cfa.Kind == rule.AtReg && r.addend != 0
	if cfa != tableRule.CFA || hasAddend || clash(r.ret, tableRule.Return) {
		return Disagrees
	}
	for i, reg := range arch.Preserved {
		if clash(r.preserved[i], tableRule.Regs[reg]) {
			return Disagrees
		}
	}
	return Agrees
}

// cfaInTermsOf returns r's way to the CFA from the register that a table's uses,
// or zero if it has none to compare.
func (r *row) cfaInTermsOf(theirs rule.Loc, arch *architecture) rule.Loc {
	if theirs.Kind == rule.Expr {
		return rule.Loc{}
	}
	if theirs.Kind != rule.RegPlus {
		return r.cfa
	}
	switch insn.Reg(theirs.Reg) {
	case arch.SP:
		return r.bySP
	case arch.FP:
		return r.byFP
	case insn.Reg(r.byOther.Reg):
		return r.byOther
	}
	return rule.Loc{}
}

// clash reports whether a and b are two slots, or two registers. While a register
// and its slot hold the same value, either may be named.
func clash(a, b rule.Loc) bool { return a.Kind == b.Kind && a != b }
