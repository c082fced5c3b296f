package gorule

import (
	"math/bits"

	"example.com/unspool/internal/unwinding/rule"
)

// compiledRule sets the rule for a frame that the toolchain laid out:
//
//	          x86-64          arm64           riscv64
//	CFA-8     return address
//	CFA-16    rbp
//	          ...             ...             ...
//	SP                        return address  return address
//	SP-8                      x29
//
// At depth 0 there is no frame, and the rule is that of a function's entry.
func (at *funcAddr) compiledRule(r *rule.Rule) {
	*r = rule.Entry(at.arch)
	at.loseCalleeSaved(r)
	if depth, ok := at.depthWithinSplitAdd(); ok {
		r.CFA.Offset = depth
		return
	}
	if at.depth <= 0 {
		return
	}
	r.CFA.Offset += at.depth
	if at.hasLinkRegister {
		r.Return = rule.Loc{Kind: rule.AtCFA, Offset: -at.depth}
	}
	if at.hasFramePointer() && !at.isAboutToSaveFP() {
		r.Regs[at.FP] = at.savedFP
	}
}

// loseCalleeSaved marks as lost the registers that C would preserve for its caller.
// Go's callers save those themselves, so its functions overwrite them freely.
func (at *funcAddr) loseCalleeSaved(r *rule.Rule) {
	for lost := at.CalleeSaved &^ at.goPreserved; lost != 0; lost &= lost - 1 {
		r.Regs[bits.TrailingZeros32(uint32(lost))].Kind = rule.Lost
	}
}
