package codeflow

import "example.com/unspool/internal/unwinding/insn"

// This file follows frames whose stack pointer is at no fixed distance from the CFA,
// because it was rounded down or lowered by a computed amount. Such a frame may
// keep the way back only in memory:
//
//	mov %rsp, %rax
//	and $-64, %rsp
//	sub %rdi, %rsp
//	mov %rax, 24(%rsp)
//
// Addresses in that part of the frame are values of the kind aligned.

// An anchor is a slot in the realigned part of a frame that leads back to the CFA.
type anchor struct {
	slot  stackSlot
	holds stackSlot // an address relative to the CFA, or the distance to it
}

func (a anchor) known() bool { return a.slot.known() }

// redZone is how far below the stack pointer a copy of an anchor may be kept.
const redZone = 128

// realignedSP returns the stack pointer once rounded down. There is one name for
// that, so it is unknown if anything still rests on an earlier rounding.
func (s *state) realignedSP() value {
	if s.anchor.known() {
		return value{}
	}
	for r := range insn.Temp {
		if s.regs[r].kind == aligned || s.regs[r].kind == toCFA || s.saved[r].kind == aligned {
			return value{}
		}
	}
	return value{kind: aligned}
}

// lowerSPBy applies a subtraction of r, whose value is not known, from the stack
// pointer. With no frame record, the code may keep r and add it back, as all that
// qhasm generates does:
//
//	sub %r11, %rsp
//	mov %r11, (%rsp)
//	...
//	mov (%rsp), %r11
//	add %r11, %rsp
func (s *state) lowerSPBy(r insn.Reg) (sp value) {
	if !s.fromCFA(s.sp()) || s.hasFrameRecord() || s.regs[r].hasOffset() {
		return value{}
	}
	sp = s.realignedSP()
	if sp.known() {
		s.regs[r] = value{kind: toCFA, off: s.sp().off}
	}
	return sp
}

// distanceHolder returns a register that holds the distance to the CFA.
func (s *state) distanceHolder() (insn.Reg, bool) {
	for r := range insn.Temp {
		if s.regs[r].kind == toCFA {
			return r, true
		}
	}
	return 0, false
}

// prepareAnchor gives a lost stack pointer a name, if op stores the way to the CFA
// through it. A frame record is a better way, and needs none.
func (s *state) prepareAnchor(op insn.Op) {
	if op.A != s.arch.SP || s.sp().known() || !s.fromCFA(s.regs[op.B]) || s.hasFrameRecord() {
		return
	}
	s.forgetRealigned()
	s.regs[s.arch.SP] = value{kind: aligned}
}

// forgetRealigned forgets all that rests on the rounded stack pointer.
func (s *state) forgetRealigned() {
	for r := range insn.Temp {
		if s.regs[r].kind == aligned || s.regs[r].kind == toCFA {
			s.regs[r] = value{}
		}
		if s.saved[r].kind == aligned {
			s.saved[r] = stackSlot{}
		}
	}
	s.anchor = anchor{}
}

// storeAnchor notes that v is written to a slot of the realigned frame. The first
// way to the CFA that is stored counts, as later ones are pointers to arguments.
// But code with no frame record copies its anchor in order to move it.
func (s *state) storeAnchor(at stackSlot, v value) {
	if s.anchor.slot == at {
		s.anchor = anchor{}
	}
	held := slotAt(v)
	leadsToCFA := s.fromCFA(v) || v.kind == toCFA
	if !leadsToCFA || !held.known() {
		return
	}
	if !s.anchor.known() || (s.anchor.holds == held && !s.hasFrameRecord()) {
		s.anchor = anchor{at, held}
	}
}

// dropAnchorBelow forgets the anchor if it lies at a lower address than limit.
func (s *state) dropAnchorBelow(limit value) {
	if limit.isAbove(s.anchor.slot.address()) {
		s.anchor = anchor{}
	}
}

// rebasedOn returns s in the terms of t, for two paths that meet with different
// realigned stack pointers. OpenSSL's SHA-2 has a loop that lowers the stack pointer
// and takes a copy of the anchor along:
//
//	1: lea  -64(%rsp), %rsp
//	   push 56(%rsp)
//	   lea  8(%rsp), %rsp
//	   jne  1b
//
// After the loop it adds back all that it took, and s has lost every way to the
// CFA. If it then goes back to the head of an outer loop, which isLoop says, that
// must find things as it did the first time. So the anchor of t holds for s too.
func (s *state) rebasedOn(t *state, isLoop bool) *state {
	if t.sp().kind != aligned || s.sp().kind != aligned || t.anchor.holds.kind != relative {
		return s
	}
	shift := t.sp().off - s.sp().off
	moved := anchor{slotAt(s.anchor.slot.address().plus(shift)), s.anchor.holds}
	isLost := isLoop && !s.anchor.known() && s.cfaHolders() == 0
	if !isLost && (shift == 0 || moved != t.anchor) {
		return s
	}
	rebased := *s
	rebased.forgetRealigned()
	rebased.regs[s.arch.SP] = t.sp()
	rebased.anchor = t.anchor
	return &rebased
}
