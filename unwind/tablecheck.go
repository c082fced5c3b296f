package unwind

import (
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
)

// correctRule replaces a table's rule, and its method, if the code shows it to be
// wrong. Analysis is slow and nearly every table is right, so it needs a cause: a
// rule that makes no sense on its face, or a doubt about an interrupted address.
// Tables are written for exceptions, and so are least reliable away from calls.
func (p *fullPath) correctRule(q *ruleQuery, r *frameRule) {
	implausible := codeflow.Implausible(p.abi, &r.Rule, !q.exact)
	// Most rules are for a call, in a function whose table has more to say.
	isOrdinaryCall := !q.exact && (r.method != CFI || q.row.Start != q.row.FuncStart)
	if isOrdinaryCall && !implausible && !p.callsFramelessLeaf(q) {
		return
	}
	var coverage codeflow.Coverage // Only CFI tells it.
	if r.method == CFI {
		coverage = codeflow.CoverageOf(q.row)
	}
	if !implausible && !p.hasDoubt(q, r, &coverage) {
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

// hasDoubt reports whether a quick look at the stack and the code gives cause to doubt r.
func (p *fullPath) hasDoubt(q *ruleQuery, r *frameRule, coverage *codeflow.Coverage) bool {
	elf := q.file.Main
	if !q.exact {
		returnAddress := q.pc - q.bias
		if p.callsFramelessLeaf(q) && q.lookahead.RestoresLink(q.arch, elf.At(returnAddress), returnAddress) {
			return true
		}
		return q.lookahead.DoubtsCall(q.arch, &r.Rule, coverage, q.addr(), elf.At)
	}
	// The table of glibc's _start for arm64 leaves out its first instruction, and
	// takes in a stub that leads to main.
	if r.method == CFI && coverage.FuncStart == elf.Entry {
		return true
	}
	switch p.tryOnStack(&r.Rule, q.sp) {
	case findsNoCode:
		return true
	case findsCaller:
		// Reading the code costs a page fault or a cache miss, so it is spared where it
		// can be. All that such a table leaves out is a push, which would have put the
		// CFA out of alignment and the return address in another slot.
		if coverage.IsExact(q.arch) {
			return false
		}
	}
	return q.lookahead.Doubts(q.arch, &r.Rule, coverage, q.addr(), elf.At)
}

// callsFramelessLeaf reports whether the frame of q has called the code that was
// interrupted, and that has nothing on the stack. Only such a callee can be one that
// a compiler has outlined, whose call need not keep to the ABI.
func (p *fullPath) callsFramelessLeaf(q *ruleQuery) bool {
	return q.sp == p.firstSP && p.abi.HasLinkRegister()
}

// A stackEvidence is what a rule finds on the stack for which it is first asked. It
// decides only how closely the code is read. The code alone can overrule a table, so
// a damaged stack does not change the rule that is cached for others.
type stackEvidence uint8

const (
	inconclusive stackEvidence = iota
	findsCaller                // an aligned CFA, and a return address in mapped code
	findsNoCode                // a return address that is in no mapping
)

// tryOnStack applies a rule that needs no register but the stack pointer, which is 0
// if unknown. It reads only the copy of the stack, as other memory may be slow.
func (p *fullPath) tryOnStack(r *rule.Rule, sp uint64) stackEvidence {
	if sp == 0 || !r.CFA.IsOffsetFrom(p.abi.SP) || r.Return.Kind != rule.AtCFA {
		return inconclusive
	}
	cfa := sp + uint64(r.CFA.Offset)
	return p.evidenceAt(cfa, cfa+uint64(r.Return.Offset))
}

// evidenceAt is tryOnStack for a rule that has given these two addresses.
func (p *fullPath) evidenceAt(cfa, returnSlot uint64) stackEvidence {
	const stackAlignment = 16
	returnAddress, ok := p.mem.StackWord(returnSlot)
	returnAddress &= p.addressMask
	switch {
	case !ok:
		return inconclusive
	case !p.region.holds(returnAddress) && p.space.Find(returnAddress) == nil:
		return findsNoCode
	case cfa%stackAlignment != 0:
		return inconclusive
	}
	return findsCaller
}
