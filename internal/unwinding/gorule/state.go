package gorule

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// A value is what a register held at the function's entry, plus an offset. The zero
// value stands for anything else.
type value struct {
	known  bool
	reg    machine.Reg
	offset int32
}

func entryValue(reg machine.Reg) value { return value{known: true, reg: reg} }

func (v value) plus(n int64) value {
	if !v.known || n != int64(int32(n)) {
		return value{}
	}
	v.offset += int32(n)
	return v
}

// pointsIntoStack reports whether v is an address in the stack on which the function was called.
func (c *conventions) pointsIntoStack(v value) bool { return v.known && v.reg == c.SP }

// A savedValue is a value that was stored in the stack on which the function was called.
type savedValue struct {
	value
	slot int32 // counted from the stack pointer at the function's entry
}

// A state is what is known before an instruction.
type state struct {
	regs  [insn.NumRegs]value
	saved [32]savedValue // indexed by the register that the value stems from

	// lastSP is the stack pointer as it last was before the function went off its stack.
	lastSP value

	calledOffStack bool // the function has made a call since it went off its stack
	madeSyscall    bool // it has made a system call on some path that leads here
}

func (c *conventions) entryState() *state {
	st := &state{lastSP: entryValue(c.SP)}
	for reg := range machine.Reg(c.NumRegs) {
		st.regs[reg] = entryValue(reg)
	}
	return st
}

// isOffStack reports whether the stack pointer is at no known distance from its value
// at the entry: the function has moved to another stack, or has realigned its own.
func (st *state) isOffStack(sp machine.Reg) bool { return !st.regs[sp].known }

// merge keeps what st and other agree on, and reports whether st changed.
func (st *state) merge(other *state, sp machine.Reg) bool {
	before := *st
	// Code that is reached both with and without a switch of stacks finds its way
	// back as it does after one, so the path that is off the stack prevails.
	if st.isOffStack(sp) == other.isOffStack(sp) {
		if st.lastSP != other.lastSP {
			st.lastSP = value{}
		}
		st.calledOffStack = st.calledOffStack && other.calledOffStack
	} else if other.isOffStack(sp) {
		st.lastSP = other.lastSP
		st.calledOffStack = other.calledOffStack
	}
	for i := range st.regs {
		if st.regs[i] != other.regs[i] {
			st.regs[i] = value{}
		}
	}
	for i := range st.saved {
		if st.saved[i] != other.saved[i] {
			st.saved[i] = savedValue{}
		}
	}
	st.madeSyscall = st.madeSyscall || other.madeSyscall
	return *st != before
}
