package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// step applies what the instruction at pc does to registers and memory. Its flow
// is left to applyCall, applySyscall and applyBranch.
func (s *state) step(e *insn.Effect, pc uint64) {
	// LLVM puts the store of its probing loop between the comparison and the branch.
	if e.Flow != insn.Branch && !e.OnlyStores() {
		s.compared = noComparison()
	}
	s.regs[insn.Temp] = value{}
	s.forgetTrim()
	before := s.sp()
	for _, op := range e.Ops() {
		s.apply(op)
	}
	s.forget(e.Clobbers)
	if s.sp() != before {
		s.stackMoved(before, pc)
	}
}

// stackMoved notes that the instruction at pc has changed the stack pointer.
func (s *state) stackMoved(before value, pc uint64) {
	sp := s.sp()
	s.releaseSlots(before)
	// A push of one of the caller's registers belongs to a prologue.
	isPush := s.arch.hasPush && sp == before.plus(-s.arch.ReturnSlot)
	s.pushedArgument = isPush && s.load(sp).kind != relative
	if sp == s.entrySP() {
		s.frame = noFrame
	} else if s.frame == noFrame {
		s.frame = frameOpenedAt(pc)
	}
}

func (s *state) apply(op insn.Op) {
	var result value
	switch op.Kind {
	case insn.Add:
		result = s.regs[op.A].plus(op.Imm)
	case insn.Sum:
		result = sum(s.regs[op.A], s.regs[op.B])
		if a, b := s.regs[op.A], s.regs[op.B]; a.kind == aligned && b.kind == toCFA {
			result = s.cfa(a.off + b.off)
		}
		if s.inMillicode() && op.Dst == s.arch.SP && op.A == s.arch.SP {
			s.untrimmedSP, s.trimmedBy = s.sp(), op.B
		}
	case insn.Diff:
		if b := s.regs[op.B]; b.kind == constant {
			result = s.regs[op.A].plus(-b.off)
		} else if op.Dst == s.arch.SP && op.A == s.arch.SP {
			result = s.lowerSPBy(op.B)
		}
	case insn.Align:
		if op.Dst == s.arch.SP {
			result = s.realignedSP()
		}
	case insn.Insert: // this and Shift build the size of a large frame
		if old := s.regs[op.Dst]; old.kind == constant {
			field := (int64(1)<<op.B - 1) << op.A
			result = number(old.off&^field | op.Imm<<op.A)
		}
	case insn.Shift:
		if a := s.regs[op.A]; a.kind == constant {
			result = number(a.off << op.Imm)
		}
	case insn.Index:
		result.kind = indexed
	case insn.Load:
		result = s.load(s.regs[op.A].plus(op.Imm))
	case insn.Store:
		s.prepareAnchor(op)
		s.store(s.regs[op.A].plus(op.Imm), s.regs[op.B])
	case insn.Compare:
		s.compared = [2]insn.Reg{op.A, op.B}
	}
	// A stack pointer of any other kind is of no use, and would pass for known.
	if op.Dst == s.arch.SP && result.kind != relative && result.kind != aligned {
		result = value{}
	}
	if op.Dst != insn.Zero {
		s.regs[op.Dst] = result
	}
}

func (s *state) forget(set rule.RegSet) {
	for r := range members(set) {
		s.regs[r] = value{}
	}
}

// load returns what memory holds at addr. Of the stack, only the saved registers
// and the anchor are tracked.
func (s *state) load(addr value) value {
	if at := slotAt(addr); s.onStack(addr) && at.known() {
		for r := range members(s.owed) {
			if s.saved[r] == at {
				return original(r)
			}
		}
		if s.anchor.slot == at {
			return s.anchor.holds.address()
		}
	}
	switch addr.kind {
	case constant:
		return value{kind: global}
	case indexed:
		return addr
	case relative:
		return value{loaded, addr.reg, addr.off}
	}
	return value{}
}

// store writes v at addr. It assumes that a store through an unknown pointer hits
// no saved register. The first copy of a register counts as its save, since a
// later one is a spill or an argument.
func (s *state) store(addr, v value) {
	at := slotAt(addr)
	if !s.onStack(addr) || !at.known() {
		return
	}
	for r := range members(s.owed) {
		switch {
		case v == original(r) && !s.saved[r].known():
			s.saved[r] = at
		case v != original(r) && s.saved[r] == at:
			s.saved[r] = stackSlot{}
		}
	}
	if at.kind == aligned {
		s.storeAnchor(at, v)
	}
}

// releaseSlots forgets the slots that the stack pointer has just risen past.
func (s *state) releaseSlots(before value) {
	sp := s.sp()
	if !sp.known() || before.isAbove(sp) {
		return
	}
	released := func(at stackSlot) bool {
		if at.kind == aligned && sp.kind == relative {
			return true // the realigned part of the frame is gone
		}
		wasInRedZone := before.isAbove(at.address())
		return sp.isAbove(at.address()) && !wasInRedZone
	}
	for r := range members(s.owed) {
		if released(s.saved[r]) {
			s.saved[r] = stackSlot{}
		}
	}
	if sp.kind == relative {
		s.anchor = anchor{}
	}
	s.dropAnchorBelow(sp.plus(-redZone))
}

// applyCall applies what a callee does.
func (s *state) applyCall() { s.applyCallKeeping(0) }

// applyCallKeeping applies what a callee does that leaves some scratch registers alone.
func (s *state) applyCallKeeping(kept rule.RegSet) {
	clobbered := s.arch.Scratch &^ kept
	// Code that keeps its only return address in a scratch register knows that its
	// callee leaves that alone: mov x15, x30; bl strlen; ret x15.
	if !s.saved[s.link].known() {
		s.regs[s.arch.Link] = value{}
		if r, ok := s.holder(s.link); ok {
			clobbered &^= 1 << r
		}
	}
	s.forget(clobbered)
	s.dropAnchorBelow(s.sp())
	s.afterClone = false
	s.pushedArgument = false
}

// applySyscall applies a system call, and reports whether it returns.
func (s *state) applySyscall() (returns bool) {
	numbers := s.arch.Syscalls
	switch s.regs[s.arch.SyscallNumber] {
	case number(numbers.Exit), number(numbers.Sigreturn):
		return false
	case number(numbers.Clone), number(numbers.Clone3):
		s.afterClone = true
	}
	s.forget(s.arch.SyscallWrites)
	return true
}

// applyBranch applies what one way out of a branch proves. It matters in the loop
// that probes a large frame, after which the stack pointer equals the limit:
//
//	   lea -0x4000(%rsp), %r11
//	1: sub $0x1000, %rsp
//	   orq $0, (%rsp)
//	   cmp %r11, %rsp
//	   jne 1b
func (s *state) applyBranch(e *insn.Effect, taken bool) {
	sp, limit := s.compared[0], s.compared[1]
	if limit == s.arch.SP {
		sp, limit = limit, sp
	}
	s.compared = noComparison()
	s.pushedArgument = false
	if sp != s.arch.SP || e.Cond == insn.IfOther || !s.onStack(s.regs[limit]) {
		return
	}
	s.regs[sp] = value{}
	if equal := taken == (e.Cond == insn.IfEqual); equal {
		s.regs[sp] = s.regs[limit]
	}
}
