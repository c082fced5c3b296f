package codeflow

import (
	"unsafe"

	"example.com/unspool/internal/unwinding/insn"
)

// maxSources is how many of the jumps to an address are asked for its state.
const maxSources = 4

// fromAfar settles n with the state of a jump to it from another unit, as a cold
// part gets its function's.
func (u *unit) fromAfar(n *node) bool {
	if u.shallow {
		return false
	}
	tries := maxSources
	for _, j := range u.index.jumpsInto(n.pc, n.pc+1) {
		if u.holds(j.from) {
			continue
		}
		if s := u.stateOfJump(j.from); s != nil && u.try(n, s, false) {
			n.entry = s.frameless()
			return true
		}
		if tries--; tries == 0 {
			break
		}
	}
	return false
}

// onlyGuessesJumpTo reports whether the jumps to n from other units are in states
// that were guessed.
func (u *unit) onlyGuessesJumpTo(n *node) bool {
	jumps := u.index.jumpsInto(n.pc, n.pc+1)
	for _, j := range jumps[:min(len(jumps), maxSources)] {
		if u.holds(j.from) {
			continue
		}
		if s := u.stateOfJump(j.from); s != nil && !s.guessed {
			return false
		}
	}
	return true
}

// exits holds the states in which a unit jumps out, by the address of the jump.
type exits struct {
	states map[uint64]*state
	work   int // that finding them took
}

func (u *unit) stateOfJump(pc uint64) *state {
	b, ok := u.unitBounds(pc, Bounds{})
	// Half of the work is kept for the unit's own code.
	if !ok || *u.work < maxWork/2 && !u.asked[b] {
		return nil
	}
	x := u.exitsOf(b)
	if !u.asked[b] { // the cost counts even if it was paid before, so that answers never vary
		u.asked[b] = true
		*u.work -= x.work
	}
	return x.states[pc]
}

func (a *Analyzer) exitsOf(b Bounds) *exits {
	if x := a.exits[b]; x != nil {
		return x
	}
	work := maxWork / 4
	source := a.analyse(b, &work, true)
	x := &exits{states: map[uint64]*state{}, work: maxWork/4 - work}
	var last *state
	size := int64(unsafe.Sizeof(*x))
	for _, n := range source.swept {
		if n.out == nil || n.Flow == insn.Call || source.exhausted() {
			continue
		}
		if s := n.out.general(); last == nil || *last != *s {
			last, size = s, size+int64(unsafe.Sizeof(*s))
		}
		x.states[n.pc], size = last, size+32
	}
	a.exits[b] = x
	a.src.Charge(size)
	return x
}
