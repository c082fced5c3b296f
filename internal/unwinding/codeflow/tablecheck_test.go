package codeflow_test

import (
	"fmt"
	"testing"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
)

// checkTable returns the verdict on a table that has a rule for addr, and that tells
// nothing of its rows.
func (l *listing) checkTable(a *codeflow.Analyzer, tableRule rule.Rule, addr uint64) string {
	function := l.boundsAt(addr)
	coverage := codeflow.Coverage{FuncStart: function.Start, FuncEnd: function.End}
	verdict := l.quickVerdict(&tableRule, &coverage, addr, false)
	if a.Correct(&tableRule, &coverage, addr) {
		return verdict + " corrected"
	}
	return verdict + " kept"
}

// checkCFI returns the verdict on the listing's own table at addr, and the CFA that
// an unwinder would then use. calling says that addr is a call that has not returned.
func (l *listing) checkCFI(t *testing.T, a *codeflow.Analyzer, addr uint64, calling bool) string {
	store := objfile.NewStore([]string{}, -1)
	defer store.Close()
	var tableRule rule.Rule
	var coverage codeflow.Coverage
	err := store.Handle(objfile.Ref{Path: l.program}).Use(func(o *objfile.OpenModule) error {
		table, err := elfcfi.EHFrame(o)
		if err != nil {
			return err
		}
		var row dwarfcfi.Row
		if err := table.Row(&row, addr); err != nil {
			return err
		}
		row.Compile(&tableRule, l.arch)
		coverage = codeflow.CoverageOf(&row)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	verdict := l.quickVerdict(&tableRule, &coverage, addr, calling)
	switch {
	case verdict == "believed":
		return verdict
	case !a.Correct(&tableRule, &coverage, addr):
		return verdict + " kept"
	}
	return fmt.Sprintf("%s corrected %s%+d", verdict, l.arch.RegName(tableRule.CFA.Reg), tableRule.CFA.Offset)
}

func (l *listing) quickVerdict(tableRule *rule.Rule, c *codeflow.Coverage, addr uint64, calling bool) string {
	var lookahead codeflow.Lookahead
	switch {
	case codeflow.Implausible(rule.ABIOf(l.arch), tableRule, calling):
		return "implausible"
	case calling && lookahead.DoubtsCall(l.arch, tableRule, c, addr, l.codeAt),
		!calling && lookahead.Doubts(l.arch, tableRule, c, addr, l.codeAt):
		return "contradicted"
	}
	return "believed"
}
