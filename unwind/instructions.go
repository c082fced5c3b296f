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
		if analyzer != nil && (analyzer.Rule(&r.Rule, q.addr()) || framelessRule(q, r)) {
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
	if analyzer.Rule(&r.Rule, q.addr()) || builtinRule(q, r) {
		return ruleDerived
	}
	// Had the code made a frame record, the analysis would have found a rule.
	return noFramePointer
}

// badCallRule fills r for a thread that was interrupted in no mapping. Most likely
// it has called a bad pointer, and things stand as at any function's entry.
func badCallRule(q *ruleQuery, r *frameRule) {
	r.Rule = rule.Entry(q.arch)
	r.method = Instructions
}
