package unwind

import "example.com/unspool/internal/frame"

// A verdict is what analysis makes of the code at a site.
type verdict uint8

const (
	unsure         verdict = iota // the frame pointer may be tried
	derived                       // the rule is filled
	noFramePointer                // no rule, and following the frame pointer would go wrong
)

// instructionRule fills r.Rule by analysis of code that no table covers.
func instructionRule(*site, *rule) verdict { return unsure }

// correctRule replaces a table's rule at an interrupted address, and its method,
// if the code shows it to be wrong.
func correctRule(*site, *rule) {}

// strayRule fills r for an interrupted address in no mapping: after a call
// through a bad pointer the caller is intact.
func strayRule(s *site, r *rule) bool {
	r.Rule, r.method = frame.Entry(s.arch), Instructions
	return true
}

// mayBeReturnAddress reports whether s.pc follows a call, or its code cannot be read.
func mayBeReturnAddress(*site) bool { return true }
