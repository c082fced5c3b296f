package codeflow

import (
	"cmp"
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// maxShapes is how many shapes are remembered of one frame.
const maxShapes = 6

// A frameShape is a state in which a function makes calls, or indirect jumps.
// These are the states to try for its unreached code: a landing pad is entered in
// that of a call, and a case in that of a switch's jump.
type frameShape struct {
	state
	isSwitch bool // it is the state of indirect jumps, and not of calls
	weight   int  // grows with each instruction that has it, once for each entry in the log of its trial
}

// frameShapes is what is known of one frame as a whole.
type frameShapes struct {
	shapes       []*frameShape // the likeliest first
	variableSize bool          // the stack pointer is unknown at some call, as after alloca
}

// frameKey returns the key of a frame in u.frames. A whole function has one frame,
// even if it has several prologues.
func (u *unit) frameKey(frame frameID) frameID {
	if u.Whole {
		return noFrame
	}
	return frame
}

// shapesOf returns the shapes of a frame, the likeliest first.
func (u *unit) shapesOf(frame frameID) []*frameShape {
	if f := u.frames[u.frameKey(frame)]; f != nil {
		return f.shapes
	}
	return nil
}

// recordShape notes the state after n, if n is a call or an indirect jump. isNew
// says that no earlier trial has done so.
func (u *unit) recordShape(n *node, isNew bool) {
	s := n.out
	_, fixed := s.target(&n.Effect)
	isSwitch := n.Flow == insn.Jump && !fixed
	if n.Flow != insn.Call && !isSwitch {
		return
	}
	if s.outermost || s.impossible() {
		return
	}
	key := u.frameKey(s.frame)
	f := u.frames[key]
	if f == nil {
		f = &frameShapes{}
		u.frames[key] = f
	}
	if !s.sp().known() {
		f.variableSize = true
	}
	shape := f.merge(s, isSwitch)
	if isNew {
		shape.weight++
	}
	slices.SortStableFunc(f.shapes, func(a, b *frameShape) int { return cmp.Compare(b.rank(), a.rank()) })
}

// merge joins s into the shape that it fits, and returns that. If there is none it
// adds one, in place of the least likely if there are too many.
func (f *frameShapes) merge(s *state, isSwitch bool) *frameShape {
	for _, shape := range f.shapes {
		if shape.isSwitch != isSwitch || !shape.fits(s) {
			continue
		}
		joined := shape.state
		joined.join(s)
		if !joined.impossible() {
			shape.state = joined
			return shape
		}
	}
	shape := &frameShape{state: *s, isSwitch: isSwitch}
	f.shapes = append(f.shapes[:min(len(f.shapes), maxShapes-1)], shape)
	return shape
}

// rank puts switches before calls, and the commoner of each first.
func (s *frameShape) rank() int {
	if s.isSwitch {
		return maxUnitSize + s.weight // more than the calls of any real frame weigh
	}
	return s.weight
}

func hasSwitch(shapes []*frameShape) bool { return len(shapes) > 0 && shapes[0].isSwitch }

// shapesNear returns the shapes of the frame that the ith instruction most likely
// belongs to: the nearest before it, unless a function begins in between.
func (u *unit) shapesNear(i int) []*frameShape {
	frame := noFrame
	if !u.Whole {
		before := u.lastFramed.find(u, i-1, -1, func(n *node) bool { return n.frame != noFrame || n.isEntry })
		if before == nil || before.frame == noFrame {
			return nil
		}
		frame = before.frame
	}
	return slices.Clone(u.shapesOf(frame)) // a trial that is kept sorts them again
}

// A search looks for the nearest node of some kind, in one direction. It remembers
// the stretch that it last passed, because an interpreter has thousands of handlers
// in a row that would each pass it again.
type search struct{ from, to int }

// find returns the first node from the ith on, in steps of step, that is wanted.
// Beyond the first few, it skips those that were not wanted when it last came by.
func (s *search) find(u *unit, i, step int, wanted func(*node) bool) *node {
	const near = 64
	start := i
	for i >= 0 && i < len(u.listing) && !wanted(u.listing[i]) {
		u.work.spend(1)
		i += step
		passedBefore := (i-s.from)*step >= 0 && (s.to-i)*step > 0
		if passedBefore && (i-start)*step >= near {
			i = s.to
		}
	}
	s.from, s.to = start, i
	if i < 0 || i >= len(u.listing) {
		return nil
	}
	return u.listing[i]
}

// isAmidSwitch reports whether o has the code of one frame on both sides, and that
// frame has a switch.
func (u *unit) isAmidSwitch(o *orphan) bool {
	if !hasSwitch(o.shapes) {
		return false
	}
	if u.Whole {
		return true
	}
	after := u.nextSettled.find(u, o.index, 1, func(n *node) bool { return n.settled })
	return after != nil && after.frame == o.shapes[0].frame
}

// hasStackArguments reports whether a call in state s is made with more on the
// stack than others from its frame.
func (u *unit) hasStackArguments(s *state) bool {
	return slices.ContainsFunc(u.shapesOf(s.frame), func(other *frameShape) bool {
		return other.frame == s.frame && other.sp().isAbove(s.sp())
	})
}

func (u *unit) hasVariableSize(frame frameID) bool {
	f := u.frames[u.frameKey(frame)]
	return f != nil && f.variableSize
}
