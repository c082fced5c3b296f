package codeflow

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
