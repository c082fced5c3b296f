package unwind

import (
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
)

// A verdict is what analysis makes of the code at an address.
type verdict uint8

const (
	unsure         verdict = iota // there is no rule, and the frame pointer may be tried
	ruleDerived                   // the rule is filled
	noFramePointer                // there is no rule, and the frame pointer would mislead
)

// instructionRule fills r.Rule by analysis of code that no table covers.
func instructionRule(q *ruleQuery, r *frameRule) verdict {
	if q.file == nil {
		analyzer := q.captured.analyzer(q)
		if analyzer != nil && analyzer.Rule(&r.Rule, q.addr()) {
			return ruleDerived
		}
		// A JIT compiler has conventions of its own, which can defeat the analysis,
		// but it usually keeps a frame pointer.
		return unsure
	}
	analyzer, err := codeflow.Of(q.file)
	if err != nil || !analyzer.Holds(q.addr()) {
		return unsure
	}
	if analyzer.Rule(&r.Rule, q.addr()) {
		return ruleDerived
	}
	// Had the code made a frame record, the analysis would have found a rule.
	return noFramePointer
}

// correctRule replaces a table's rule, and its method, if the code shows it to be
// wrong. Analysis is slow and nearly every table is right, so it needs a cause: a
// rule that makes no sense on its face, or a doubt about an interrupted address.
// Tables are written for exceptions, and so are least reliable away from calls.
func correctRule(q *ruleQuery, r *frameRule) {
	inDoubt := codeflow.Implausible(q.arch, &r.Rule, !q.exact) || (q.exact && codeCastsDoubt(q, r))
	if !inDoubt {
		return
	}
	analyzer, err := codeflow.Of(q.file)
	if err != nil {
		return
	}
	var funcStart, funcEnd uint64 // Only CFI gives them.
	if r.method == CFI {
		funcStart, funcEnd = q.row.FuncStart, q.row.FuncEnd
	}
	corrected := analyzer.Correct(&r.Rule, q.addr(), funcStart, funcEnd)
	if corrected {
		r.method = Instructions
	}
}

// codeCastsDoubt reports whether a quick look at the code of an interrupted address
// gives cause to doubt r.
func codeCastsDoubt(q *ruleQuery, r *frameRule) bool {
	elf, row := q.file.Main, q.row
	if r.method == CFI {
		// The table of glibc's _start for arm64 leaves out its first instruction, and
		// takes in a stub that leads to main.
		if row.FuncStart == elf.Entry {
			return true
		}
		// Some of glibc's assembly opens a frame, but has an FDE with nothing in it.
		isOnlyRow := row.Start == row.FuncStart && row.End == row.FuncEnd
		isEmptyFDE := isOnlyRow && r.CFA == rule.Entry(q.arch).CFA
		if isEmptyFDE && q.lookahead.OpensFrame(q.arch, elf.At(row.FuncStart), row.FuncStart) {
			return true
		}
		// Reading the code costs a page fault or a cache miss, so it is spared where
		// it can be. A table that omits epilogues has no row after the prologue's.
		isLastRow := row.End == row.FuncEnd
		if !isLastRow && archOf(q.arch).exactTables {
			return false
		}
	}
	return q.lookahead.Contradicts(q.arch, &r.Rule, q.addr(), elf.At)
}

// badCallRule fills r for a thread that was interrupted in no mapping. Most likely
// it has called a bad pointer, and things stand as at any function's entry.
func badCallRule(q *ruleQuery, r *frameRule) {
	r.Rule = rule.Entry(q.arch)
	r.method = Instructions
}
