package unwind

import "example.com/unspool/machine"

// A Cursor steps through frames, recovering every register it can.
// It is for one goroutine, and must not be copied; the zero value is ready for Reset.
type Cursor struct {
	// The path runs one frame ahead, because a frame's CFA is known only once the
	// step to its caller has been taken.
	path     fullPath
	more     bool    // the path has another frame to offer
	recorded []Frame // those that are still to come

	// These describe the current frame.
	frame Frame
	regs  machine.Regs
	cfa   uint64

	end End // is zero until Next has returned false
}

// Reset places c before the first frame of t. The memory that t refers to must
// not change while c is in use.
func (c *Cursor) Reset(u *Unwinder, t *Thread) {
	c.path.reset(u, t)
	c.recorded = t.Recorded
	switch limit := u.frameLimit(); {
	case len(t.Recorded) > limit:
		c.recorded = t.Recorded[:limit]
		c.path.stop(FrameLimit, 0, nil)
	case !t.hasRegisters():
		c.path.end = t.endWithoutRegisters()
	}
	c.more = !c.path.ended()
	c.frame = Frame{}
	c.regs = machine.Regs{}
	c.cfa = 0
	c.end = End{}
}

// Next moves to the next frame outwards, and reports whether there is one.
func (c *Cursor) Next() bool {
	if len(c.recorded) > 0 {
		c.frame = c.recorded[0]
		c.recorded = c.recorded[1:]
		return true
	}
	p := &c.path
	if c.more {
		p.acceptFrame()
		c.more = !p.ended()
	}
	if !c.more {
		c.end = p.end
		return false
	}
	c.frame = p.frame
	c.regs = p.regs
	p.scratch.ForgetIn(&c.regs)

	p.stepToCaller()
	c.more = !p.ended()
	c.cfa = p.calleeCFA
	return true
}

// Frame returns the current frame.
func (c *Cursor) Frame() Frame { return c.frame }

// Regs returns the registers as they were in the current frame. Above the first
// frame these are at most the ones that a callee preserves, except after a
// signal. A recorded frame has none: its Regs is the zero value.
func (c *Cursor) Regs() machine.Regs { return c.regs }

// CFA returns the current frame's canonical frame address, which is the stack
// pointer of its caller at the call, if that is known.
func (c *Cursor) CFA() (uint64, bool) { return c.cfa, c.cfa != 0 }

// End says why the stack ended, once Next has returned false.
func (c *Cursor) End() End { return c.end }
