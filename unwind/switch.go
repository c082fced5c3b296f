package unwind

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// A function may call on another stack, as Rust's stacker and the __morestack of
// -fsplit-stack do. It keeps its frame in a register, and its rule says no more
// than that of any function with a frame pointer:
//
//	push %rbp
//	mov  %rsp, %rbp    # CFA = rbp + 16
//	mov  %rsi, %rsp
//	call *%rdi
//
// Its caller's stack may lie below the new one. But a corrupt frame pointer leads
// downwards too, so such a step is taken only where the rule or the code shows a
// switch. The cycleFinder watches every such step.

const (
	// maxSwitchDistance is how many bytes before the PC a switch is looked for. In
	// __morestack it is up to 109.
	maxSwitchDistance = 256
	// minSwitchSize keeps stray bytes of x86-64 code from passing for "pop %rsp".
	minSwitchSize = 2
)

// leftCallersStack reports whether the accepted frame, whose rule is r, may be that
// of a function that has moved to another stack.
func (p *fullPath) leftCallersStack(r *frameRule) bool {
	switch {
	case r.CFA.IsOffsetFrom(p.abi.SP) || r.method == FramePointer || r.method == GoTable:
		return false
	case r.CFA.Kind != rule.RegPlus:
		// The base of a coroutine finds its parent's stack through a saved pointer,
		// and the switch was made elsewhere.
		return r.method == CFI
	}
	switched := false
	// Code that cannot be read shows no switch.
	_ = p.withQuery(p.frame, func(q *ruleQuery) { switched = followsSwitch(q) })
	return switched
}

// followsSwitch reports whether an instruction shortly before q.pc gives SP a value
// from outside the frame. Code cannot be decoded backwards, so each offset is tried.
func followsSwitch(q *ruleQuery) bool {
	isa := insn.Of(q.arch)
	for back := isa.MinSize; back <= maxSwitchDistance; back += isa.MinSize {
		addr := q.pc - uint64(back)
		code := q.code(addr, min(back, maxInstructionSize))
		if code == nil {
			return false
		}
		isa.Skim(&q.effect, code, addr)
		if q.effect.Size >= minSwitchSize && replacesSP(isa, &q.effect) {
			return true
		}
	}
	return false
}

// replacesSP reports whether e loads SP, or sets it from a register other than SP and FP.
func replacesSP(isa *insn.ISA, e *insn.Effect) bool {
	for _, op := range e.Ops() {
		if op.Dst != isa.SP {
			continue
		}
		fromFrame := op.A == isa.SP || op.A == isa.FP
		if op.Kind == insn.Load || !fromFrame {
			return true
		}
	}
	return false
}
