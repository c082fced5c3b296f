package unwind

import (
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A verdict is what analysis makes of the code at a site.
type verdict uint8

const (
	unsure         verdict = iota // the frame pointer may be tried
	derived                       // the rule is filled
	noFramePointer                // no rule, and following the frame pointer would go wrong
)

// instructionRule fills r.Rule by analysis of code that no table covers.
func instructionRule(s *site, r *frameRule) verdict {
	if s.object == nil {
		// A JIT keeps to conventions of its own, and as a rule a frame pointer.
		if a := s.captured.analyzer(s); a != nil && a.Rule(&r.Rule, s.addr()) {
			return derived
		}
		return unsure
	}
	a, err := codeflow.Of(s.object)
	switch {
	case err != nil || !a.Holds(s.addr()):
		return unsure
	case a.Rule(&r.Rule, s.addr()):
		return derived
	}
	return noFramePointer // had the code made a frame record, there would be a rule
}

// correctRule replaces a table's rule, and its method, if the code shows it to
// be wrong. The code is read only at an interrupted address, or for a rule that
// makes no sense on its face.
func correctRule(s *site, r *frameRule) {
	var start, end uint64
	if r.method == CFI {
		start, end = s.row.FuncStart, s.row.FuncEnd
	}
	if !codeflow.Implausible(s.arch, &r.Rule, !s.exact) && (!s.exact || !doubtsRule(s, r)) {
		return
	}
	if a, err := codeflow.Of(s.object); err == nil && a.Correct(&r.Rule, s.addr(), start, end) {
		r.method = Instructions
	}
}

// doubtsRule takes a quick look at the code of an interrupted address.
func doubtsRule(s *site, r *frameRule) bool {
	f, row := s.object.Main, s.row
	if r.method == CFI {
		// The table of arm64's start-up code leaves out its first instruction, and
		// takes in a stub that leads to main.
		if row.FuncStart == f.Entry {
			return true
		}
		// Some of glibc's assembly has an entry with nothing in it.
		empty := row.Start == row.FuncStart && row.End == row.FuncEnd && r.CFA == rule.Entry(s.arch).CFA
		if empty && s.glance.OpensFrame(s.arch, f.At(row.FuncStart), row.FuncStart) {
			return true
		}
		// Reading the code costs a page fault or a cache miss. x86-64's compilers are
		// exact, and a table that omits epilogues has no row after the prologue's.
		if s.arch == machine.AMD64 && row.End != row.FuncEnd {
			return false
		}
	}
	return s.glance.Contradicts(s.arch, &r.Rule, s.addr(), f.At)
}

// strayRule fills r for an interrupted address in no mapping: after a call
// through a bad pointer the caller is intact.
func strayRule(s *site, r *frameRule) bool {
	r.Rule, r.method = rule.Entry(s.arch), Instructions
	return true
}

// mayBeReturnAddress reports whether s.pc follows a call, or its code cannot be read.
func mayBeReturnAddress(s *site) bool {
	for n := codeflow.MaxCallSize; n > 0; n-- { // fewer, at the very start of the code
		if before := s.code(s.pc-uint64(n), n); before != nil {
			return s.glance.EndsInCall(s.arch, before, s.pc)
		}
	}
	return true
}
