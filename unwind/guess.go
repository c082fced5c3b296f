package unwind

import (
	"errors"

	"example.com/unspool/internal/unwinding/codeflow"
)

// Analysis of the instructions and the frame pointer only guess where the return
// address is. What they find may be data, or a pointer to a function, and taking
// that for a caller would invent a frame. So a guessed PC is accepted only if it
// lies in a mapping and follows a call. Otherwise the stack ends at the callee.

var errBadGuess = errors.New("what would be its return address is not one")

// guessIsPlausible reports whether the guessed PC of p.frame can be a return
// address. entry is its place in the cache, which keeps the answer, or nil.
func (p *fullPath) guessIsPlausible(entry *cacheEntry) bool {
	m := p.region.mapping
	switch {
	case p.rule.trampoline:
		return true // The kernel makes a handler return here, with no call.
	case p.rule.uncalled:
		return true
	case m == nil:
		return false
	case p.short.has(notAfterCall):
		return false
	case !p.short.has(callUnchecked):
		return true
	}

	// An interpreter that a JIT compiler generates makes up its return addresses,
	// so any address passes in code that is known to be a JIT's.
	isJIT := m.Module == nil && (m.Resolver != nil || m.Stepper != nil)
	plausible := isJIT
	if !isJIT {
		err := p.withQuery(p.frame, func(q *ruleQuery) { plausible = mayFollowCall(q) })
		if err != nil {
			return true // The code cannot be read now, so there is no answer to keep.
		}
	}
	if entry != nil {
		entry.recordCallCheck(plausible)
	}
	return plausible
}

// mayFollowCall reports whether q.pc follows a call, or its code cannot be read.
func mayFollowCall(q *ruleQuery) bool {
	// At the very start of the code there are fewer bytes than the longest call has.
	for n := codeflow.MaxCallSize; n > 0; n-- {
		if before := q.code(q.pc-uint64(n), n); before != nil {
			return q.lookahead.EndsInCall(q.arch, before, q.pc)
		}
	}
	return true
}

// stopAtZeroReturnAddress ends the stack at a return address of zero. By convention
// that marks the outermost frame, but a poor guess finds zeros too.
func (p *fullPath) stopAtZeroReturnAddress() {
	if p.guessed && !p.trustsGuess(p.callee, p.frame.Method) {
		p.stopAtBadGuess()
		return
	}
	p.stop(ZeroLink, 0, nil)
}

// trustsGuess reports whether the guess that method makes about the caller of f is
// taken at its word when it leads nowhere. Then what it found, such as a zero,
// says why the stack ended. Otherwise the guess is taken to have been wrong.
func (p *fullPath) trustsGuess(f Frame, method Method) bool {
	mapped := p.space.Find(f.Addr())
	if mapped == nil {
		return false
	}
	if method != FramePointer {
		return true
	}
	// As the last resort in a file, the frame pointer may hold anything. It has more
	// to show for itself if it has already led to f, or if the code is generated.
	hasFile := mapped.Value.Value.Module != nil
	isLastResort := hasFile && f.Method != FramePointer && p.u.readsFiles()
	return !isLastResort
}

// stopAtBadGuess ends the stack at the callee, whose rule was a guess that failed.
// If there is a reason why the callee had no better rule, that is the one given.
func (p *fullPath) stopAtBadGuess() {
	var r region
	mapped := r.find(p.space, p.callee.Addr())
	switch {
	case !mapped:
		p.stop(Unmapped, p.callee.PC, nil)
	case r.err != nil && p.u.readsFiles():
		p.stop(NoModule, p.callee.PC, r.err)
	default:
		p.stop(NoRule, p.callee.PC, errBadGuess)
	}
}
