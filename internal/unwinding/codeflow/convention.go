package codeflow

import "example.com/unspool/internal/unwinding/insn"

// Some functions overwrite the registers that the ABI preserves: the subroutines of
// hand-written assembly, preserve_none handlers, and all of OCaml's.
//
//	round:  xor (%r15), %ebx    // the caller has saved rbx, and expects it changed
//	        ret
//
// Their return address is where it always is. A state marked ownConvention owes the
// caller only that and the stack pointer. It is harder to refute, so it is tried
// only once the ABI has failed.

// ownConventionEntry returns the entry of a function that may keep to no ABI.
func (r *reader) ownConventionEntry(pc uint64) state {
	s := r.entryStateAt(pc)
	s.ownConvention = true
	return s
}

// ownConventionVerdict is verdictAt for such a function.
func (u *unit) ownConventionVerdict(pc uint64) verdict {
	v := u.verdictAt(pc)
	if v != notEntry || (u.holds(pc) && pc < u.firstEntry) {
		return v
	}
	v, ok := u.ownVerdicts[pc]
	if !ok {
		v = u.probeFrom(pc, u.ownConventionEntry(pc))
		if u.ownVerdicts == nil {
			u.ownVerdicts = map[uint64]verdict{}
		}
		u.ownVerdicts[pc] = v
	}
	return v
}

// verdictFor judges pc as the entry of a function with the convention of s.
func (u *unit) verdictFor(s *state, pc uint64) verdict {
	if s.ownConvention {
		return u.ownConventionVerdict(pc)
	}
	return u.verdictAt(pc)
}

// tryOwnConvention tries o as the entry of such a function, which nothing calls
// directly, and reports whether that stood.
func (u *unit) tryOwnConvention(o *orphan) bool {
	if o.verdict != notEntry || o.fallenInto || (u.src.Generated && u.Whole) {
		return false
	}
	switch u.ownConventionVerdict(o.pc) {
	case surelyEntry:
	case likelyEntry:
		// A handler that only jumps to the next is also what a computed goto looks like.
		if hasSwitch(o.shapes) || o.isJumpTarget() || !u.isPlacedAsFunction(o) {
			return false
		}
	default:
		return false
	}
	entry := u.ownConventionEntry(o.pc)
	entry.guessed = true
	o.isEntry = u.tryState(o.node, &entry)
	return o.isEntry
}

// isPlacedAsFunction reports whether o has a function's symbol, or else its alignment.
func (u *unit) isPlacedAsFunction(o *orphan) bool {
	if u.Whole {
		return o.named
	}
	return o.pc%u.arch.functionAlignment == 0
}

// followsSettledCall reports whether o comes right after a call that has a state.
func (u *unit) followsSettledCall(o *orphan) bool {
	if o.index == 0 {
		return false
	}
	before := u.listing[o.index-1]
	return before.Flow == insn.Call && before.settled
}

// withOwnConvention returns the state of a shape, for a function that may keep to no ABI.
func (shape *frameShape) withOwnConvention() *state {
	s := shape.frameOnly()
	s.ownConvention = true
	s.guessed = true
	return s
}
