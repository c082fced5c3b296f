package unwind

import (
	"errors"

	"example.com/unspool/internal/goframe"
	"example.com/unspool/internal/pclntab"
)

// A crossing is a place where the Go runtime changes stacks, which no
// frame.Rule can describe. Zero is none.
type crossing = goframe.Switch

// goTableRule fills r for Go code. See tableMethods.
func goTableRule(s *site, r *rule) (found bool, err error) {
	t, err := pclntab.Of(s.object)
	if t == nil {
		return false, errors.Unwrap(err) // the caller adds the file's name
	}
	r.crossing, found = goframe.Find(&r.Rule, s.object.Main, t, s.addr(), s.exact)
	return found, nil
}

var (
	errDeparted  = errors.New("the thread is in Go's scheduler, and the goroutine that called it has left")
	errUnsettled = errors.New("the Go runtime is changing the registers of the interrupted code")
)

// cross leaves a frame whose rule has a crossing, with all registers at hand.
func (w *walker) cross(r *rule) bool {
	regs := w.regs
	switch r.crossing.Cross(&w.regs, &w.mem) {
	case goframe.Outermost:
		w.stop(Complete, 0, nil)
	case goframe.Stranded:
		w.stop(OtherStack, 0, nil)
	case goframe.Departed:
		w.stop(OtherStack, 0, errDeparted)
	case goframe.Unsettled:
		w.stop(NoRule, w.frame.PC, errUnsettled)
	case goframe.Crossed:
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
