package gorule

import (
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// assemblyRule sets the rule for a function written in assembly.
func (at *funcAddr) assemblyRule(r *rule.Rule) StackSwitch {
	st := at.follow()
	if st != nil && at.role == startsThread && st.madeSyscall {
		return at.ruleAfterClone(r)
	}

	if st == nil || st.isOffStack(at.SP) {
		writesSP := at.Flags&pclntab.SPWrite != 0 || (st != nil && at.table.IsGo116())
		if !writesSP {
			// The assembler accounted for every write to SP, so the table is right
			// although the instructions could not be followed.
			at.compiledRule(r)
			return StackSwitch{}
		}
		if st == nil {
			return StackSwitch{kind: noWayBack}
		}
		return at.offStackRule(r, st)
	}

	if at.ruleFromState(r, st, at.SP) {
		return StackSwitch{}
	}
	if at.role.savesCallerInGoroutine() {
		// Having no frame, mcall and morestack lose their return address at their
		// first call. By then they have stored it in the goroutine.
		return at.offStackRule(r, st)
	}
	return StackSwitch{kind: noWayBack}
}

// ruleAfterClone sets the rule for the code that follows the system call in clone:
//
//	SYSCALL
//	CMPQ AX, $0   // both threads run this, and only the result tells them apart
//	JEQ  child
//	RET
//	child: ...    // all that stands after the parent's return is the child's
func (at *funcAddr) ruleAfterClone(r *rule.Rule) StackSwitch {
	if at.followsReturn() {
		*r = rule.Rule{Outermost: true}
		return StackSwitch{}
	}
	at.ruleFromState(r, at.entryState(), at.SP) // clone has no frame
	return StackSwitch{kind: parentOrChild}
}

// followsReturn reports whether a return instruction stands before the address.
func (at *funcAddr) followsReturn() bool {
	var effect insn.Effect
	for pc := at.Start; pc < at.addr && at.hasCode(pc); pc += uint64(effect.Size) {
		at.decode(&effect, pc)
		if effect.Flow == insn.Return {
			return true
		}
	}
	return false
}

// offStackRule returns the switch that leads back to the stack on which the function
// was called, and sets the rule that holds once that has been crossed.
func (at *funcAddr) offStackRule(r *rule.Rule, st *state) StackSwitch {
	anchor := at.findAnchor(st)
	var stackSwitch StackSwitch
	switch {
	case at.role.needsG() && !at.keepsGInRegister():
		return StackSwitch{kind: noWayBack}
	case at.role == mcall:
		at.ruleFromGoroutine(r)
		return StackSwitch{kind: fromMcall, anchor: anchor}
	case at.role == morestack:
		at.ruleFromGoroutine(r)
		return StackSwitch{kind: fromMorestack, anchor: anchor}
	case at.role == systemstack:
		stackSwitch = StackSwitch{kind: fromSystemstack, anchor: anchor}
		if anchor != noAnchor {
			stackSwitch.offset = st.lastSP.offset - st.regs[anchor].offset
		}
	case at.role == cgocallback && at.exact:
		stackSwitch = StackSwitch{kind: fromInnermostCallback}
	case at.role == cgocallback:
		stackSwitch = StackSwitch{kind: fromCallback, offset: -st.lastSP.offset}
	case at.role == asmcgocall && st.calledOffStack:
		// No anchor will do, as a callback may have moved the goroutine's stack.
		stackSwitch = StackSwitch{kind: fromC, offset: at.cgoGoroutineSlot()}
	default:
		if anchor != noAnchor && at.ruleFromState(r, st, anchor) {
			return StackSwitch{kind: throughAnchor}
		}
		return StackSwitch{kind: noWayBack}
	}

	// Crossing puts the stack pointer back where the function left its stack.
	st.regs[at.SP] = st.lastSP
	if !st.lastSP.known || !at.ruleFromState(r, st, at.SP) {
		return StackSwitch{kind: noWayBack}
	}
	return stackSwitch
}

// findAnchor returns a register that still points into the stack on which the
// function was called, or else noAnchor. It prefers those whose value is most
// likely to be known in an outer frame.
func (at *funcAddr) findAnchor(st *state) machine.Reg {
	const anyRegister = ^rule.RegSet(0)
	for _, candidates := range [...]rule.RegSet{1 << at.SP, 1 << at.FP, at.CalleeSaved, anyRegister} {
		for reg := range machine.Reg(at.NumRegs) {
			if candidates.Has(reg) && at.pointsIntoStack(st.regs[reg]) {
				return reg
			}
		}
	}
	return noAnchor
}

// ruleFromGoroutine sets the rule for mcall and morestack. They leave nothing on the
// goroutine's stack, not even a return address that would survive its being moved.
// Crossing loads the caller's registers from g.sched, and the rule passes them on.
// The caller's program counter travels in the result register, which is scratch.
func (at *funcAddr) ruleFromGoroutine(r *rule.Rule) {
	at.ruleFromState(r, at.entryState(), at.SP)
	r.CFA.Offset = 0
	r.Return = rule.Loc{Kind: rule.RegPlus, Reg: at.result}
	if at.hasLinkRegister {
		r.Regs[at.Link] = rule.Loc{Kind: rule.Same}
	}
	at.loseCalleeSaved(r)
}

// ruleFromState sets the rule from st, in which base points into the frame. It
// reports false if the return address has been lost.
func (at *funcAddr) ruleFromState(r *rule.Rule, st *state, base machine.Reg) bool {
	*r = rule.Entry(at.arch)
	r.CFA = rule.Loc{Kind: rule.RegPlus, Reg: base, Offset: at.returnSlot - st.regs[base].offset}
	for reg := range machine.Reg(at.NumRegs) {
		unchanged := st.regs[reg] == entryValue(reg)
		// A function that sets g does so for its caller too, unless it saved the old one.
		setForCaller := reg == at.g && !st.saved[reg].known
		if at.CalleeSaved.Has(reg) && !unchanged && !setForCaller {
			r.Regs[reg] = at.locate(st, reg, base)
		}
	}
	if at.hasLinkRegister {
		if at.role == morestack {
			r.Return = at.locate(st, at.morestackReturn, base)
			r.Regs[at.Link] = at.locate(st, at.morestackCallerLink, base)
		} else {
			r.Return = at.locate(st, at.Link, base)
		}
	}
	return r.Return.Kind != rule.Lost
}

// locate returns where the value is that reg had at the function's entry.
func (at *funcAddr) locate(st *state, reg, base machine.Reg) rule.Loc {
	if st.regs[reg] == entryValue(reg) {
		return rule.Loc{Kind: rule.RegPlus, Reg: reg}
	}
	if saved := st.saved[reg]; saved.known {
		return at.locateSlot(saved.slot, base, st.regs[base].offset)
	}
	for other := range machine.Reg(at.NumRegs) {
		if st.regs[other] == entryValue(reg) {
			return rule.Loc{Kind: rule.RegPlus, Reg: other}
		}
	}
	return rule.Loc{Kind: rule.Lost}
}

// locateSlot returns the location of a stack slot. slot and baseOffset are both
// counted from the stack pointer at the function's entry.
//
// A slot that is named from the CFA and lies below the stack pointer is taken for one
// that an epilogue has popped. Where that would be wrong, it is named from base.
func (at *funcAddr) locateSlot(slot int32, base machine.Reg, baseOffset int32) rule.Loc {
	spIsElsewhere := base != at.SP
	liveBelowSP := at.savesBelowSP && slot < baseOffset
	if spIsElsewhere || liveBelowSP {
		return rule.Loc{Kind: rule.AtReg, Reg: base, Offset: slot - baseOffset}
	}
	return rule.Loc{Kind: rule.AtCFA, Offset: slot - at.returnSlot}
}
