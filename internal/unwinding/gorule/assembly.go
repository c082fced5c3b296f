package gorule

import (
	"bytes"

	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// assemblyRule sets the rule for a function written in assembly.
func (s *site) assemblyRule(rule *rule.Rule) StackSwitch {
	st := s.follow()
	away := st == nil || !st.regs[s.SP].known
	switch {
	case st != nil && s.role == newThread && st.syscalled:
		return s.afterClone(rule)
	case away && s.Flags&pclntab.SPWrite == 0: // the table knows better
		s.compiledRule(rule)
		return StackSwitch{}
	case st == nil:
		return StackSwitch{kind: noWayBack}
	case away:
		return s.awayRule(rule, st)
	case s.describe(rule, st, s.SP):
		return StackSwitch{}
	case s.role == mcall, s.role == morestack:
		// Having no frame, they lose their return address at their first call, by
		// when the goroutine has it.
		return s.awayRule(rule, st)
	}
	return StackSwitch{kind: noWayBack}
}

// afterClone deals with the code that follows the system call in clone. The
// parent returns at once, and all that stands after its return is the child's.
func (s *site) afterClone(frameRule *rule.Rule) StackSwitch {
	var in insn.Effect
	for pc := s.Start; pc < s.addr && pc-s.Start < uint64(len(s.code)); pc += uint64(in.Size) {
		if s.decode(&in, pc); in.Flow == insn.Return {
			*frameRule = rule.Rule{Outermost: true}
			return StackSwitch{}
		}
	}
	s.describe(frameRule, s.entryState(), s.SP) // it has no frame
	return StackSwitch{kind: parentOrChild}
}

// awayRule sets the rule that holds once the function is back on the stack it began on.
func (s *site) awayRule(rule *rule.Rule, st *state) StackSwitch {
	// A register that still points into the frame gives the way back by itself.
	base := s.anchor(st)
	var sw StackSwitch
	switch {
	case s.role == mcall:
		s.resumeRule(rule)
		return StackSwitch{kind: fromMcall, base: base}
	case s.role == morestack:
		s.resumeRule(rule)
		return StackSwitch{kind: fromMorestack, base: base}
	case s.role == systemstack:
		sw = StackSwitch{kind: fromSystemstack, base: base}
		if base != noBase {
			sw.offset = st.home.offset - st.regs[base].offset
		}
	case s.role == cgocallback && s.exact:
		sw = StackSwitch{kind: fromLastCallback}
	case s.role == cgocallback:
		sw = StackSwitch{kind: fromCallback, offset: -st.home.offset}
	case s.role == asmcgocall && st.calledAway:
		// No register will do, as a callback may have moved the goroutine's stack.
		sw = StackSwitch{kind: fromC, offset: s.goroutineSlot()}
	case base != noBase && s.describe(rule, st, base):
		return StackSwitch{kind: byRegister}
	default:
		return StackSwitch{kind: noWayBack}
	}
	if st.regs[s.SP] = st.home; !st.home.known || !s.describe(rule, st, s.SP) {
		return StackSwitch{kind: noWayBack}
	}
	return sw
}

// anchor returns a register that points into the stack that the function began
// on, if possible one that a callee must preserve, or else noBase.
func (s *site) anchor(st *state) machine.Reg {
	for _, among := range [...]rule.RegSet{1 << s.SP, 1 << s.FP, s.CalleeSaved, ^rule.RegSet(0)} {
		for reg := range machine.Reg(s.NumRegs) {
			if among.Has(reg) && s.onStack(st.regs[reg]) {
				return reg
			}
		}
	}
	return noBase
}

// goroutineSlot returns where above the stack pointer asmcgocall keeps the goroutine.
func (s *site) goroutineSlot() int32 {
	switch {
	case s.arch != machine.AMD64:
		return 0
	case bytes.Contains(s.code, []byte{0x48, 0x89, 0x7c, 0x24, 48}): // mov %rdi, 48(%rsp), in older releases
		return 48
	}
	return 8
}

// resumeRule sets the rule for mcall and morestack, which leave nothing on the
// goroutine's stack: not even a return address survives its being moved. Crossing
// gives the caller's registers, with its program counter in a scratch one.
func (s *site) resumeRule(frameRule *rule.Rule) {
	s.describe(frameRule, s.entryState(), s.SP)
	frameRule.CFA.Offset, frameRule.Return = 0, rule.Loc{Kind: rule.RegPlus, Reg: s.result}
	if s.hasLink() {
		frameRule.Regs[s.Link] = rule.Loc{Kind: rule.Same}
	}
	s.loseRegisters(frameRule)
}

// describe sets the rule from st, in which base points into the frame. It
// reports false if the return address has been lost.
func (s *site) describe(frameRule *rule.Rule, st *state, base machine.Reg) bool {
	*frameRule = rule.Entry(s.arch)
	frameRule.CFA = rule.Loc{Kind: rule.RegPlus, Reg: base, Offset: s.pushed - st.regs[base].offset}
	for reg := range machine.Reg(s.NumRegs) {
		// A function that sets g does so for its caller too, unless it saved the old one.
		unchanged := st.regs[reg] == atEntry(reg) || reg == s.g && !st.saved[reg].known
		if s.CalleeSaved.Has(reg) && !unchanged {
			frameRule.Regs[reg] = s.locate(st, reg, base)
		}
	}
	switch {
	case !s.hasLink():
	case s.role == morestack:
		frameRule.Return, frameRule.Regs[s.Link] = s.locate(st, s.growReturn, base), s.locate(st, s.growLink, base)
	default:
		frameRule.Return = s.locate(st, s.Link, base)
	}
	return frameRule.Return.Kind != rule.Lost
}

// locate returns where the value is that reg had at the function's entry.
func (s *site) locate(st *state, reg, base machine.Reg) rule.Loc {
	switch c := st.saved[reg]; {
	case st.regs[reg] == atEntry(reg):
		return rule.Loc{Kind: rule.RegPlus, Reg: reg}
	case c.known && base == s.SP:
		return s.slot(c.at-s.pushed, st.regs[base].offset-s.pushed)
	case c.known: // not from the CFA: this stack pointer says nothing of what is popped
		return rule.Loc{Kind: rule.AtReg, Reg: base, Offset: c.at - st.regs[base].offset}
	}
	for other := range machine.Reg(s.NumRegs) {
		if st.regs[other] == atEntry(reg) {
			return rule.Loc{Kind: rule.RegPlus, Reg: other}
		}
	}
	return rule.Loc{Kind: rule.Lost}
}
