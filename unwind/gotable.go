package unwind

import (
	"errors"

	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/gorule"
)

// goTableRule fills r from a Go program's pclntab. See tableMethods.
func goTableRule(q *ruleQuery, r *frameRule) (found bool, err error) {
	table, err := pclntab.Of(q.file)
	if table == nil {
		return false, errors.Unwrap(err) // The caller adds the file's name.
	}
	r.stackSwitch, found = gorule.Find(&r.Rule, q.file.Main, table, q.addr(), q.exact)
	if !found {
		*r = frameRule{} // Find may have filled a part of it.
	}
	return found, nil
}

var (
	errDeparted  = errors.New("the thread is in Go's scheduler, and the goroutine that called it has left")
	errUnsettled = errors.New("the Go runtime is changing the registers of the interrupted code")
)

// stepAcrossStackSwitch steps from a function of Go's runtime that has left the
// stack on which it was called. r applies only once the registers are back there.
func (p *fullPath) stepAcrossStackSwitch(r *frameRule) {
	before := p.regs
	switch r.stackSwitch.Cross(&p.regs, &p.mem, p.callee.Exact) {
	case gorule.Outermost:
		p.stop(Complete, 0, nil)
	case gorule.Stranded:
		p.stop(OtherStack, 0, nil)
	case gorule.Departed:
		p.stop(OtherStack, 0, errDeparted)
	case gorule.Unsettled:
		p.stop(NoRule, p.frame.PC, errUnsettled)
	case gorule.Crossed:
		p.stepByRule(r)
		// Whatever the rule could not find, it lies on the other stack.
		if p.ended() && p.end.Reason != NoProgress {
			p.end.Reason = OtherStack
		}
	}
	// The path stays at this frame, so it gets back the registers that Cross changed.
	if p.ended() {
		p.regs = before
	}
}
