package gorule

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// maxCallbacks bounds how deeply calls from C to Go are nested in one thread.
const maxCallbacks = 10000

const noBase machine.Reg = 0xffff

type switchKind uint8

const (
	noWayBack        switchKind = iota + 1 // as in gogo, which has no caller once it has switched
	unsettled                              // the interrupted registers further up are half changed
	byRegister                             // the rule itself reaches the other stack
	parentOrChild                          // just after the system call in clone
	fromSystemstack                        // on the system stack, for a goroutine that waits
	fromMcall                              // likewise, but it may go on elsewhere
	fromMorestack                          // likewise
	fromC                                  // in asmcgocall, on the system stack
	fromCallback                           // in cgocallback, on the goroutine's stack
	fromLastCallback                       // likewise, with no other nested in it
)

// A StackSwitch says how to get back to the stack on which a function was called,
// which no rule can describe. The zero value is for a function that has not left it.
type StackSwitch struct {
	kind switchKind
	// In systemstack, mcall and morestack the stack pointer on the goroutine's
	// stack is base + offset, unless base is noBase. offset is also the place of
	// asmcgocall's g, and the depth of cgocallback.
	base   machine.Reg
	offset int32
}

// Exists reports whether there is a switch to cross.
func (s StackSwitch) Exists() bool { return s.kind != 0 }

// Offsets in the runtime's g and m that have been the same since Go 1.18.
const (
	gStackLo = 0
	gStackHi = 8
	gM       = 48
	gSchedSP = 56
	gSchedPC = 64
	mG0      = 0
)

// A layout holds the offsets that moved when Go 1.25 took a field out of gobuf.
type layout struct{ mGSignal, mCurG, gSchedLR, gSchedBP uint64 }

var layouts = [...]layout{{72, 184, 88, 96}, {80, 192, 96, 104}}

// An Outcome is the result of crossing.
type Outcome uint8

// The outcomes.
const (
	Stranded  Outcome = iota // the way back is gone, or is not in the capture
	Crossed                  // the rule now applies to the registers
	Departed                 // the goroutine that made the call is no longer on this thread
	Unsettled                // a signal handler is changing the registers that lead further
	Outermost                // this is the start of a thread
)

// Cross changes regs to what they were before the function left its stack.
// Unless it has Crossed, they are of no further use.
func (s StackSwitch) Cross(regs *machine.Regs, mem *rule.Memory) Outcome {
	c := crossing{StackSwitch: s, isa: &isas[regs.Arch()], regs: regs, mem: mem}
	ok := false
	switch c.kind {
	case unsettled:
		return Unsettled
	case byRegister:
		ok = true
	case parentOrChild:
		var result uint64
		if result, ok = regs.Get(c.result); ok && result == 0 {
			return Outermost
		}
	case fromSystemstack:
		ok = c.toGoroutine() || c.toAnchor()
	case fromMcall, fromMorestack:
		if ok = c.toGoroutine(); !ok && c.isIdle() {
			return Departed
		}
	case fromC:
		ok = c.toCallerOfC()
	case fromCallback, fromLastCallback:
		ok = c.toC()
	}
	if ok {
		return Crossed
	}
	return Stranded
}

type crossing struct {
	StackSwitch
	*isa
	regs *machine.Regs
	mem  *rule.Memory
}

// read returns a pointer, or 0 if it is not in the capture.
func (c *crossing) read(addr uint64) uint64 {
	v, _ := c.mem.Word(addr)
	return v
}

func (c *crossing) holds(g, sp uint64) bool {
	return c.read(g+gStackLo) <= sp && sp <= c.read(g+gStackHi)
}

// A thread is an m, with the g of its system stack and its current goroutine, if any.
type thread struct {
	g0, current uint64
	layout
}

