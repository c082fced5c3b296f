package machine

// An Outcome is the result of stepping from a frame to its caller.
type Outcome uint8

// The outcomes of a step.
const (
	Declined    Outcome = iota // no answer; the registers are unchanged
	Called                     // PC is now a return address
	Interrupted                // PC is now the instruction that a signal stopped
	Outermost                  // there is no caller
)
