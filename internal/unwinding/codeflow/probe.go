package codeflow

import "example.com/unspool/internal/unwinding/insn"

// A verdict is whether a function could begin at an address. Each says what the
// code there would do if one did.
type verdict uint8

const (
	unclear     verdict = iota
	notEntry            // it would lose a register or unbalance the stack
	misaligned          // it would call with a misaligned stack, as GCC does only if it knows the callee
	likelyEntry         // it would jump through a pointer with no frame, as a thunk does
	surelyEntry         // it would make a frame, or return cleanly
)

func (v verdict) favoursEntry() bool { return v == likelyEntry || v == surelyEntry }

// verdictAt is probe, with the answers kept.
func (u *unit) verdictAt(pc uint64) verdict {
	if u.holds(pc) && pc < u.firstEntry {
		return notEntry
	}
	v, ok := u.verdicts[pc]
	if !ok {
		v = u.probe(pc)
		u.verdicts[pc] = v
	}
	return v
}

// probe supposes that a function begins at pc, and reads on to the first thing
// that tells. In the middle of a function that comes soon: the code pops what it
// never pushed, overwrites what it never saved, or makes a call with no frame.
func (r *reader) probe(pc uint64) verdict { return r.probeFrom(pc, entryState(r.arch)) }

func (r *reader) probeFrom(pc uint64, entry state) verdict {
	result := unclear
	w := r.newWalk(pc, entry)
	w.run(func(e *insn.Effect) walkAction {
		v := w.judgeEntry(e)
		if v == unclear {
			return keepWalking
		}
		result = v
		if v == likelyEntry {
			return keepWalking // another path may tell more
		}
		return stopWalk
	})
	// Unrolled arithmetic can run on for long after its prologue.
	if result == unclear && w.steps == maxWalkSteps && (w.hasGrown() || w.sp().kind == aligned) {
		return surelyEntry
	}
	return result
}

// judgeEntry says what one instruction of a probe shows. s is the state after it.
func (s *state) judgeEntry(e *insn.Effect) verdict {
	switch {
	case s.outermost:
		return unclear // a new thread's path says nothing of its parent's
	case e.Flow == insn.Return && s.returnsCleanly(e):
		return surelyEntry
	case e.Flow == insn.Return, e.Flow == insn.Invalid, s.impossible():
		return notEntry
	case s.hasFrameRecord(), s.hasSavedLinkRegister():
		return surelyEntry // only a prologue does either
	case e.Flow == insn.Call:
		return s.judgeEntryByCall()
	case e.Flow == insn.Jump:
		return s.judgeEntryByJump(e)
	}
	return unclear
}

// judgeEntryByCall judges by a call, for which a function must have prepared: it
// has put its link register somewhere safe, or else has aligned the stack.
func (s *state) judgeEntryByCall() verdict {
	if s.arch.hasLinkRegister {
		after := *s
		after.applyCall()
		if after.impossible() {
			return notEntry
		}
		return surelyEntry
	}
	switch {
	case !s.fromCFA(s.sp()):
		return unclear
	case s.sp().off%stackAlignment != 0 && !s.hasPrologueBehind():
		return misaligned
	}
	return surelyEntry
}

// hasPrologueBehind reports whether two registers have been pushed and then
// overwritten. An argument that is pushed seldom is.
func (s *state) hasPrologueBehind() bool {
	count := 0
	for _, r := range s.arch.Preserved {
		if s.saved[r].known() && s.regs[r] != original(r) {
			count++
		}
	}
	return count >= 2
}

// judgeEntryByJump judges by an indirect jump. A switch that follows pushes shows
// them to be a prologue. Any other jump with no frame is a thunk's tail call, or a
// computed goto in the middle of an interpreter.
func (s *state) judgeEntryByJump(e *insn.Effect) verdict {
	target := s.regs[e.Via].kind
	switch {
	case target == loaded && s.regs[e.Via].reg == s.arch.SP:
		return unclear // the target of a switch, spilled across a call
	case target == indexed && s.hasGrown():
		return surelyEntry
	case target != indexed && target != constant && s.frameless():
		return likelyEntry
	}
	return unclear
}