// thread starts from the g register. Assembly may have put that to other use, so
// the structures must point back at each other.
func (c *crossing) thread() (thread, bool) {
	g, _ := c.regs.Get(c.g)
	if g == 0 {
		return thread{}, false
	}
	m := c.read(g + gM)
	if m == 0 {
		return thread{}, false
	}
	for _, l := range layouts {
		// Every m has a g for signals, and its place tells the layout.
		if gsignal := c.read(m + l.mGSignal); gsignal != 0 && c.read(gsignal+gM) == m {
			current, ok := c.mem.Word(m + l.mCurG)
			t := thread{c.read(m + mG0), current, l}
			return t, ok && (g == t.g0 || g == current) && (current == 0 || c.read(current+gM) == m)
		}
	}
	return thread{}, false
}

// isIdle reports whether the capture shows a thread that has no goroutine.
func (c *crossing) isIdle() bool {
	t, ok := c.thread()
	return ok && t.current == 0
}

// toGoroutine goes from the system stack to where the current goroutine left off.
func (c *crossing) toGoroutine() bool {
	t, ok := c.thread()
	if !ok || t.current == 0 {
		return false
	}
	sp, pc := c.read(t.current+gSchedSP), c.read(t.current+gSchedPC)
	notLeft := c.base == c.SP // then it may as well be the system stack that has overflowed
	if sp == 0 || notLeft && sp != c.regs.SP() {
		return false
	}
	c.regs.Set(c.g, t.current)
	c.regs.SetSP(sp)
	if c.kind == fromSystemstack { // which has its frame there
		return true
	}

	// The others have noted their caller's registers. See resumeRule.
	c.regs.Set(c.result, pc)
	if c.kept.Has(c.FP) {
		c.regs.Set(c.FP, c.read(t.current+t.gSchedBP))
	}
	if link := c.read(t.current + t.gSchedLR); c.hasLink() && link != 0 {
		c.regs.Set(c.Link, link)
	} else {
		c.regs.Forget(c.Link)
	}
	return true
}

// toAnchor serves a capture that has both stacks but not the runtime's structures.
func (c *crossing) toAnchor() bool {
	base, known := c.regs.Get(c.base)
	if !known {
		return false
	}
	c.regs.SetSP(base + uint64(c.offset))
	return true
}

// toCallerOfC goes back through asmcgocall. That notes the goroutine and how far
// below the top of its stack it was, or if it had no need to switch, no goroutine
// and the stack pointer.
func (c *crossing) toCallerOfC() bool {
	gAt := c.regs.SP() + uint64(c.offset)
	placeAt := gAt + 8
	if c.arch == machine.AMD64 {
		placeAt = gAt - 8
	}
	g, haveG := c.mem.Word(gAt)
	sp, havePlace := c.mem.Word(placeAt)
	if !haveG || !havePlace {
		return false
	}
	if g != 0 {
		top, ok := c.mem.Word(g + gStackHi)
		if sp = top - sp; !ok || !c.holds(g, sp) {
			return false
		}
		c.regs.Set(c.g, g)
	}
	c.regs.SetSP(sp)
	c.regs.Forget(c.FP) // it points into the stack as it was
	return true
}

// toC goes from cgocallback's frame on the goroutine's stack to its twin on the
// system stack. g0 points to the innermost of those, and each to the one before.
// The twin is the one that was given the arguments which this frame passes on.
func (c *crossing) toC() bool {
	t, ok := c.thread()
	if !ok || t.current == 0 {
		return false
	}
	// The arguments start the frame, above any saved link register. The chain has
	// the place of the first of them, or on arm64 of the second.
	arguments := uint64(8 - c.pushed)
	chain := arguments
	if c.arch == machine.ARM64 {
		chain += 8
	}
	passed := c.regs.SP() + arguments
	fn, block := c.read(passed), c.read(passed+8)
	sp := c.read(t.g0 + gSchedSP)
	for range maxCallbacks {
		given := sp + uint64(c.offset) + 8
		if sp != 0 && c.kind == fromLastCallback || fn != 0 && c.read(given) == fn && c.read(given+8) == block {
			c.regs.SetSP(sp)
			c.regs.Set(c.g, t.g0)
			return true
		}
		outer := c.read(sp + chain)
		if outer <= sp {
			break
		}
		sp = outer
	}
	return false
}
