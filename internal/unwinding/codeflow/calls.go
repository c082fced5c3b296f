package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// This file decides whether control goes on after a call. The callee is seldom
// asked, as it may be in another file or behind a pointer. The code that follows
// the call tells instead: after a noreturn call comes whatever the compiler put
// next, which may be another function, or a block of this one with another state.

// callReturns is whether control goes on after a call.
type callReturns uint8

const (
	no    callReturns = iota // what follows is another function
	maybe                    // what follows has some other reason to be there
	yes
)

// returnsTo judges whether a call that is made in state s returns to pc.
func (u *unit) returnsTo(s *state, pc uint64) callReturns {
	n := u.skipFiller(pc)
	if n == nil {
		return no
	}
	v := u.verdictFor(s, n.pc)
	// What looks like a thunk is a computed goto, if a symbol says that the function goes on.
	isThunk := v == likelyEntry && !u.Whole
	if v == surelyEntry || isThunk {
		return no
	}
	// Linkers put the start-up code after main, which may end in a call of exit.
	if u.src.Generated && u.isUnnamedStartUp(n) {
		return no
	}
	// Padding comes before a function, but also before a loop. A jump's target would
	// be there whether or not the call returns.
	padded := n.pc != pc
	if padded || n.isJumpTarget() || v == likelyEntry {
		return maybe
	}
	return yes
}

// followCall applies a call to s, and reports whether s goes on to the next
// instruction at once. A call that may not return is put on the waiting list, so
// that a jump to the code after it gets there first.
func (u *unit) followCall(call *node, s *state) bool {
	pushedArguments := s.pushedArgument
	u.call(s, &call.Effect, call.next())
	if s.impossible() {
		u.trial.note(refuted)
	}
	u.recordOut(call, s)
	if call.noReturn {
		return false
	}

	returns := u.returnsTo(s, call.next())
	if returns == yes && pushedArguments && !u.dropsArguments(*s, call.next()) {
		returns = maybe
	}
	switch returns {
	case no:
		return u.isFramelessCallOfLeaf(call, s)
	case maybe:
		u.waiting = append(u.waiting, call)
		if u.agreesWithSettledCode(s, u.skipFiller(call.next())) {
			u.trial.note(confirmed)
		}
		return false
	}
	return true
}

// agreesWithSettledCode reports whether an earlier trial has given n a state of
// the same frame as s, and one that fits it.
func (u *unit) agreesWithSettledCode(s *state, n *node) bool {
	if n.in == nil || u.trial.firstReached[n] {
		return false
	}
	return s.frame == n.in.frame && s.fits(n.in)
}

// dropsArguments reports whether the code at pc drops the arguments of a call that
// has returned, as it would not after a noreturn one:
//
//	push %rax
//	push %rcx
//	call f
//	add  $16, %rsp
//
// It may push more right afterwards, or first make other calls, but does so before
// any branch. An epilogue raises the stack pointer too, so one that follows must
// come out even.
func (u *unit) dropsArguments(s state, pc uint64) bool {
	atCall := s.sp()
	raised := false
	for range maxWalkSteps {
		e := *u.at(pc)
		s.step(&e, pc)
		pc += uint64(e.Size)
		if s.sp().isAbove(atCall) {
			raised = true
		}
		switch e.Flow {
		case insn.Next:
			continue
		case insn.Return:
			return s.returnsCleanly(&e)
		case insn.Jump:
			target, fixed := s.target(&e)
			if !fixed {
				return raised
			}
			pc = target
		case insn.Call:
			if u.returnsTo(&s, pc) != yes {
				return raised
			}
			s.applyCall()
		default:
			return raised
		}
	}
	return raised
}

// resumeCallsBefore takes up the waiting calls that end at or before pc, the
// latest first. Each may add more.
func (u *unit) resumeCallsBefore(pc uint64, r round) {
	for !u.work.exhausted() {
		i := len(u.waiting) - 1
		for i >= 0 && u.waiting[i].next() > pc {
			u.work.spend(1)
			i--
		}
		if i < 0 {
			return
		}
		call := u.waiting[i]
		u.waiting = slices.Delete(u.waiting, i, i+1)
		u.resumeCall(call, r)
	}
}

