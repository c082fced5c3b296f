package unwind

import (
	"strings"

	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/unwinding/exitwalk"
	"example.com/unspool/internal/unwinding/rule"
)

// Where the analysis has no rule for code that keeps to no ABI, reading ahead to the
// code's exits may still give one. See package exitwalk.

// builtinRule fills r.Rule for one of the built-in functions that V8 has in its file.
func builtinRule(q *ruleQuery, r *frameRule) bool {
	if !archOf(q.arch).hasExitWalk {
		return false
	}
	table, _ := symtab.Of(q.file) // damage is reported with the names
	if table == nil {
		return false
	}
	symbol, _ := table.Lookup(q.addr())
	return strings.HasPrefix(symbol.Name, "Builtins_") && exitwalk.Rule(&r.Rule, q.file.Main.At, q.pc-q.bias, q.exact, exitwalk.V8)
}

// framelessRule fills r.Rule for generated code that returns without the help of a
// frame pointer, as that of CPython's JIT does. Following one would skip its caller.
func framelessRule(q *ruleQuery, r *frameRule) bool {
	const longestInstruction = 15
	codeAt := func(addr uint64) []byte {
		if addr < q.start || addr >= q.end {
			return nil
		}
		code := q.buffer[:min(longestInstruction, q.end-addr)]
		n, _ := q.memory.ReadMemory(code, addr)
		return code[:min(max(n, 0), len(code))] // The Memory is the user's, and may miscount.
	}
	var found rule.Rule
	if !archOf(q.arch).hasExitWalk || !exitwalk.Rule(&found, codeAt, q.pc, q.exact, exitwalk.Balanced) {
		return false
	}
	sp := rule.ABIOf(q.arch).SP
	isFrameless := found.CFA.Reg == sp && found.CFA.Offset >= wordSize && found.Return == rule.Entry(q.arch).Return
	if isFrameless {
		r.Rule = found
	}
	return isFrameless
}
