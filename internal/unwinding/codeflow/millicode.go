package codeflow

import "example.com/unspool/internal/unwinding/insn"

// With -msave-restore, riscv64's functions share their prologues and epilogues.
// These routines, the millicode, are called through a second link register
// (ISA.AltLink), and return with the stack pointer moved:
//
//	f:  jal t0, __riscv_save_1       __riscv_save_1: addi sp, sp, -16
//	    ...                                          sd   s0, 0(sp)
//	    j   __riscv_restore_1                        sd   ra, 8(sp)
//	                                                 jr   t0

// inMillicode reports whether s is a state of a routine that saves registers.
func (s *state) inMillicode() bool { return s.link == s.arch.AltLink }

// isMillicode reports whether the code at pc runs straight to a return through the
// second link register.
func (r *reader) isMillicode(pc uint64) bool {
	if !r.arch.hasMillicode() {
		return false
	}
	s := entryState(r.arch)
	e, _ := r.runStraight(&s, pc, nowhere)
	return e.Flow == insn.Jump && s.regs[e.Via] == original(r.arch.AltLink)
}

// entryStateAt returns the state in which a function or millicode at pc is entered.
func (r *reader) entryStateAt(pc uint64) state {
	s := entryState(r.arch)
	if r.isMillicode(pc) {
		s.link = r.arch.AltLink
		s.owed |= 1 << s.link
	}
	return s
}

// runMillicode applies the routine that call goes to, as if it stood in the
// caller, and reports whether it came back to next.
func (r *reader) runMillicode(s *state, call *insn.Effect, next uint64) bool {
	routine, fixed := s.target(call)
	if !fixed {
		return false
	}
	before := s.frame
	s.regs[s.arch.AltLink] = number(int64(next))
	e, _ := r.runStraight(s, routine, next)
	// The routine is shared and the frame is not, so the call's last byte names it.
	if s.frame != before && s.frame != noFrame {
		s.frame = frameOpenedAt(next - 1)
	}
	target, fixed := s.target(&e)
	return e.Flow == insn.Jump && fixed && target == next
}
