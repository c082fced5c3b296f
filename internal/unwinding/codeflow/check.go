package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// This file checks an unwind table against the code. Nearly every table is right,
// so the check has two steps. Implausible and a Lookahead are quick, and only if
// one of them raises doubt does Correct analyse the function.

// Implausible reports whether a table's rule is in doubt on its face. calling
// says that the instruction is a call that has not yet returned.
func Implausible(abi *rule.ABI, tableRule *rule.Rule, calling bool) bool {
	if !isPlain(abi, tableRule) || tableRule.Regs[abi.FP].Kind == rule.AtExpr {
		return !calling && mayOutliveFrame(abi, tableRule)
	}
	ret := tableRule.Return
	if ret.Kind == rule.RegPlus {
		// A call overwrites the link register. Only hand-written tables name another,
		// and few of them rightly.
		return calling || ret.Reg != abi.Link
	}
	inCallersFrame := ret.Kind == rule.AtCFA && ret.Offset >= 0
	return inCallersFrame
}

// mayOutliveFrame reports whether r finds the saved frame pointer by an expression,
// although it has stopped finding the CFA by one. GCC's realigned frames keep both
// relative to the frame pointer, and only the CFA's rule is changed in the epilogue:
//
//	mov   -8(%rbp), %r10
//	leave
//	lea   -8(%r10), %rsp    // the table still reads the caller's rbp at 0(%rbp)
//	ret
func mayOutliveFrame(abi *rule.ABI, r *rule.Rule) bool {
	byOtherRegister := r.CFA.Kind == rule.RegPlus && r.CFA.Reg != abi.FP
	return r.Regs[abi.FP].Kind == rule.AtExpr && byOtherRegister && isOrdinary(abi, r)
}

// isOrdinary reports whether r leads to a caller on the same stack.
func isOrdinary(abi *rule.ABI, r *rule.Rule) bool {
	return !r.Outermost && !r.Interrupted && r.Regs[abi.SP].Kind == rule.Default
}

// hasFrame reports whether r differs from the rule at a function's entry in the
// place of the CFA.
func (a *architecture) hasFrame(r *rule.Rule) bool {
	return r.CFA != loc(rule.RegPlus, a.SP, a.ReturnSlot)
}

// isPlain reports whether r is of the kind that compilers write for an ordinary
// frame. Any other was written with care, for code that the analysis may misread.
func isPlain(abi *rule.ABI, r *rule.Rule) bool {
	return isOrdinary(abi, r) && r.CFA.Kind == rule.RegPlus && (r.CFA.Reg == abi.SP || r.CFA.Reg == abi.FP)
}

// Correct replaces a table's rule for addr, and reports true, if the code proves
// it wrong.
func (a *Analyzer) Correct(tableRule *rule.Rule, c *Coverage, addr uint64) bool {
	// A blanket rule may cover many functions, and begin in the middle of one.
	isFunction := c.grain(a.arch.hasFrame(tableRule)) != blanket
	r := a.rowAt(addr, Bounds{Start: c.FuncStart, End: c.FuncEnd, Named: isFunction, Whole: isFunction, Closed: true})
	if r == nil || r.weak {
		return false
	}
	// A table knows better where a stack ends, except at the program's entry point.
	endsStack := r.outermost || tableRule.Outermost
	if endsStack && c.FuncStart != a.src.Entry {
		return false
	}
	// A slot that is found from the frame pointer is gone once that is restored.
	readsStaleSlot := r.isOnlyInRegister(a.arch.FP, a.arch) && mayOutliveFrame(rule.ABIOf(a.arch.Arch), tableRule)
	if !readsStaleSlot && !r.hasYetToSave(tableRule, a.arch) && r.compare(tableRule, a.arch) != Disagrees {
		return false
	}
	r.fill(tableRule, a.arch)
	return true
}

// isOnlyInRegister reports whether a preserved register holds the caller's value, and no slot does.
func (r *row) isOnlyInRegister(reg insn.Reg, arch *architecture) bool {
	return r.preserved[slices.Index(arch.Preserved, reg)].Kind == rule.Default
}

// hasYetToSave reports whether a table names a slot of the frame for a value that is
// still only in its register. rustc's table does so from the first instruction of a
// prologue, however late the stores are scheduled.
func (r *row) hasYetToSave(tableRule *rule.Rule, arch *architecture) bool {
	if r.bySP.Kind != rule.RegPlus {
		return false
	}
	isInFrame := func(l rule.Loc) bool { return l.Kind == rule.AtCFA && l.Offset >= -r.bySP.Offset }
	if r.ret.Kind == rule.RegPlus && isInFrame(tableRule.Return) {
		return true
	}
	return slices.ContainsFunc(arch.Preserved, func(reg insn.Reg) bool {
		return r.isOnlyInRegister(reg, arch) && isInFrame(tableRule.Regs[reg])
	})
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
