package unwind

import (
	"errors"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A trampoline is the code that a signal handler returns to. It is known by its
// bytes, as its unwind table may be missing or restore too little.
type trampoline struct {
	loadNumber string // puts the number of rt_sigreturn in a register
	syscall    string
}

// A signalFrame describes the kernel's struct rt_sigframe. The offsets are from
// the stack pointer, as the trampoline finds it.
type signalFrame struct {
	trampolines []trampoline
	regs        []machine.Reg // the order of the saved registers; nil if it is DWARF's
	regsOffset  int32
	pcOffset    int32
}

var errSignalForbidden = errors.New("it is a signal trampoline, and the signal method is not allowed")

// trampolineRule replaces r, which a table may have filled, if q is in a signal
// trampoline. It reports whether it did.
func (u *Unwinder) trampolineRule(q *ruleQuery, r *frameRule) bool {
	// Without the Signal method, a table that describes the signal frame still
	// serves. And a user who allows only frame pointers gets a plain walk of them.
	if !u.allows(Signal) && (r.Interrupted || !u.readsFiles()) {
		return false
	}
	frame := &archOf(q.arch).signal
	if !frame.isTrampoline(q) {
		return false
	}
	if u.allows(Signal) {
		frame.fillRule(r, rule.ABIOf(q.arch))
	} else {
		// No call comes before a trampoline, so r is the rule of another function.
		*r = frameRule{trampoline: true, reason: NoRule, err: errSignalForbidden}
	}
	return true
}

// fillRule sets r to the rule that restores every register from the signal frame.
func (f *signalFrame) fillRule(r *frameRule, abi *rule.ABI) {
	savedAt := func(offset int32) rule.Loc {
		return rule.Loc{Kind: rule.AtReg, Reg: abi.SP, Offset: offset}
	}
	*r = frameRule{method: Signal, trampoline: true}
	for i := range abi.NumRegs {
		reg := machine.Reg(i)
		if f.regs != nil {
			reg = f.regs[i]
		}
		// The PC may have the slot of a register that is always zero.
		if offset := f.regsOffset + wordSize*int32(i); offset != f.pcOffset {
			r.Regs[reg] = savedAt(offset)
		}
	}
	r.CFA = r.Regs[abi.SP]
	r.Return = savedAt(f.pcOffset)
	r.Interrupted = true
}

// isInOrdinaryFunction reports whether r, from a table, shows that q is in no
// trampoline. That spares reading the code, which is a miss in every cache.
func isInOrdinaryFunction(q *ruleQuery, r *frameRule) bool {
	if r.method != CFI || r.Interrupted {
		return false
	}
	// A trampoline's own FDE covers a few instructions.
	const maxTrampolineFDE = 64
	isLong := q.row.FuncEnd-q.row.FuncStart > maxTrampolineFDE
	// A return address is looked up one byte early. For a trampoline that finds the
	// FDE of the function before, which ends at the PC.
	holdsPC := q.pc-q.bias < q.row.FuncEnd
	return isLong && holdsPC
}

// isTrampoline reports whether q is at a trampoline's first instruction, or was
// interrupted at its second.
func (f *signalFrame) isTrampoline(q *ruleQuery) bool {
	for _, t := range f.trampolines {
		if t.startsAt(q, q.pc) {
			return true
		}
		if q.exact && t.startsAt(q, q.pc-uint64(len(t.loadNumber))) {
			return true
		}
	}
	return false
}

func (t trampoline) startsAt(q *ruleQuery, addr uint64) bool {
	n := len(t.loadNumber)
	code := q.code(addr, n+len(t.syscall))
	return code != nil && string(code[:n]) == t.loadNumber && string(code[n:]) == t.syscall
}
