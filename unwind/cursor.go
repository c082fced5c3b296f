package unwind

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A Cursor steps through frames, recovering every register it can.
// It is for one goroutine, and must not be copied; the zero value is ready for Reset.
type Cursor struct {
	w        walker // one frame ahead
	recorded []Frame
	more     bool // w has a frame to arrive at

	frame Frame
	regs  machine.Regs
	cfa   uint64
	end   End
}

// Reset places c before the first frame of t. The memory that t refers to must
// not change while c is in use.
func (c *Cursor) Reset(u *Unwinder, t *Thread) {
	c.w.reset(u, t)
	c.w.end, c.more = t.hasRegisters()
	c.recorded, c.frame, c.regs, c.cfa, c.end = t.Recorded, Frame{}, machine.Regs{}, 0, End{}
	if limit := u.frameLimit(); len(c.recorded) > limit {
		c.recorded, c.w.end, c.more = c.recorded[:limit], End{Reason: FrameLimit}, false
	}
}

// Next moves to the next frame outwards, and reports whether there is one.
func (c *Cursor) Next() bool {
	w := &c.w
	if len(c.recorded) > 0 {
		c.frame, c.recorded = c.recorded[0], c.recorded[1:]
		return true
	}
	if !c.more || !w.arrive() {
		c.more, c.end = false, w.end
		return false
	}
	c.frame, c.regs = w.frame, w.regs
	rule.DropScratch(&c.regs, w.scratch)
	c.more = w.leave()
	c.cfa = w.cfa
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