// resumeCall deals with the code after a call that may not return. That can belong
// to this function, to another function's cold part, or to the next function. Each
// reading is tried in turn, the most trusted first.
func (u *unit) resumeCall(call *node, r round) {
	next := u.skipFiller(call.next())
	returnAddress := u.nodeAt(call.next())
	if next.settled {
		// If it is in another frame, and no symbol says that the unit is one function,
		// the call does not return.
		inOtherFrame := next.in != nil && next.in.frame != call.out.frame
		if !inOtherFrame || u.Whole {
			u.tryState(returnAddress, call.out)
		}
		return
	}
	fromOutside := next.externalJumpTarget

	// This function's own cold part, such as a catch handler, jumps back to here.
	if fromOutside && u.coldPartRejoins(call, next) && u.tryState(next, call.out) {
		return
	}
	// It is another function's cold part, and has the state of the jump into it.
	if fromOutside && u.stateFromExternalJump(next) {
		return
	}
	switch {
	case r < guessRest && u.isRiskyToResume(call, next):
		// A later round may find a better state for it.
		if !u.proveState(returnAddress, call.out) {
			u.postponed = append(u.postponed, call)
		}
	case fromOutside:
		// The jump is reason enough for the code to be there, so a return needs proof.
		u.proveState(returnAddress, call.out)
	default:
		u.tryState(returnAddress, call.out)
	}
}

// isRiskyToResume reports whether next would get a wrong rule, and perhaps not
// refute it, if the call did not return. Arguments on the stack would be taken for
// part of the frame, or a function that follows padding for part of this one. Cold
// parts come before their functions, so a cold part or a noreturn function may be
// followed by that of a later function in the unit, which has not yet jumped to it:
//
//	fail:   push %rax            f: push %rbp
//	        call __cxa_throw        ...
//	f.cold: call fail               jmp  f.cold
func (u *unit) isRiskyToResume(call, next *node) bool {
	if u.hasStackArguments(call.out) {
		return true
	}
	padded := next.pc != call.next()
	mayBeFunction := padded && !next.localJumpTarget
	inColdPart := call.out.frame != noFrame && call.out.frame.openedAt() > call.pc
	mayBeColdPart := next.laterJumpTarget || (inColdPart && next.localJumpTarget)
	return !u.Whole && (mayBeFunction || mayBeColdPart)
}

// coldPartRejoins reports whether the jump from another unit to next, just after a
// call, is a cold part coming back to its function:
//
//	f:      push %rbx            f.cold: call __cxa_begin_catch
//	        call may_throw               call __cxa_end_catch
//	next:   call work                    jmp  next
//
// Only the function knows its frame: the handler has no state but from it. A jump
// that has a state of its own comes from a function, and goes to a cold part.
func (u *unit) coldPartRejoins(call, next *node) bool {
	if u.purpose == forExits || next.pc != call.next() {
		return false
	}
	// The call's state must be one to rely on.
	s := call.out
	if s.guessed || u.hasStackArguments(s) {
		return false
	}
	// A cold part may open a frame too, and the code after its call is another's. But
	// a cold part is itself jumped to.
	if !u.isOpenedByOwnEntry(s.frame) {
		return false
	}
	return u.onlyColdPartsJumpTo(next)
}

// isOpenedByOwnEntry reports whether the code that opens a frame follows a
// function's entry, with no jump from another unit in between.
func (u *unit) isOpenedByOwnEntry(frame frameID) bool {
	opener := frame.openedAt()
	for pc := opener; u.holds(pc) && opener-pc < maxWalkSteps; pc-- {
		n := u.byOffset[pc-u.Start]
		if n == nil {
			continue
		}
		if n.externalJumpTarget {
			return false
		}
		if n.isEntry {
			return true
		}
	}
	return false
}
