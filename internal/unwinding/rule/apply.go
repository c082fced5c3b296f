package rule

import (
	"math/bits"

	"example.com/unspool/machine"
)

// A Step is what applying a Rule gives.
type Step struct {
	Regs machine.Regs // the caller's
	CFA  uint64

	// Regs keeps scratch registers at the callee's values, because hand-written
	// code may know that its callee spares one, and keep its return address
	// there. These two sets let a caller tell such values from real ones.
	Restored RegSet // found anew by the rule
	Scratch  RegSet // carried over with no promise behind them

	// Registers that are unknown because their slots could not be read, and one such slot.
	Unread   RegSet
	UnreadAt uint64
}

// DropScratch forgets the registers in set.
func DropScratch(regs *machine.Regs, set RegSet) {
	for ; set != 0; set &= set - 1 {
		regs.Forget(machine.Reg(bits.TrailingZeros32(uint32(set))))
	}
}

// Apply works out the caller's registers. exact says that the callee was
// interrupted, and so may be in its epilogue. Only the CFA and the return
// address are required: any other register that cannot be found becomes unknown.
func (r *Rule) Apply(out *Step, regs *machine.Regs, mem *Memory, exact bool) Fault {
	abi := ABIOf(regs.Arch())
	e := evaluator{rule: r, regs: regs, mem: mem}
	cfa, fault := e.frameAddress()
	if fault.Kind != OK {
		return fault
	}
	e.cfa = cfa
	ret := r.Return
	if ret.Kind == AtCFA && exact && abi.RedZone == 0 && e.popped(abi, ret) {
		ret = Loc{Kind: RegPlus, Reg: abi.Link}
	}
	pc, fault := e.value(ret)
	if fault.Kind != OK {
		return fault
	}

	out.Regs, out.CFA, out.Restored, out.Scratch = *regs, cfa, 1<<abi.SP, abi.General()&^(abi.CalleeSaved|1<<abi.SP)
	out.Unread = 0
	out.Regs.SetSP(cfa)
	for i, loc := range r.Regs[:abi.NumRegs] {
		if loc.Kind == Default {
			continue
		}
		reg := machine.Reg(i)
		out.Scratch &^= 1 << reg
		if loc.Kind == Same || exact && loc.Kind == AtCFA && e.popped(abi, loc) {
			continue
		}
		if loc.Kind == AtCFA { // nearly all are
			if v, ok := mem.Word(cfa + uint64(loc.Offset)); ok {
				out.Regs.Set(reg, v)
				out.Restored |= 1 << reg
				continue
			}
		}
		v, fault := e.value(loc)
		switch {
		case fault.Kind == OK:
			out.Regs.Set(reg, v)
			out.Restored |= 1 << reg
		case reg == abi.SP && loc.Kind != Lost:
			return fault
		case fault.Kind == Unreadable:
			out.Unread, out.UnreadAt = out.Unread|1<<reg, fault.Addr
			fallthrough
		default:
			out.Regs.Forget(reg)
		}
	}
	// A call overwrote the link register, unless it linked through another one.
	// Keeping it would let the caller pass for a leaf that returns to itself.
	if link, known := out.Regs.Get(abi.Link); known && link == pc && !r.Interrupted || r.spendsLink(abi) {
		out.Regs.Forget(abi.Link)
	}
	out.Regs.SetPC(pc)
	return Fault{}
}

// spendsLink reports whether the return address came from memory and the rule
// has nothing else to say of the link register.
func (r *Rule) spendsLink(abi *ABI) bool {
	return int(abi.Link) < abi.NumRegs && r.Regs[abi.Link].Kind == Default && r.Return.Kind != RegPlus
}

// An evaluator finds values in one frame.
type evaluator struct {
	rule *Rule
	regs *machine.Regs
	mem  *Memory
	cfa  uint64
}

func (e *evaluator) frameAddress() (uint64, Fault) {
	switch loc := e.rule.CFA; loc.Kind {
	case RegPlus, AtReg:
		return e.value(loc)
	case Expr:
		return e.evaluate(e.rule.expression(loc), false)
	}
	return 0, malformed("the rule does not define the CFA")
}

// popped reports whether a slot lies below the stack pointer, where an epilogue
// has left it behind: tables often go on naming it, but the register holds the
// value again. In the red zone the slot may be in use, so it wins if it is there.
func (e *evaluator) popped(abi *ABI, loc Loc) bool {
	sp, slot := e.regs.SP(), e.cfa+uint64(loc.Offset)
	if slot >= sp || e.cfa < sp || e.rule.Interrupted {
		return false
	}
	if sp-slot > abi.RedZone {
		return true
	}
	_, readable := e.mem.Word(slot)
	return !readable
}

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
	if fault.Kind == OK && (loc.Kind == AtCFA || loc.Kind == AtReg || loc.Kind == AtExpr) {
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
