package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// step applies the data side of the instruction at pc.
func (s *state) step(e *insn.Effect, pc uint64) {
	if e.Flow != insn.Branch {
		s.compared = [2]insn.Reg{insn.Zero, insn.Zero}
	}
	s.regs[insn.Temp], s.trimmed, s.trimmedBy = value{}, value{}, 0
	before := s.sp()
	for _, op := range e.Ops() {
		s.apply(op)
	}
	s.forget(e.Clobbers)
	if sp := s.sp(); sp != before {
		s.release(before)
		s.pushing = s.isa.ReturnSlot != 0 && sp == before.plus(-s.isa.ReturnSlot) && s.load(sp).kind != relative
		if sp == s.cfa(-s.isa.ReturnSlot) {
			s.opened = 0
		} else if s.opened == 0 {
			s.opened = pc + 1 // never 0
		}
	}
}

func (s *state) apply(op insn.Op) {
	var v value
	switch op.Kind {
	case insn.Add:
		v = s.regs[op.A].plus(op.Imm)
	case insn.Sum:
		v = sum(s.regs[op.A], s.regs[op.B])
		if s.link == s.isa.AltLink && op.Dst == s.isa.SP && op.A == s.isa.SP {
			s.trimmed, s.trimmedBy = s.sp(), op.B
		}
	case insn.Diff:
		if b := s.regs[op.B]; b.kind == constant {
			v = s.regs[op.A].plus(-b.off)
		}
	case insn.Align:
		if op.Dst == s.isa.SP {
			v = s.realign()
		}
	case insn.Insert:
		if old := s.regs[op.Dst]; old.kind == constant {
			v = number(old.off&^((1<<op.B-1)<<op.A) | op.Imm<<op.A)
		}
	case insn.Shift:
		if a := s.regs[op.A]; a.kind == constant {
			v = number(a.off << op.Imm)
		}
	case insn.Index:
		v.kind = indexed
	case insn.Load:
		v = s.load(s.regs[op.A].plus(op.Imm))
	case insn.Store:
		s.store(s.regs[op.A].plus(op.Imm), s.regs[op.B])
	case insn.Compare:
		s.compared = [2]insn.Reg{op.A, op.B}
	}
	if op.Dst == s.isa.SP && v.kind != relative && v.kind != aligned {
		v = value{}
	}
	if op.Dst != insn.Zero {
		s.regs[op.Dst] = v
	}
}

func sum(a, b value) value {
	switch {
	case b.kind == constant && (a.kind == constant || a.kind == relative || a.kind == aligned):
		return a.plus(b.off)
	case a.kind == constant && (b.kind == relative || b.kind == aligned):
		return b.plus(a.off)
	}
	return value{kind: indexed}
}

func (s *state) forget(set rule.RegSet) {
	for r := range members(set) {
		s.regs[r] = value{}
	}
}

// realign returns the stack pointer once rounded down. There is one name for
// that, so it is unknown if anything still rests on an earlier rounding.
func (s *state) realign() value {
	for r := range insn.Temp {
		if s.regs[r].kind == aligned || s.saved[r].kind == aligned || s.anchorSlot.kind == aligned {
			return value{}
		}
	}
	return value{kind: aligned}
}

func (s *state) load(addr value) value {
	if at := slotAt(addr); s.onStack(addr) && at.known() {
		for r := range members(s.kept) {
			if s.saved[r] == at {
				return original(r)
			}
		}
		if s.anchorSlot == at {
			return s.anchor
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

// store takes it that a store through an unknown pointer hits no saved register.
func (s *state) store(addr, v value) {
	at := slotAt(addr)
	if !s.onStack(addr) || !at.known() {
		return
	}
	for r := range members(s.kept) {
		switch {
		case v == original(r) && !s.saved[r].known():
			s.saved[r] = at
		case v != original(r) && s.saved[r] == at:
			s.saved[r] = slot{}
		}
	}
	switch {
	case s.anchorSlot == at && v != s.anchor:
		s.anchorSlot, s.anchor = slot{}, value{}
	case !s.anchorSlot.known() && addr.kind == aligned && s.fromCFA(v):
		s.anchorSlot, s.anchor = at, v
	}
}

// release forgets the slots that the stack pointer has just risen past. One that
// was below it all along is in the red zone, and stays.
func (s *state) release(before value) {
	sp := s.sp()
	if !sp.known() || sp.sameBase(before) && sp.off < before.off {
		return
	}
	released := func(at slot) bool {
		if at.kind == aligned && sp.kind == relative {
			return true
		}
		addr := at.address()
		return addr.sameBase(sp) && addr.off < sp.off && (!addr.sameBase(before) || addr.off >= before.off)
	}
	for r := range members(s.kept) {
		if released(s.saved[r]) {
			s.saved[r] = slot{}
		}
	}
	if released(s.anchorSlot) {
		s.anchorSlot, s.anchor = slot{}, value{}
	}
}

// called applies what a callee does.
func (s *state) called() {
	scratch := s.isa.Scratch
	// Code that keeps its only return address in a scratch register knows its callee.
	if !s.saved[s.link].known() {
		s.regs[s.isa.Link] = value{}
		if r, ok := s.holder(s.link); ok {
			scratch &^= 1 << r
		}
	}
	s.forget(scratch)
	s.cloned, s.pushing = false, false
}

// syscall applies a system call, and reports whether it returns.
func (s *state) syscall() bool {
	numbers := s.isa.Syscalls
	switch s.regs[s.isa.SyscallNumber] {
	case number(numbers.Exit), number(numbers.Sigreturn):
		return false
	case number(numbers.Clone), number(numbers.Clone3):
		s.cloned = true
	}
	s.forget(s.isa.SyscallWrites)
	return true
}

// branched applies what one way out of a branch proves. It matters in the loop
// that probes a large frame, which runs until the stack pointer meets a limit.
func (s *state) branched(e *insn.Effect, taken bool) {
	sp, other := s.compared[0], s.compared[1]
	if other == s.isa.SP {
		sp, other = other, sp
	}
	s.compared, s.pushing = [2]insn.Reg{insn.Zero, insn.Zero}, false
	if sp != s.isa.SP || e.Cond == insn.IfOther || !s.onStack(s.regs[other]) {
		return
	}
	s.regs[sp] = value{}
	if taken == (e.Cond == insn.IfEqual) {
		s.regs[sp] = s.regs[other]
	}
}

// target returns where a transfer goes, if that is a fixed address.
func (s *state) target(e *insn.Effect) (uint64, bool) {
	v := s.regs[e.Via]
	return uint64(v.off) + e.Target, v.kind == constant
}

// returns reports whether a transfer goes to the return address.
func (s *state) returns(e *insn.Effect) bool { return s.regs[e.Via] == original(s.link) }

// returnsCleanly reports whether a transfer leaves all as the caller expects.
func (s *state) returnsCleanly(e *insn.Effect) bool {
	return s.returns(e) && (s.link == s.isa.AltLink || s.sp() == s.cfa(0) && s.restored())
}
