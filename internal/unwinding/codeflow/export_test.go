package codeflow

import "example.com/unspool/machine"

// Evidence says whether the rule for addr, which must have one, can overrule a table.
func (a *Analyzer) Evidence(addr uint64) string {
	if a.rowAt(addr, Bounds{}).weak {
		return "guessed"
	}
	return "proven"
}

// AnalyseWithin analyses the first text as one unit, on a budget of limit instructions.
func (a *Analyzer) AnalyseWithin(limit int) (spent, rows int) {
	text := a.src.Texts[0]
	work := newBudget(limit)
	t := a.analyse(Bounds{Start: text.Addr, End: text.end()}, work, forRules).table()
	return limit - work.left, len(t.rows)
}

// OpensFrame is opensFrame for any architecture.
func (l *Lookahead) OpensFrame(arch machine.Arch, code []byte, start uint64) bool {
	l.arch = architectureOf(arch)
	return l.opensFrame(code, start)
}

// HasIndex reports whether all of the code has been searched for calls and jumps.
func (a *Analyzer) HasIndex() bool { return a.index != nil }
