package codeflow

import (
	"unsafe"

	"example.com/unspool/internal/unwinding/insn"
)

// Compilers move a function's unlikely blocks far away, into a cold part. That
// runs in the function's frame and shows nothing of it:
//
//	f:  sub $72, %rsp        f.cold: call abort
//	    jz  f.cold
//
// This file takes the state of such code from the unit that jumps to it.

// maxExternalJumps is how many of the jumps to an address are asked for their state.
const maxExternalJumps = 4

// markExternalJumpTargets builds the index if need be, and marks the nodes that
// other units jump to.
func (u *unit) markExternalJumpTargets() {
	u.hasJumpIndex = true
	u.index = u.indexFor(u.Bounds)
	for _, j := range u.index.jumpsInto(u.Start, u.End) {
		if !u.holds(j.from) {
			u.nodeAt(j.to).externalJumpTarget = true
		}
	}
}

// stateFromExternalJump tries the states in which other units jump to n, and
// reports whether one stood.
func (u *unit) stateFromExternalJump(n *node) bool {
	if u.purpose == forExits {
		return false
	}
	tried := 0
	for _, j := range u.index.jumpsInto(n.pc, n.pc+1) {
		if u.holds(j.from) {
			continue
		}
		s := u.stateOfJump(j.from)
		if s != nil && u.tryState(n, s) {
			n.isEntry = s.frameless() // the jump was a tail call
			return true
		}
		tried++
		if tried == maxExternalJumps {
			break
		}
	}
	return false
}

// onlyColdPartsJumpTo reports whether no other unit can tell by itself the state
// in which it jumps to n.
func (u *unit) onlyColdPartsJumpTo(n *node) bool {
	jumps := u.index.jumpsInto(n.pc, n.pc+1)
	for _, j := range jumps[:min(len(jumps), maxExternalJumps)] {
		if u.holds(j.from) {
			continue
		}
		if u.stateOfJump(j.from) != nil {
			return false
		}
	}
	return true
}

// stateOfJump returns the state in which the jump at pc leaves another unit, or nil.
func (u *unit) stateOfJump(pc uint64) *state {
	b, ok := u.unitBounds(pc, Bounds{})
	if !ok {
		return nil
	}
	if !u.consulted[b] {
		// Half of the budget is kept for the unit's own code.
		if u.work.left < maxWork/2 {
			return nil
		}
		// The cost counts even if an earlier question paid it, so that answers do not
		// depend on their order.
		u.consulted[b] = true
		u.work.spend(u.exitsOf(b).cost)
	}
	return u.exitsOf(b).states[pc]
}

// exits holds the states in which a unit jumps out.
type exits struct {
	states map[uint64]*state // by the address of the jump
	cost   int               // the work that finding them took
}

// exitsOf returns the exits of a unit, which it analyses the first time.
func (a *Analyzer) exitsOf(b Bounds) *exits {
	const allowance = maxWork / 4
	if x := a.exits[b]; x != nil {
		return x
	}
	work := newBudget(allowance)
	u := a.analyse(b, work, forExits)
	x := &exits{states: map[uint64]*state{}, cost: allowance - work.left}
	size := int64(unsafe.Sizeof(*x)) + x.collect(u)
	a.exits[b] = x
	a.src.Charge(size)
	return x
}

// collect adds the jumps of u, and returns the bytes that they take.
func (x *exits) collect(u *unit) (size int64) {
	const bytesPerEntry = 32
	var last *state // most jumps have the state of the one before, and share it
	for _, n := range u.listing {
		if n.out == nil || n.Flow == insn.Call {
			continue
		}
		if s := n.out.frameOnly(); last == nil || *last != *s {
			last = s
			size += int64(unsafe.Sizeof(*s))
		}
		x.states[n.pc] = last
		size += bytesPerEntry
	}
	return size
}
