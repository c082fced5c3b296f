package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// This file works out a state backwards, from what the code does on its way to a
// return. Here the CFA must have been rsp+48, with rbx saved at CFA-16:
//
//	add $32, %rsp
//	pop %rbx
//	ret
//
// It serves code that is entered with a frame already made: the lazy resolver,
// riscv64's routines that restore registers, and a piece of a function whose start
// is not in sight.

// stateFromEpilogue tries the state that the code ahead of o implies, and reports
// whether it stood. The answer depends on no other state, so it is sought once.
func (u *unit) stateFromEpilogue(o *orphan) bool {
	if o.inferTried {
		return false
	}
	o.inferTried = true
	s, ok := u.infer(o.pc, false)
	return ok && u.tryState(o.node, &s)
}

// guessFromEpilogue is stateFromEpilogue for code that may keep to no ABI. OCaml
// enters an exception handler with less on the stack than any call of its try block has.
func (u *unit) guessFromEpilogue(o *orphan) bool {
	s, ok := u.infer(o.pc, true)
	s.guessed = true
	return ok && u.tryState(o.node, &s)
}

// infer returns the state at pc that would make some path from it return cleanly.
func (u *unit) infer(pc uint64, ownConvention bool) (s state, ok bool) {
	// In this walk, values are relative to the registers at pc and not on entry.
	w := u.newWalk(pc, blankState(u.arch))
	w.ownConvention = ownConvention
	w.run(func(e *insn.Effect) walkAction {
		if returnAddress, leaves := u.leaveFunction(&w.state, e); leaves {
			s, ok = w.startingState(returnAddress)
		}
		if ok {
			return stopWalk
		}
		// If a call with arguments on the stack did not return, they would be taken
		// for part of the frame.
		if e.Flow == insn.Call && !w.pushedArgument && u.holds(w.pc) && u.returnsTo(&w.state, w.pc+uint64(e.Size)) == yes {
			return passCall
		}
		return keepWalking
	})
	s.frame = frameOpenedAt(pc)
	return s, ok
}

// leaveFunction reports whether e is a return or a tail call. If so it leaves s as
// the caller will find it, and returns the address at which the caller goes on.
func (u *unit) leaveFunction(s *state, e *insn.Effect) (returnAddress value, leaves bool) {
	if e.Flow == insn.Return {
		return s.regs[e.Via], true
	}
	if e.Flow != insn.Jump || !u.isTailCall(s, e) {
		return value{}, false
	}
	if s.arch.hasLinkRegister {
		return s.regs[s.link], true
	}
	returnAddress = s.load(s.sp())
	s.regs[s.arch.SP] = s.sp().plus(s.arch.ReturnSlot)
	return returnAddress, true
}

// isTailCall reports whether a jump in infer's walk goes to another function.
func (u *unit) isTailCall(s *state, jump *insn.Effect) bool {
	if target, fixed := s.target(jump); fixed {
		withinFunction := u.Whole && u.holds(target)
		return !withinFunction && u.verdictFor(s, target) == surelyEntry
	}
	// Only an epilogue before it tells a tail call from a computed goto.
	poppedNothing := s.fromCFA(s.sp()) && s.sp().off <= 0
	return s.regs[jump.Via].kind != indexed && !poppedNothing
}

// startingState returns the state from which a walk must have started, given
// that it has just returned to returnAddress.
func (w *walk) startingState(returnAddress value) (state, bool) {
	cfa := w.sp()
	if cfa.kind != relative || cfa.off < 0 {
		return state{}, false
	}
	s := blankState(w.arch)
	s.ownConvention = w.ownConvention
	clear(s.regs[:insn.Temp])
	s.regs[cfa.reg] = s.cfa(-cfa.off)
	for r := range members(s.owed) {
		v := w.regs[r]
		if r == s.link {
			v = returnAddress
		}
		fromFrame := v.kind == loaded && v.reg == cfa.reg && v.off < cfa.off
		fromRegister := v.isOriginal() && v.reg != cfa.reg
		switch {
		case fromFrame:
			s.saved[r] = slotAt(s.cfa(v.off - cfa.off))
		case fromRegister:
			s.regs[v.reg] = original(r)
		case s.demanded().Has(machine.Reg(r)):
			return state{}, false
		}
	}
	return s, true
}
