package rule

import "example.com/unspool/machine"

// A Step is what applying a Rule gives.
type Step struct {
	Regs machine.Regs // the caller's
	CFA  uint64

	// Regs keeps scratch registers at the callee's values, because hand-written
	// code may know that its callee spares one, and keep its return address
	// there. These two sets let a caller tell such values from real ones.
	Restored RegSet // found anew by the rule
	Scratch  RegSet // carried over with no promise behind them

	// Unread holds the registers that are unknown because their slots could not be
	// read, and UnreadAt is one such slot.
	Unread   RegSet
	UnreadAt uint64
}

func (s *Step) restore(reg machine.Reg, v uint64) {
	s.Regs.Set(reg, v)
	s.Restored |= 1 << reg
}

// Apply works out the caller's registers. exact says that the callee was
// interrupted, and so may be in its epilogue. Only the CFA, the return address and
// SP are required: any other register that cannot be found becomes unknown.
func (r *Rule) Apply(out *Step, regs *machine.Regs, mem *Memory, exact bool) Fault {
	abi := ABIOf(regs.Arch())
	e := evaluator{rule: r, regs: regs, mem: mem}
	cfa, fault := e.frameAddress()
	if fault.Kind != OK {
		return fault
	}
	e.cfa = cfa

	// An epilogue that has popped the return address has put it in the link register.
	returnLoc := r.Return
	if exact && abi.HasLinkRegister() && e.isPopped(abi, returnLoc) {
		returnLoc = Loc{Kind: RegPlus, Reg: abi.Link}
	}
	pc, fault := e.value(returnLoc)
	if fault.Kind != OK {
		return fault
	}

	fault = e.restoreRegisters(out, abi, exact)
	if fault.Kind != OK {
		return fault
	}
	if r.VectorLength.Kind != Default {
		e.restoreVectorLength(&out.Regs, abi, exact)
	}
	// Keeping a spent link register would let the caller pass for a leaf that
	// returns to itself.
	if abi.HasLinkRegister() && r.spendsLink(abi, &out.Regs, pc) {
		out.Regs.Forget(abi.Link)
	}
	out.Regs.SetPC(pc)
	return Fault{}
}

// spendsLink reports whether the call overwrote the caller's link register. Every
// call does, except one that links through another register, as those of riscv64's
// millicode do. caller holds the restored registers, and pc is the return address.
func (r *Rule) spendsLink(abi *ABI, caller *machine.Regs, pc uint64) bool {
	// A signal is no call: the kernel saved the register as it was.
	link, known := caller.Get(abi.Link)
	holdsReturnAddress := known && link == pc && !r.Interrupted
	// If the return address came from memory and the rule says nothing of the link
	// register, that holds whatever the callee left in it.
	isLeftOver := r.Regs[abi.Link].Kind == Default && r.Return.Kind != RegPlus
	return holdsReturnAddress || isLeftOver
}

// An evaluator finds values in one frame.
type evaluator struct {
	rule *Rule
	regs *machine.Regs
	mem  *Memory
	cfa  uint64
}

// restoreRegisters fills out with all but the caller's PC. It fails only if the
// rule says where SP is, and that cannot be found.
func (e *evaluator) restoreRegisters(out *Step, abi *ABI, exact bool) Fault {
	out.Regs = *e.regs
	out.Regs.SetSP(e.cfa)
	out.CFA = e.cfa
	out.Restored = 1 << abi.SP
	out.Scratch = abi.General() &^ (abi.CalleeSaved | 1<<abi.SP)
	out.Unread = 0
	for i, loc := range e.rule.Regs[:abi.NumRegs] {
		if loc.Kind == Default {
			continue
		}
		reg := machine.Reg(i)
		out.Scratch &^= 1 << reg
		if loc.Kind == Same || (exact && e.isPopped(abi, loc)) {
			continue
		}
		// Nearly every register is saved at the CFA, and this is quicker than e.value.
		if loc.Kind == AtCFA {
			if v, ok := e.mem.Word(e.cfa + uint64(loc.Offset)); ok {
				out.restore(reg, v)
				continue
			}
		}
		v, fault := e.value(loc)
		if fault.Kind == OK {
			out.restore(reg, v)
			continue
		}
		if reg == abi.SP && loc.Kind != Lost {
			return fault
		}
		out.Regs.Forget(reg)
		if fault.Kind == Unreadable {
			out.Unread |= 1 << reg
			out.UnreadAt = fault.Addr
		}
	}
	return Fault{}
}

// restoreVectorLength sets the caller's vector length, which the rule has a Loc for.
func (e *evaluator) restoreVectorLength(caller *machine.Regs, abi *ABI, exact bool) {
	loc := e.rule.VectorLength
	if loc.Kind == Same || (exact && e.isPopped(abi, loc)) {
		return
	}
	v, fault := e.value(loc)
	if fault.Kind != OK {
		caller.Forget(abi.VectorLength)
		return
	}
	caller.Set(abi.VectorLength, v)
}

// frameAddress returns the CFA.
func (e *evaluator) frameAddress() (uint64, Fault) {
	switch loc := e.rule.CFA; loc.Kind {
	case RegPlus, AtReg:
		return e.value(loc)
	case Expr:
		return e.evaluate(e.rule.expression(loc), false)
	}
	return 0, malformed("the rule does not define the CFA")
}

// isPopped reports whether loc is a slot that an epilogue has left behind, below
// the stack pointer. Tables often go on naming it, but the register holds the value
// again, and the slot may have been overwritten or left out of the capture:
//
//	pop %rbx
//	ret      # GCC's table still says that rbx is at CFA-16
func (e *evaluator) isPopped(abi *ABI, loc Loc) bool {
	if loc.Kind != AtCFA {
		return false
	}
	sp := e.regs.SP()
	slot := e.cfa + uint64(loc.Offset)
	if slot >= sp {
		return false
	}
	// Where the rule leads to another stack, lying below SP means nothing.
	if e.cfa < sp || e.rule.Interrupted {
		return false
	}
	if sp-slot > abi.RedZone {
		return true
	}
	// A leaf may save registers in the red zone, so a slot there is believed if it
	// was captured.
	_, readable := e.mem.Word(slot)
	return !readable
}

// value returns the value that loc describes.
func (e *evaluator) value(loc Loc) (v uint64, fault Fault) {
	switch loc.Kind {
	case AtCFA, CFAPlus:
		v = e.cfa + uint64(loc.Offset)
	case RegPlus, AtReg:
		v, fault = e.register(loc.Reg)
		v += uint64(loc.Offset)
	case AtExpr, Expr:
		v, fault = e.evaluate(e.rule.expression(loc), true)
	default:
		return 0, malformed("the rule does not say where the return address is")
	}
	if fault.Kind == OK && loc.inMemory() {
		return e.load(v)
	}
	return v, fault
}

func (e *evaluator) register(reg machine.Reg) (uint64, Fault) {
	v, known := e.regs.Get(reg)
	if !known {
		return 0, Fault{Kind: Unknown, Reg: reg}
	}
	return v, Fault{}
}

func (e *evaluator) load(addr uint64) (uint64, Fault) {
	v, ok := e.mem.Word(addr)
	if !ok {
		return 0, Fault{Kind: Unreadable, Addr: addr}
	}
	return v, Fault{}
}
