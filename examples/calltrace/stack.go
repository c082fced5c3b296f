package main

// This file matches events with the open calls of a thread. That would be a
// plain stack but for longjmp, which leaves calls without any event. The stack
// pointer and the return address of the next event show which were left.

// lookBack bounds the searches that may find nothing, so that each event costs
// a bounded amount however deep the stack is.
const lookBack = 256

// A call is an entry that has not been closed yet.
type call struct {
	*origin
	returnTo uint64
	pc, sp   uint64
	start    uint64 // on the thread's clock
	self     uint64
}

// A stack is the open calls of a thread, outermost first.
type stack []call

// sharesFrame reports whether c and d may be in one machine frame, one inlined
// into the other.
func (c *call) sharesFrame(d *call) bool {
	maybeSameHost := c.host == d.host || c.host == "" || d.host == ""
	return c.returnTo == d.returnTo && maybeSameHost
}

// liveAtEntry returns how many calls are still open when next is entered.
func (s stack) liveAtEntry(next *call) int {
	if next.sp == 0 { // it is on a signal stack, which says nothing of the others
		return len(s)
	}
	n := len(s)
	for n > 0 && s[n-1].overwrittenBy(next) {
		n--
	}
	// One hook cannot be open twice in one frame: this is a second attempt.
	for i := n - 1; i >= max(0, n-lookBack) && s[i].sp == next.sp; i-- {
		if s[i].pc == next.pc {
			return i
		}
	}
	hasOwnFrame := n > 0 && !next.inlined && s[n-1].sp != next.sp
	if hasOwnFrame && next.caller != "" {
		return s[:n].liveWithCaller(next.caller)
	}
	return n
}

// liveWithCaller returns how many calls are still open, given that the machine
// function caller has just made one. A large frame reaches below the small ones that
// longjmp left, so the stack pointer does not show them gone. But if its caller is open
// further out, then everything within that caller is gone.
func (s stack) liveWithCaller(caller string) int {
	for i := len(s) - 1; i >= max(0, len(s)-lookBack); i-- {
		if s[i].host == caller {
			return i + 1
		}
		if s[i].host == "" || s[i].function.stem == caller {
			break // this may be the caller, whose start was inlined and whose rest was not
		}
	}
	return len(s)
}

// overwrittenBy reports whether next's frame takes the place of c's.
func (c *call) overwrittenBy(next *call) bool {
	if c.sp == next.sp {
		return !c.sharesFrame(next)
	}
	// Arguments that are popped late move sp a little within one frame.
	const maxPendingBytes = 128
	bothInlinedInOneFrame := c.inlined && next.inlined && c.sharesFrame(next) && c.pc != next.pc
	poppedLate := bothInlinedInOneFrame && next.sp-c.sp <= maxPendingBytes
	return c.sp < next.sp && !poppedLate
}

// endedBy returns the index of the call that an exit ends. The function must be
// open. If it is open several times, the stack pointer tells which.
func (s stack) endedBy(exit event) int {
	best := len(s) - 1
	for s[best].function.addr != exit.function {
		best--
	}
	// The search goes outwards, and stops once it has reached the exit's frame.
	for i := best - 1; i >= 0 && best-i <= lookBack && s[i+1].sp < exit.sp; i-- {
		if s[i].function.addr == exit.function && s[i].fitsExitBetter(&s[best], exit) {
			best = i
		}
	}
	return best
}

// fitsExitBetter reports whether an exit belongs to c rather than to inner, a later
// call of the same function.
func (c *call) fitsExitBetter(inner *call, exit event) bool {
	if c.sp == 0 {
		return false // it is on a signal stack, where only the order is known
	}
	// A function may pop its frame and then jump to the hook. sp is then its
	// caller's, and the call is the outermost one below that.
	if exit.pc == exit.site {
		return c.sp < exit.sp
	}
	return distance(c.sp, exit.sp) < distance(inner.sp, exit.sp)
}

func distance(a, b uint64) uint64 { return max(a, b) - min(a, b) }
