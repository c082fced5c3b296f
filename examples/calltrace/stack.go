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
	return c.returnTo == d.returnTo && (c.host == d.host || c.host == "" || d.host == "")
}

// liveAtEntry returns how many calls are still open when next is entered.
func (s stack) liveAtEntry(next *call) int {
	if next.sp == 0 {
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
	// A large frame reaches below the small ones that were left. If its caller is
	// open further down, then everything above the caller is gone.
	if n == 0 || next.caller == "" || next.inlined || s[n-1].sp == next.sp {
		return n
	}
	for i := n - 1; i >= max(0, n-lookBack); i-- {
		if s[i].host == next.caller {
			return i + 1
		}
		if s[i].host == "" || s[i].function.stem == next.caller {
			break // this may be the caller, whose start was inlined and whose rest was not
		}
	}
	return n
}

// overwrittenBy reports whether next's frame takes the place of c's.
func (c *call) overwrittenBy(next *call) bool {
	if c.sp == next.sp {
		return !c.sharesFrame(next)
	}
	// Arguments that are popped late move sp a little within one frame.
	const maxPendingBytes = 128
	pending := c.inlined && next.inlined && c.sharesFrame(next) && c.pc != next.pc && next.sp-c.sp <= maxPendingBytes
	return c.sp < next.sp && !pending
}

// exiting returns the call that e ends. The function must be open. If it is
// open several times, the stack pointer tells which.
func (s stack) exiting(e event) int {
	// A function may pop its frame and then jump to the hook. sp is then its
	// caller's, and the call is the outermost one below that.
	popped := e.pc == e.site
	best := -1
	for i := len(s) - 1; i >= 0 && (best < 0 || best-i <= lookBack); i-- {
		c := &s[i]
		if c.function.addr == e.function {
			switch {
			case best < 0:
				best = i
			case c.sp == 0: // on a signal stack, where only the order is known
			case popped && c.sp < e.sp, !popped && distance(c.sp, e.sp) < distance(s[best].sp, e.sp):
				best = i
			}
		}
		if best >= 0 && c.sp >= e.sp {
			break
		}
	}
	return best
}

func distance(a, b uint64) uint64 { return max(a, b) - min(a, b) }
