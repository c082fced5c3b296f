package gorule

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// maxCallbacks bounds how deeply calls from C to Go are nested in one thread.
const maxCallbacks = 10000

// A StackSwitch says how to get back to the stack on which a function was called,
// which no rule can describe. The zero value is for a function that has not left it.
type StackSwitch struct {
	kind switchKind
	// anchor is a register that points into the goroutine's stack, or noAnchor. It is
	// set in systemstack, mcall and morestack.
	anchor machine.Reg
	// offset is explained with the kinds that have one.
	offset int32
}

const noAnchor machine.Reg = 0xffff

type switchKind uint8

const (
	noSwitch switchKind = iota
	// The caller cannot be found, as in gogo, which has none once it has switched.
	noWayBack
	// A signal handler is changing the saved registers that lead further up.
	contextHalfEdited
	// The rule reaches the other stack by itself, through a register that points there.
	throughAnchor
	// The thread has just come out of clone's system call, and may be the new one.
	parentOrChild
	// systemstack is on the system stack, and its goroutine waits. The stack pointer
	// on the goroutine's stack is anchor + offset.
	fromSystemstack
	// mcall is on the system stack, and its goroutine may have left the thread.
	fromMcall
	// morestack is on the system stack, and its goroutine may have left the thread.
	fromMorestack
	// asmcgocall is on the system stack, and has saved the goroutine at SP + offset.
	fromC
	// cgocallback is on the goroutine's stack, with a frame of offset bytes.
	fromCallback
	// cgocallback or its callee was interrupted on the goroutine's stack, so no callback is nested in it.
	fromInnermostCallback
)

// Exists reports whether there is a switch to cross.
func (s StackSwitch) Exists() bool { return s.kind != noSwitch }

// An Outcome is the result of [StackSwitch.Cross].
type Outcome uint8

// The outcomes.
const (
	Stranded  Outcome = iota // the way back is gone, or is not in the capture
	Crossed                  // the rule now applies to the registers
	Departed                 // the goroutine that made the call is no longer on this thread
	Unsettled                // a signal handler is changing the registers that lead further
	Outermost                // this is the start of a thread
)

func crossedIf(ok bool) Outcome {
	if ok {
		return Crossed
	}
	return Stranded
}

// Cross changes regs to what they were before the function left its stack.
// After any outcome but Crossed, they are of no further use. calleeExact says that
// the function's callee was interrupted, and so has no callee of its own.
func (s StackSwitch) Cross(regs *machine.Regs, mem *rule.Memory, calleeExact bool) Outcome {
	// From Go 1.27 cgocallback passes its arguments in registers, and they are in
	// its frame only once cgocallbackg has spilled them, before its first call.
	if s.kind == fromCallback && calleeExact {
		s.kind = fromInnermostCallback
	}
	c := crosser{
		StackSwitch: s,
		conventions: &conventionsOf[regs.Arch()],
		regs:        regs,
		mem:         runtimeMemory{mem},
	}
	switch s.kind {
	case contextHalfEdited:
		return Unsettled
	case throughAnchor:
		return Crossed
	case parentOrChild:
		result, known := regs.Get(c.result)
		if known && result == 0 { // clone returns 0 to the child
			return Outermost
		}
		return crossedIf(known)
	case fromSystemstack:
		return crossedIf(c.toGoroutine() || c.toAnchor())
	case fromMcall, fromMorestack:
		if c.toGoroutine() {
			return Crossed
		}
		if c.threadIsIdle() {
			return Departed
		}
	case fromC:
		return crossedIf(c.toCallerOfC())
	case fromCallback, fromInnermostCallback:
		return crossedIf(c.toCallerOfCallback())
	}
	return Stranded
}

// A crosser takes one thread's registers across a switch. Each of its methods
// named to... reports whether it could.
type crosser struct {
	StackSwitch
	*conventions
	regs *machine.Regs
	mem  runtimeMemory
}

func (c *crosser) thread() (thread, bool) {
	g, _ := c.regs.Get(c.g) // threadOf checks whether the value is a g
	return c.mem.threadOf(g)
}

// threadIsIdle reports whether the capture shows a thread that has no goroutine.
func (c *crosser) threadIsIdle() bool {
	t, ok := c.thread()
	return ok && t.goroutine == 0
}

