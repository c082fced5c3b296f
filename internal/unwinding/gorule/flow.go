package gorule

import (
	"math/bits"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// maxSteps bounds the instructions followed for one address. The functions that
// need following have fewer than 300. Longer ones compute, in a standard frame.
const maxSteps = 2000

// A follower carries states from a function's entry along every path, until
// they no longer change.
type follower struct {
	*funcAddr
	effect   insn.Effect       // of the current instruction
	atTarget map[uint64]*state // the state at the entry and at each jump target
	worklist []uint64          // the targets whose state has changed
	steps    int
	atAddr   *state // the merged state of the paths that have reached the address
}

// follow returns the state at the address, or nil if that cannot be told.
func (at *funcAddr) follow() *state {
	f := follower{
		funcAddr: at,
		atTarget: map[uint64]*state{at.Start: at.entryState()},
		worklist: []uint64{at.Start},
	}
	for len(f.worklist) > 0 {
		last := len(f.worklist) - 1
		pc := f.worklist[last]
		f.worklist = f.worklist[:last]
		if !f.followFrom(pc, *f.atTarget[pc]) {
			return nil
		}
	}
	return f.atAddr
}

func (at *funcAddr) hasCode(pc uint64) bool { return pc-at.Start < uint64(len(at.code)) }

// decode reads the instruction at pc, for which hasCode must be true.
func (at *funcAddr) decode(effect *insn.Effect, pc uint64) {
	insn.Of(at.arch).Decode(effect, at.code[pc-at.Start:], pc)
}

// followFrom follows the instructions from pc for as long as control falls through.
// It reports false if it meets an invalid one, or has used up maxSteps.
func (f *follower) followFrom(pc uint64, st state) bool {
	effect := &f.effect
	var previous insn.Effect
	for f.hasCode(pc) {
		f.decode(effect, pc)
		f.steps++
		if f.steps > maxSteps || effect.Flow == insn.Invalid {
			return false
		}
		next := pc + uint64(effect.Size)

		if f.addr == pc {
			f.reachAddr(&st)
		}
		f.execute(&st)
		// A return address less one lies within its call, which has then taken effect.
		if pc < f.addr && f.addr < next {
			f.reachAddr(&st)
		}

		if effect.JumpsDirectly() {
			f.reachTarget(effect.Target, &st)
		}
		if effect.Ends() || f.callsAbort(&previous, effect) {
			break
		}
		previous = *effect
		pc = next
	}
	return true
}

// callsAbort reports whether effect is a call of runtime.abort, which does not return.
// Functions with no frame call it in mid-course, and the code that stands after the
// call still has its link register.
func (at *funcAddr) callsAbort(previous, effect *insn.Effect) bool {
	target, ok := callTarget(previous, effect)
	if !ok {
		return false
	}
	callee, ok := at.table.Lookup(target)
	return ok && string(callee.Name()) == "runtime.abort"
}

// callTarget returns the address that effect calls, if it is a call of a fixed one.
// Go 1.16 and 1.17 make each riscv64 call from two instructions:
//
//	auipc t6, high
//	jalr  ra, low(t6)
func callTarget(previous, effect *insn.Effect) (target uint64, ok bool) {
	if effect.Flow != insn.Call {
		return 0, false
	}
	if effect.Via == insn.Zero {
		return effect.Target, true
	}
	for _, op := range previous.Ops() {
		if op.Kind == insn.Add && op.Dst == effect.Via && op.A == insn.Zero {
			return uint64(op.Imm) + effect.Target, true
		}
	}
	return 0, false
}

func (f *follower) reachAddr(st *state) {
	if f.atAddr == nil {
		f.atAddr = new(*st)
	}
	f.atAddr.merge(st, f.SP)
}

// reachTarget notes a path to target. It ignores a jump out of the function, and one
// to its entry, which starts it afresh after its stack has grown.
func (f *follower) reachTarget(target uint64, st *state) {
	if target <= f.Start || target >= f.End {
		return
	}
	changed := true
	if known := f.atTarget[target]; known != nil {
		changed = known.merge(st, f.SP)
	} else {
		f.atTarget[target] = new(*st)
	}
	if changed {
		f.worklist = append(f.worklist, target)
	}
}

// execute applies the current instruction to st.
func (f *follower) execute(st *state) {
	for _, op := range f.effect.Ops() {
		dst := machine.Reg(op.Dst)
		// op.A is read within the cases, because in other kinds it need not be a register.
		switch op.Kind {
		case insn.Store:
			f.store(st, st.regs[op.A].plus(op.Imm), st.regs[op.B])
		case insn.Load:
			f.replace(st, dst, f.load(st, st.regs[op.A].plus(op.Imm)))
		case insn.Add:
			sum := st.regs[op.A].plus(op.Imm)
			if op.A == op.Dst {
				f.set(st, dst, sum)
			} else {
				f.replace(st, dst, sum)
			}
		default:
			f.set(st, dst, value{})
		}
	}

	clobbers := f.effect.Clobbers
	switch f.effect.Flow {
	case insn.Call:
		f.call(st, f.Link)
	case insn.Millicode: // Go uses this form of call only for morestack
		f.call(st, f.morestackReturn)
	case insn.Syscall:
		st.madeSyscall = true
		clobbers = insn.Of(f.arch).SyscallWrites
	}
	for ; clobbers != 0; clobbers &= clobbers - 1 {
		f.set(st, machine.Reg(bits.TrailingZeros32(uint32(clobbers))), value{})
	}
}

// set writes a register. Any stack pointer but one into the function's own stack
// takes the function off that stack.
func (f *follower) set(st *state, reg machine.Reg, v value) {
	if reg == machine.Reg(insn.Zero) {
		return
	}
	switch {
	case reg != f.SP:
		st.regs[reg] = v
	case f.pointsIntoStack(v):
		st.regs[reg] = v
		st.lastSP = v
		st.calledOffStack = false
	default:
		st.regs[reg] = value{}
	}
}

// replace is set for a value that does not stem from the register's old one. That is
// how a function switches back once its call on the other stack has returned:
//
//	CALL DI                    // on the system stack
//	MOVQ g_sched_sp(AX), SP    // an unknown value, but it is where the function left
func (f *follower) replace(st *state, reg machine.Reg, v value) {
	callIsOver := st.isOffStack(f.SP) && st.calledOffStack
	if reg == f.SP && !f.pointsIntoStack(v) && callIsOver && f.role.switchesBack() {
		st.regs[reg] = st.lastSP
		st.calledOffStack = false
		return
	}
	f.set(st, reg, v)
}

func (f *follower) store(st *state, address, v value) {
	if !f.pointsIntoStack(address) {
		return
	}
	for i := range st.saved {
		if st.saved[i].slot == address.offset {
			st.saved[i] = savedValue{}
		}
	}
	// Only a register's unchanged value or a pointer into the stack can lead to the
	// caller. The first copy is kept, as that is the one which a prologue makes.
	leadsToCaller := v.known && (v.offset == 0 || v.reg == f.SP)
	if leadsToCaller && !st.saved[v.reg].known {
		st.saved[v.reg] = savedValue{v, address.offset}
	}
}

func (f *follower) load(st *state, address value) value {
	if !f.pointsIntoStack(address) {
		return value{}
	}
	for _, saved := range st.saved {
		if saved.known && saved.slot == address.offset {
			return saved.value
		}
	}
	return value{}
}

// call forgets what a callee may change, which for Go code is nearly anything. link is
// the register that receives the return address.
func (f *follower) call(st *state, link machine.Reg) {
	restoresLink := f.isCallOfMorestack(st, link)
	for reg := range machine.Reg(f.NumRegs) {
		if reg == link || !f.survivesCall(st, reg) {
			st.regs[reg] = value{}
		}
	}
	if restoresLink {
		st.regs[f.Link] = entryValue(f.Link)
	}
	st.calledOffStack = st.isOffStack(f.SP)
}

// isCallOfMorestack recognises the call in a prologue's stack check, which comes back
// with the link register restored. It is made with no frame. On arm64 it reads:
//
//	mov x3, x30
//	bl  runtime.morestack_noctxt
func (f *follower) isCallOfMorestack(st *state, link machine.Reg) bool {
	if !f.hasLinkRegister || link != f.morestackReturn {
		return false
	}
	hasNoFrame := st.regs[f.SP] == entryValue(f.SP)
	return hasNoFrame && st.regs[f.morestackCallerLink] == entryValue(f.Link)
}

func (f *follower) survivesCall(st *state, reg machine.Reg) bool {
	if reg == f.SP || f.goPreserved.Has(reg) {
		return true
	}
	if f.pointsIntoStack(st.regs[reg]) {
		// The runtime keeps a stack pointer in a register only across a call to C.
		return f.CalleeSaved.Has(reg)
	}
	// A function that means to return has put its only return address in a register
	// that the callee leaves alone. morestack never returns.
	isOnlyReturnAddress := st.regs[reg] == entryValue(f.Link) && !st.saved[f.Link].known
	return isOnlyReturnAddress && f.role != morestack
}
