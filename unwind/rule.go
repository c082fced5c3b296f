package unwind

import (
	"example.com/unspool/internal/unwinding/gorule"
	"example.com/unspool/internal/unwinding/rule"
)

// A frameRule is the answer for one address: a rule.Rule, the method that gave it,
// and whatever a step must do besides applying it. It is comparable, and does not
// change once it is cached.
type frameRule struct {
	// packed comes first, so that a Cursor reads only the start of a rule. It is set
	// only if the whole rule is cached.
	packed packedRule

	rule.Rule
	method Method // 0 if no method has an answer

	trampoline        bool               // the code is a signal trampoline; see signal.go
	uncalled          bool               // the code is the root of a fiber, and no call comes before it; see fiber.go
	checkAgainstStack bool               // the code is generated, and the rule in doubt; see generated.go
	afterClone        bool               // the thread may be one that has not run yet; see newthread.go
	stackSwitch       gorule.StackSwitch // Go's runtime has changed stacks; see gotable.go

	// If no method has an answer, these say how a stack that gets here ends.
	reason Reason
	err    error
}

// exists reports whether any method had an answer.
func (r *frameRule) exists() bool { return r.method != 0 }

// isGuess reports whether the return address that r finds must be checked before
// it is believed. See guess.go.
func (r *frameRule) isGuess() bool { return r.method == Instructions || r.method == FramePointer }

// mayChangeStacks reports whether the caller that r finds may be on another stack.
// A signal handler can have a stack of its own, and a rule that says where SP is
// saved may be that of longjmp or of a coroutine.
func (r *frameRule) mayChangeStacks(abi *rule.ABI) bool {
	return r.Interrupted || r.stackSwitch.Exists() || r.Regs[abi.SP].IsRestored()
}
