package codeflow

import "example.com/unspool/internal/unwinding/insn"

// This file carries a trial's state along the control flow, and notes what
// confirms or refutes it on the way. Calls are in calls.go.

// reach takes s to the start of a block, and queues the block if its state changes.
func (u *unit) reach(n *node, s *state) {
	t := &u.trial
	joined := *s
	if n.in == nil {
		t.firstReached[n] = true
	} else {
		s = s.rebasedOn(n.in, t.current != nil && t.current.pc >= n.pc)
		joined = *n.in
		joined.join(s)
		if !n.in.fits(s) || (joined.impossible() && !n.in.impossible()) {
			t.note(refuted)
			// What an earlier trial settled is not spoilt by a state that does not fit it.
			if !t.firstReached[n] {
				return
			}
		} else if !t.firstReached[n] {
			t.note(confirmed)
		}
		if joined == *n.in {
			return
		}
	}
	t.willChange(n)
	n.in = u.copyState(&joined)
	t.worklist.add(n)
}

// runBlock interprets from the start of a block to that of the next.
func (u *unit) runBlock(n *node) {
	s := *n.in
	for {
		isNew := !n.settled
		if isNew {
			u.trial.willChange(n)
			n.settled = true
			n.frame = s.frame
		}
		u.trial.current = n
		u.work.spend(1)
		s.step(&n.Effect, n.pc)
		if n.Flow != insn.Next && !u.followTransfer(n, &s) {
			return
		}
		if !u.holds(n.next()) {
			u.followExit(n, &s, n.next())
			return
		}
		n = u.nodeAt(n.next())
		if n.in != nil || n.isJumpTarget() {
			u.reach(n, &s)
			return
		}
		// Only bytes that are decoded out of step run into the middle of a settled block.
		if isNew && n.settled && n.frame != s.frame {
			u.trial.note(refuted)
			return
		}
	}
}

// followTransfer follows an instruction's flow, and reports whether s goes on to
// the next instruction. replayTransfer must change s in the same way.
func (u *unit) followTransfer(n *node, s *state) bool {
	e := &n.Effect
	if s.isReturn(e) {
		u.trial.note(s.judgeReturn(e))
		return false
	}
	if s.impossible() || e.Flow == insn.Invalid {
		u.trial.note(refuted)
	}
	switch e.Flow {
	case insn.Branch:
		taken := *s
		u.branch(&taken, e, true, e.Target)
		u.followJump(n, &taken, e.Target)
		u.branch(s, e, false, n.next())
		return true
	case insn.Jump:
		if target, fixed := s.target(e); fixed {
			u.followJump(n, s, target)
		} else {
			u.followIndirectJump(n, s)
		}
	case insn.Call:
		return u.followCall(n, s)
	case insn.Millicode:
		return u.runMillicode(s, e, n.next())
	case insn.Syscall:
		return s.applySyscall()
	}
	return false
}

// judgeReturn says what a return makes of s. One from a stack that s has lost
// track of, as in swapcontext, tells nothing.
func (s *state) judgeReturn(e *insn.Effect) outcome {
	switch {
	case s.returnsCleanly(e):
		return confirmed
	case !s.sp().known() || s.outermost:
		return undecided
	}
	return refuted
}

func (u *unit) followJump(n *node, s *state, target uint64) {
	if u.holds(target) {
		u.reach(u.nodeAt(target), s)
	} else {
		u.followExit(n, s, target)
	}
}

// followExit follows a jump out of the unit. With no frame it should be a tail
// call, and with one it should lead to another part of the same function.
func (u *unit) followExit(n *node, s *state, target uint64) {
	u.recordOut(n, s)
	if s.outermost {
		return
	}
	v := u.verdictFor(s, target)
	if s.frameless() {
		if v.favoursEntry() || (v != notEntry && u.isCalled(target)) {
			u.trial.note(confirmed)
		}
		return
	}
	// Only millicode enters a function with a frame still on the stack.
	if v == surelyEntry && !s.inMillicode() {
		u.trial.note(refuted)
	}
	// A cold part often jumps back to its function's epilogue, which tests the frame.
	ahead := *s
	e, _ := u.runStraight(&ahead, target, nowhere)
	if e.Flow != insn.Return || !ahead.sp().known() {
		return
	}
	if ahead.returnsCleanly(&e) {
		u.trial.note(confirmed)
	} else {
		u.trial.note(refuted)
	}
}

// followIndirectJump follows a switch, a computed goto or a tail call through a
// pointer. No jump table is read: the cases are found as code that nothing else
// reaches, and are tried with the state that is recorded here.
func (u *unit) followIndirectJump(n *node, s *state) {
	target := s.regs[n.Via].kind
	if s.frameless() {
		// This is a tail call, unless it is the switch of a leaf: jmp *(%rdx,%rax,8).
		if target != indexed {
			u.trial.note(confirmed)
		}
		return
	}
	// The head of a PLT pushes and then jumps through the GOT, and has no cases.
	if target != global {
		u.recordOut(n, s)
	}
}

// recordOut keeps s as the state after n.
func (u *unit) recordOut(n *node, s *state) {
	u.trial.willChange(n)
	n.out = u.copyState(s)
}

// copyState counts a kept state as work, so that the budget bounds memory too.
func (u *unit) copyState(s *state) *state {
	const cost = 16
	u.work.spend(cost)
	return new(*s)
}
