package unwind

import (
	"slices"

	"example.com/unspool/machine"
)

// A thread that has not run yet stands just after its parent's clone system call,
// on an empty stack. No rule can say that it has no caller, as the parent stands at
// the same address: only the registers tell them apart. So the rule is marked when
// it is compiled, and the registers are looked at on each step.

// A cloneCall describes the clone and clone3 system calls of one architecture.
type cloneCall struct {
	code []string // the instructions that end in the call, in each of their forms

	// Where code matches any system call, numberReg must hold one of numbers.
	numbers   []uint64
	numberReg machine.Reg

	result    machine.Reg
	secondArg machine.Reg

	// outsideFDE says that the C library ends its FDE before the call, so that no
	// address which CFI covers needs a look.
	outsideFDE bool
}

// mayFollowClone reports whether q, whose rule is r, was interrupted right after
// what may be a clone.
func mayFollowClone(q *ruleQuery, r *frameRule) bool {
	// Go's clone is a stack switch, which its rule already has.
	if !q.exact || r.method == GoTable {
		return false
	}
	clone := &archOf(q.arch).clone
	if r.method == CFI && clone.outsideFDE {
		return false
	}
	for _, code := range clone.code {
		before := q.code(q.pc-uint64(len(code)), len(code))
		if string(before) == code {
			return true
		}
	}
	return false
}

// isNewThread reports whether the registers are those of a child of clone, on a
// stack of its own.
func (p *fullPath) isNewThread() bool {
	clone := &archOf(p.arch).clone
	number, _ := p.regs.Get(clone.numberReg)
	isClone := clone.numbers == nil || slices.Contains(clone.numbers, number)

	result, known := p.regs.Get(clone.result)
	isChild := known && result == 0

	// The second argument of clone is the new stack. It is zero for a fork, whose
	// child has its parent's callers. That of clone3 is a size and never zero, but
	// the C libraries use clone3 only with a stack.
	secondArg, _ := p.regs.Get(clone.secondArg)
	hasOwnStack := secondArg != 0

	return isClone && isChild && hasOwnStack
}
