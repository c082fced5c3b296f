package codeflow

import (
	"iter"
	"math/bits"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A state is what holds at one instruction, on every path to it.
type state struct {
	arch  *architecture
	regs  [insn.NumRegs]value
	saved [32]stackSlot // where each owed register's value on entry is stored
	owed  rule.RegSet   // the registers that the caller wants back, with the link register

	anchor anchor // see anchor.go

	// Millicode's routines share a tail, which gives back the room that each did not
	// need with add sp, sp, t1. Just after that, sp is untrimmedSP plus what
	// trimmedBy holds.
	untrimmedSP value
	trimmedBy   insn.Reg

	link     insn.Reg    // the register that held the return address on entry
	compared [2]insn.Reg // the operands of a comparison, if that was the previous instruction
	frame    frameID

	pushedArgument bool // the stack last moved by a push of an argument, with no branch or call since
	afterClone     bool // a clone system call lies behind, with no call since
	outermost      bool // this is a thread's first code, which has no caller
	ownConvention  bool // the preserved registers need not come back; see convention.go
	guessed        bool // this comes from unit.guess, and so may not overrule a table
}

// A frameID tells apart the frames of the functions in one unit. It is made from the
// address of the instruction that first moved the stack pointer.
type frameID uint64

// noFrame is the frameID while the stack pointer is as on entry.
const noFrame frameID = 0

func frameOpenedAt(pc uint64) frameID { return frameID(pc + 1) }

// openedAt returns an address in no unit for noFrame.
func (f frameID) openedAt() uint64 { return uint64(f) - 1 }

// noComparison is state.compared after any instruction but a comparison.
func noComparison() [2]insn.Reg { return [2]insn.Reg{insn.Zero, insn.Zero} }

// blankState returns a state in which every register holds what it did at first.
func blankState(arch *architecture) state {
	s := state{arch: arch, link: arch.Link, owed: 1 << arch.Link, compared: noComparison()}
	for r := range insn.Temp {
		s.regs[r] = original(r)
	}
	s.regs[insn.Zero] = number(0)
	for _, r := range arch.Preserved {
		s.owed |= 1 << r
	}
	return s
}

// entryState returns the state in which the ABI enters a function.
func entryState(arch *architecture) state {
	s := blankState(arch)
	if !arch.hasLinkRegister {
		s.regs[arch.SP] = s.entrySP()
		s.saved[arch.Link] = slotAt(s.sp())
		s.regs[arch.Link] = value{}
	}
	return s
}

func (s *state) sp() value { return s.regs[s.arch.SP] }

// cfa returns the CFA plus off.
func (s *state) cfa(off int64) value { return value{relative, s.arch.SP, off} }

// entrySP returns the stack pointer at a function's first instruction.
func (s *state) entrySP() value { return s.cfa(-s.arch.ReturnSlot) }

// fromCFA reports whether v is the CFA plus a constant.
func (s *state) fromCFA(v value) bool { return v.kind == relative && v.reg == s.arch.SP }

func (s *state) onStack(v value) bool { return s.fromCFA(v) || v.kind == aligned }

// members yields the registers in set.
func members(set rule.RegSet) iter.Seq[insn.Reg] {
	return func(yield func(insn.Reg) bool) {
		for ; set != 0; set &= set - 1 {
			if !yield(insn.Reg(bits.TrailingZeros32(uint32(set)))) {
				return
			}
		}
	}
}

// holder returns a register that holds what r did on entry.
func (s *state) holder(r insn.Reg) (insn.Reg, bool) {
	if s.regs[r] == original(r) {
		return r, true
	}
	for other := range insn.Temp {
		if s.regs[other] == original(r) {
			return other, true
		}
	}
	return 0, false
}

// cfaHolders returns the registers that hold the CFA plus a constant.
func (s *state) cfaHolders() (set rule.RegSet) {
	for r := range insn.Temp {
		if s.fromCFA(s.regs[r]) {
			set |= 1 << r
		}
	}
	return set
}

// inRegister reports whether some register holds what r did on entry.
func (s *state) inRegister(r insn.Reg) bool {
	_, held := s.holder(r)
	return held
}

// impossible reports whether s is a state that no function gets into: it has lost
// what the caller wants back, saved it in the caller's frame, or popped more than
// it pushed.
func (s *state) impossible() bool {
	if s.outermost {
		return false
	}
	for r := range members(s.demanded()) {
		at := s.saved[r].address()
		if s.fromCFA(at) && at.off >= 0 {
			return true
		}
		if !at.known() && !s.inRegister(r) {
			return true
		}
	}
	// vfork pops its return address into a scratch register. If any register would do,
	// the last pop of every epilogue would pass for that.
	if s.ownConvention {
		return s.sp().isAbove(s.entrySP())
	}
	return s.sp().isAbove(s.cfa(0))
}

// demanded returns the owed registers whose loss refutes s.
func (s *state) demanded() rule.RegSet {
	if s.ownConvention {
		return 1 << s.link
	}
	return s.owed
}

// restored reports whether the preserved registers are as the caller expects them.
func (s *state) restored() bool {
	if s.ownConvention {
		return true
	}
	for _, r := range s.arch.Preserved {
		if s.regs[r] != original(r) {
			return false
		}
	}
	return true
}

// frameless reports whether s is as on entry, and so fit for a tail call.
func (s *state) frameless() bool {
	if s.sp() != s.entrySP() || !s.restored() {
		return false
	}
	if s.regs[s.link] == original(s.link) {
		return true
	}
	return !s.arch.hasLinkRegister && s.saved[s.link].address() == s.sp()
}

// hasGrown reports whether the stack pointer is known to be lower than on entry.
func (s *state) hasGrown() bool { return s.entrySP().isAbove(s.sp()) }

func (s *state) hasSavedLinkRegister() bool { return s.arch.hasLinkRegister && s.saved[s.link].known() }

// hasFrameRecord reports whether the frame pointer points at a frame record.
func (s *state) hasFrameRecord() bool {
	fp := s.regs[s.arch.FP]
	record := s.saved[s.arch.FP].address()
	if !record.known() {
		return false
	}
	// A riscv64 leaf's record has no return address, and so half the offset.
	return fp == record.plus(s.arch.RecordOffset) || fp == record.plus(s.arch.RecordOffset/2)
}

// fits reports whether s and t could be two paths into one instruction. A compiler
// gives an instruction one rule, so they must agree on a way to the CFA and on
// where the caller's registers are.
func (s *state) fits(t *state) bool {
	if s.outermost || t.outermost {
		return s.outermost == t.outermost
	}
	for r := range members(s.demanded() & t.demanded()) {
		a, b := s.saved[r], t.saved[r]
		inDifferentSlots := a != b && a.known() && b.known()
		if inDifferentSlots && s.regs[r] != t.regs[r] {
			return false
		}
	}
	return s.link == t.link && s.agreesOnCFA(t)
}

func (s *state) agreesOnCFA(t *state) bool {
	if s.sp() == t.sp() {
		return true
	}
	// With a frame pointer, the paths may differ by an alloca.
	if fp := s.arch.FP; s.hasFrameRecord() && s.regs[fp] == t.regs[fp] {
		return true
	}
	if s.sp().known() && t.sp().known() {
		return false
	}
	// In a loop that probes the stack, only the register with the limit is steady.
	for r, v := range s.regs {
		if s.fromCFA(v) && v == t.regs[r] {
			return true
		}
	}
	return false
}

// join makes s hold only what t does too.
func (s *state) join(t *state) {
	for r := range s.regs {
		if s.regs[r] != t.regs[r] {
			s.regs[r] = value{}
		}
	}
	for r := range members(s.owed) {
		if s.saved[r] != t.saved[r] {
			s.saved[r] = stackSlot{}
		}
	}
	if s.anchor != t.anchor {
		s.anchor = anchor{}
	}
	if s.untrimmedSP != t.untrimmedSP || s.trimmedBy != t.trimmedBy {
		s.forgetTrim()
	}
	if s.compared != t.compared {
		s.compared = noComparison()
	}
	s.pushedArgument = s.pushedArgument && t.pushedArgument
	s.afterClone = s.afterClone && t.afterClone
	s.outermost = s.outermost && t.outermost
	s.ownConvention = s.ownConvention || t.ownConvention
	s.guessed = s.guessed && t.guessed
}

func (s *state) forgetTrim() { s.untrimmedSP, s.trimmedBy = value{}, 0 }

// frameOnly returns a copy of s that holds only what it says of the frame. The rest
// is true of the paths seen so far, which may not be all.
func (s *state) frameOnly() *state {
	t := *s
	for r, v := range t.regs[:insn.Temp] {
		isCallersValue := v.isOriginal() && t.owed.Has(machine.Reg(v.reg))
		if !isCallersValue && !t.onStack(v) {
			t.regs[r] = value{}
		}
	}
	t.regs[insn.Temp] = value{}
	return &t
}

// target returns where a transfer goes, if that is a fixed address.
func (s *state) target(e *insn.Effect) (addr uint64, fixed bool) {
	v := s.regs[e.Via]
	return uint64(v.off) + e.Target, v.kind == constant
}

func (s *state) goesToReturnAddress(e *insn.Effect) bool { return s.regs[e.Via] == original(s.link) }

// isReturn reports whether e is a return, or a jump to the return address.
func (s *state) isReturn(e *insn.Effect) bool {
	return e.Flow == insn.Return || (e.Flow == insn.Jump && s.goesToReturnAddress(e))
}

// returnsCleanly reports whether a transfer leaves all as the caller expects.
// Millicode's caller expects a frame.
func (s *state) returnsCleanly(e *insn.Effect) bool {
	if !s.goesToReturnAddress(e) {
		return false
	}
	return s.inMillicode() || (s.sp() == s.cfa(0) && s.restored())
}
