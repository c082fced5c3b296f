package unwind

import "example.com/unspool/internal/unwinding/codeflow"

// correctRule replaces a table's rule, and its method, if the code shows it to be
// wrong. Analysis is slow and nearly every table is right, so it needs a cause: a
// rule that makes no sense on its face, or a doubt about an interrupted address.
// Tables are written for exceptions, and so are least reliable away from calls.
func correctRule(q *ruleQuery, r *frameRule) {
	var coverage codeflow.Coverage // Only CFI tells it.
	if r.method == CFI {
		coverage = codeflow.CoverageOf(q.row)
	}
	inDoubt := codeflow.Implausible(q.arch, &r.Rule, &coverage, !q.exact) || (q.exact && codeCastsDoubt(q, r, &coverage))
	if !inDoubt {
		return
	}
	analyzer, err := codeflow.Of(q.file)
	if err != nil {
		return
	}
	corrected := analyzer.Correct(&r.Rule, &coverage, q.addr())
	if corrected {
		r.method = Instructions
	}
}

// codeCastsDoubt reports whether a quick look at the code of an interrupted address
// gives cause to doubt r.
func codeCastsDoubt(q *ruleQuery, r *frameRule, coverage *codeflow.Coverage) bool {
	elf := q.file.Main
	// The table of glibc's _start for arm64 leaves out its first instruction, and
	// takes in a stub that leads to main.
	if r.method == CFI && coverage.FuncStart == elf.Entry {
		return true
	}
	return q.lookahead.Doubts(q.arch, &r.Rule, coverage, q.addr(), elf.At)
}
