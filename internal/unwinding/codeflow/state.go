package codeflow

import (
	"math/bits"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// A valueKind is what is known of a register.
type valueKind uint8

const (
	unknown  valueKind = iota
	constant           // off
	relative           // what reg held on entry, plus off; the stack pointer's stands for the CFA
	aligned            // what the stack pointer was rounded down to, plus off
	loaded             // what memory holds at a relative value
	indexed            // taken from a table, as the target of a switch is
	global             // taken from a fixed address, as the target of a PLT stub is
)

// A value is what a register holds, or the address of a stack slot.
type value struct {
	kind valueKind
	reg  insn.Reg
	off  int64
}

func number(n int64) value      { return value{kind: constant, off: n} }
func original(r insn.Reg) value { return value{kind: relative, reg: r} }

func (v value) known() bool           { return v.kind != unknown }
func (v value) sameBase(w value) bool { return v.kind == w.kind && v.reg == w.reg }

func (v value) plus(n int64) value {
	switch v.kind {
	case constant, relative, aligned:
		v.off += n
	case loaded, global:
		if n != 0 {
			return value{}
		}
	}
	return v
}

// A slot is a value in half the room, for addresses on the stack.
type slot struct {
	kind valueKind
	reg  insn.Reg
	off  int32
}

func slotAt(v value) slot {
	if v.off != int64(int32(v.off)) {
		return slot{}
	}
	return slot{v.kind, v.reg, int32(v.off)}
}

func (s slot) known() bool    { return s.kind != unknown }
func (s slot) address() value { return value{s.kind, s.reg, int64(s.off)} }

// A state is what holds at one instruction, on every way to it.
type state struct {
	isa   *insn.ISA
	regs  [insn.NumRegs]value
	saved [32]slot    // where each register's value on entry is kept
	kept  rule.RegSet // the registers that the caller wants back

	// A frame that realigns its stack may keep the way back only in memory.
	anchorSlot slot
	anchor     value

	// Millicode's routines share a tail, which gives back the room that each did
	// not need. Just after it, sp is trimmed plus what trimmedBy holds.
	trimmed   value
	trimmedBy insn.Reg

	link     insn.Reg    // held the return address on entry
	compared [2]insn.Reg // by the previous instruction
	// opened names the frame by the instruction that first moved the stack
	// pointer. It is 0 while there is no frame.
	opened    uint64
	pushing   bool // an argument has been pushed, with no branch or call since
	cloned    bool // a clone system call lies behind, with no call since
	outermost bool
	guessed   bool // comes from a supposition that the code did not bear out
}

// blankState returns a state in which every register holds what it did at first.
func blankState(isa *insn.ISA) state {
	s := state{isa: isa, link: isa.Link, kept: 1 << isa.Link, compared: [2]insn.Reg{insn.Zero, insn.Zero}}
	for r := range insn.Temp {
		s.regs[r] = original(r)
	}
	s.regs[insn.Zero] = number(0)
	for _, r := range isa.Preserved {
		s.kept |= 1 << r
	}
	return s
}

// entryState returns the state in which the ABI enters a function.
func entryState(isa *insn.ISA) state {
	s := blankState(isa)
	s.regs[isa.SP].off = -isa.ReturnSlot
	if isa.ReturnSlot != 0 {
		s.saved[isa.Link], s.regs[isa.Link] = slotAt(s.sp()), value{}
	}
	return s
}

func (s *state) sp() value { return s.regs[s.isa.SP] }

func (s *state) cfa(off int64) value { return value{relative, s.isa.SP, off} }

// fromCFA reports whether v is the CFA plus a constant.
func (s *state) fromCFA(v value) bool { return v.kind == relative && v.reg == s.isa.SP }

func (s *state) onStack(v value) bool { return s.fromCFA(v) || v.kind == aligned }

// members yields the registers in set.
func members(set rule.RegSet) func(func(insn.Reg) bool) {
	return func(yield func(insn.Reg) bool) {
		for ; set != 0 && yield(insn.Reg(bits.TrailingZeros32(uint32(set)))); set &= set - 1 {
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

func (s *state) holds(r insn.Reg) bool {
	_, held := s.holder(r)
	return held
}

// impossible reports whether s is a state that no function gets into: it has
// popped more than it pushed, or lost what the caller wants back.
func (s *state) impossible() bool {
	if s.outermost {
		return false
	}
	for r := range members(s.kept) {
		if at := s.saved[r].address(); s.fromCFA(at) && at.off >= 0 {
			return true // in the caller's frame
		} else if !at.known() && !s.holds(r) {
			return true
		}
	}
	return s.fromCFA(s.sp()) && s.sp().off > 0
}

// restored reports whether every preserved register is as it was on entry.
func (s *state) restored() bool {
	for _, r := range s.isa.Preserved {
		if s.regs[r] != original(r) {
			return false
		}
	}
	return true
}

// frameless reports whether s is as on entry, and so fit for a tail call.
func (s *state) frameless() bool {
	if s.sp() != s.cfa(-s.isa.ReturnSlot) || !s.restored() {
		return false
	}
	return s.regs[s.link] == original(s.link) || s.isa.ReturnSlot != 0 && s.saved[s.link].address() == s.sp()
}

// framed reports whether the frame pointer points at a frame record.
func (s *state) framed() bool {
	fp, record := s.regs[s.isa.FP], s.saved[s.isa.FP].address()
	if !record.known() {
		return false
	}
	// A riscv64 leaf's record has no return address, and so half the offset.
	return fp == record.plus(s.isa.RecordOffset) || fp == record.plus(s.isa.RecordOffset/2)
}

// fits reports whether s and t could be two ways into one instruction.
func (s *state) fits(t *state) bool {
	if s.outermost || t.outermost {
		return s.outermost == t.outermost
	}
	for r := range members(s.kept) {
		if a, b := s.saved[r], t.saved[r]; a != b && s.regs[r] != t.regs[r] && a.known() && b.known() {
			return false
		}
	}
	if s.link != t.link {
		return false
	}
	if fp := s.isa.FP; s.sp() == t.sp() || s.framed() && s.regs[fp] == t.regs[fp] {
		return true
	}
	if s.sp().known() && t.sp().known() {
		return false
	}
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
	for r := range members(s.kept) {
		if s.saved[r] != t.saved[r] {
			s.saved[r] = slot{}
		}
	}
	if s.anchorSlot != t.anchorSlot || s.anchor != t.anchor {
		s.anchorSlot, s.anchor = slot{}, value{}
	}
	if s.trimmed != t.trimmed || s.trimmedBy != t.trimmedBy {
		s.trimmed, s.trimmedBy = value{}, 0
	}
	if s.compared != t.compared {
		s.compared = [2]insn.Reg{insn.Zero, insn.Zero}
	}
	s.pushing = s.pushing && t.pushing
	s.cloned = s.cloned && t.cloned
	s.outermost = s.outermost && t.outermost
	s.guessed = s.guessed && t.guessed
}
