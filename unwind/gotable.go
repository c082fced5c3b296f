package unwind

import (
	"errors"

	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/gorule"
)

// goTableRule fills r for Go code. See tableMethods.
func goTableRule(s *site, r *frameRule) (found bool, err error) {
	t, err := pclntab.Of(s.object)
	if t == nil {
		return false, errors.Unwrap(err) // the caller adds the file's name
	}
	r.stackSwitch, found = gorule.Find(&r.Rule, s.object.Main, t, s.addr(), s.exact)
	return found, nil
}

var (
	errDeparted  = errors.New("the thread is in Go's scheduler, and the goroutine that called it has left")
	errUnsettled = errors.New("the Go runtime is changing the registers of the interrupted code")
)

// cross leaves a frame whose rule has a stack switch, with all registers at hand.
func (w *walker) cross(r *frameRule) bool {
	regs := w.regs
	switch r.stackSwitch.Cross(&w.regs, &w.mem) {
	case gorule.Outermost:
		w.stop(Complete, 0, nil)
	case gorule.Stranded:
		w.stop(OtherStack, 0, nil)
	case gorule.Departed:
		w.stop(OtherStack, 0, errDeparted)
	case gorule.Unsettled:
		w.stop(NoRule, w.frame.PC, errUnsettled)
	case gorule.Crossed:
		if w.apply(r) {
			return true
		}
		if w.end.Reason != NoProgress {
			w.end.Reason = OtherStack
		}
	}
	w.regs = regs // a Cursor stays at this frame
	return false
}