// toGoroutine goes from the system stack to where the current goroutine left off.
func (c *crosser) toGoroutine() bool {
	t, ok := c.thread()
	if !ok || t.goroutine == 0 {
		return false
	}
	sp := c.mem.pointer(t.goroutine + gSchedSP)
	if sp == 0 {
		return false
	}
	// If the function has not yet left its stack, g.sched must agree with it.
	// Otherwise it may be the system stack that has overflowed.
	if c.anchor == c.SP && sp != c.regs.SP() {
		return false
	}
	c.regs.Set(c.g, t.goroutine)
	c.regs.SetSP(sp)
	if c.kind != fromSystemstack { // systemstack has a frame there, which leads on
		c.loadCallerFromGoroutine(t)
	}
	return true
}

// loadCallerFromGoroutine loads the registers that mcall or morestack stored in
// g.sched, in the form that ruleFromGoroutine expects.
func (c *crosser) loadCallerFromGoroutine(t thread) {
	c.regs.Set(c.result, c.mem.pointer(t.goroutine+gSchedPC))
	if c.hasFramePointer() {
		c.regs.Set(c.FP, c.mem.pointer(t.goroutine+t.gSchedBP))
	}
	link := c.mem.pointer(t.goroutine + t.gSchedLR)
	if c.hasLinkRegister && link != 0 {
		c.regs.Set(c.Link, link)
	} else {
		c.regs.Forget(c.Link)
	}
}

// toAnchor serves a capture that has both stacks but not the runtime's structures.
func (c *crosser) toAnchor() bool {
	anchor, known := c.regs.Get(c.anchor)
	if !known {
		return false
	}
	c.regs.SetSP(anchor + uint64(c.offset))
	return true
}

// toCallerOfC goes back through asmcgocall, by the two words that it saved. They are
// the goroutine and the depth below the top of its stack, which stays true if a
// callback moves that stack. If asmcgocall was on the system stack already, they are
// 0 and the stack pointer.
func (c *crosser) toCallerOfC() bool {
	gSlot := c.regs.SP() + uint64(c.offset)
	g, haveG := c.mem.Word(gSlot)
	depthOrSP, haveDepth := c.mem.Word(gSlot + uint64(c.cgoDepthFromG))
	if !haveG || !haveDepth {
		return false
	}
	sp := depthOrSP
	if g != 0 {
		top, ok := c.mem.Word(g + gStackHi)
		sp = top - depthOrSP
		if !ok || !c.mem.stackHolds(g, sp) {
			return false
		}
		c.regs.Set(c.g, g)
	}
	c.regs.SetSP(sp)
	c.regs.Forget(c.FP) // it points to where the stack was, before any move
	return true
}

// toCallerOfCallback goes from cgocallback's frame on the goroutine's stack to its
// twin on the system stack, where C called it.
func (c *crosser) toCallerOfCallback() bool {
	t, ok := c.thread()
	if !ok {
		g, _ := c.regs.Get(c.g)
		t, ok = c.mem.lockedThreadOf(g)
	}
	if !ok || t.goroutine == 0 {
		return false
	}
	sp, ok := c.findTwinFrame(t)
	if !ok {
		return false
	}
	c.regs.SetSP(sp)
	c.regs.Set(c.g, t.g0)
	return true
}

// findTwinFrame searches cgocallback's frames on the system stack. g0.sched.sp points
// to the innermost of those, and each to the one before it. The twin is the one that
// was given the arguments which the current frame passes on.
func (c *crosser) findTwinFrame(t thread) (sp uint64, ok bool) {
	passed := c.regs.SP() + c.callbackArguments
	function := c.mem.pointer(passed)
	argumentBlock := c.mem.pointer(passed + 8)

	sp = c.mem.pointer(t.g0 + gSchedSP)
	if c.kind == fromInnermostCallback && sp != 0 {
		return sp, true
	}
	for range maxCallbacks {
		// A function's own arguments lie above its frame and one return address.
		given := sp + uint64(c.offset) + 8
		if function != 0 && c.mem.pointer(given) == function && c.mem.pointer(given+8) == argumentBlock {
			return sp, true
		}
		outer := c.mem.pointer(sp + c.callbackChain)
		if outer <= sp {
			break
		}
		sp = outer
	}
	return 0, false
}
