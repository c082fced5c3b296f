package unwind

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A Cursor steps through frames, recovering every register it can.
// It is for one goroutine, and must not be copied; the zero value is ready for Reset.
type Cursor struct {
	// A frame's CFA is known only once the step to its caller has been taken, so the
	// path runs one frame ahead. But a packed rule tells the CFA beforehand. The path
	// then stays at the current frame, which saves copying its registers.
	path        fullPath
	stepsPacked bool    // the path is at the current frame, whose rule is packed
	recorded    []Frame // those that are still to come

	// These describe the current frame.
	frame   Frame
	cfa     uint64
	regsAt  regsPlace
	regs    machine.Regs
	scratch rule.RegSet // those of regs that cannot be relied on

	end End // is zero until Next has returned false
}

// A regsPlace says where the registers of a Cursor's frame are.
type regsPlace uint8

const (
	noRegs regsPlace = iota
	regsInPath
	regsInCursor
)

// Reset places c before the first frame of t. The memory that t refers to must
// not change while c is in use.
func (c *Cursor) Reset(u *Unwinder, t *Thread) {
	t.prefetchStack(0, prefetchBytes)
	c.path.reset(u, t)
	c.recorded = t.Recorded
	switch limit := u.frameLimit(); {
	case len(t.Recorded) > limit:
		c.recorded = t.Recorded[:limit]
		c.path.stop(FrameLimit, 0, nil)
	case !t.hasRegisters():
		c.path.end = t.endWithoutRegisters()
	}
	c.stepsPacked = false
	c.frame = Frame{}
	c.regsAt = noRegs
	c.cfa = 0
	c.end = End{}
}

// Next moves to the next frame outwards, and reports whether there is one.
func (c *Cursor) Next() bool {
	if !c.stepsPacked {
		return c.nextInFull()
	}
	cfa := c.path.acceptPackedCaller(c.cfa)
	if cfa == 0 {
		return c.enterInFull()
	}
	// Copying the frame whole would stall on the narrower stores that have just made it.
	f := &c.path.frame
	c.frame = Frame{PC: f.PC, SP: f.SP, Method: f.Method, Exact: f.Exact}
	c.cfa = cfa
	return true
}

// nextInFull is Next where the path is one frame ahead.
func (c *Cursor) nextInFull() bool {
	if len(c.recorded) > 0 {
		c.frame = c.recorded[0]
		c.recorded = c.recorded[1:]
		return true
	}
	p := &c.path
	if !p.ended() {
		p.acceptFrame()
	}
	cfa := p.packedCFA()
	if cfa == 0 {
		return c.enterInFull()
	}
	c.frame, c.cfa = p.frame, cfa
	c.regsAt = regsInPath
	c.stepsPacked = true
	return true
}

// enterInFull moves to the frame that the path has accepted, unless the stack has
// ended instead, and takes the path on to its caller.
func (c *Cursor) enterInFull() bool {
	p := &c.path
	c.stepsPacked = false
	if p.ended() {
		c.end = p.end
		return false
	}
	c.frame = p.frame
	c.regs, c.scratch = p.regs, p.scratch
	c.regsAt = regsInCursor
	p.stepToCaller()
	c.cfa = p.calleeCFA
	return true
}

// Frame returns the current frame.
func (c *Cursor) Frame() Frame { return c.frame }

// Regs returns the registers as they were in the current frame. Above the first
// frame these are at most the ones that a callee preserves, except after a
// signal. A recorded frame has none: its Regs is the zero value.
func (c *Cursor) Regs() (regs machine.Regs) {
	switch c.regsAt {
	case regsInPath:
		regs = c.path.regs
		c.path.scratch.ForgetIn(&regs)
	case regsInCursor:
		regs = c.regs
		c.scratch.ForgetIn(&regs)
	case noRegs:
	}
	return regs
}

// CFA returns the current frame's canonical frame address, which is the stack
// pointer of its caller at the call, if that is known.
func (c *Cursor) CFA() (uint64, bool) { return c.cfa, c.cfa != 0 }

// End says why the stack ended, once Next has returned false.
func (c *Cursor) End() End { return c.end }
