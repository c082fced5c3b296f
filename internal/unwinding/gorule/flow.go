package gorule

import (
	"math/bits"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// maxSteps bounds the instructions followed for one address. The functions that
// need following have fewer than 300; long ones compute, in a standard frame.
const maxSteps = 2000

// A value is what a register held at the function's entry, plus an offset.
type value struct {
	known  bool
	reg    machine.Reg
	offset int32
}

func atEntry(reg machine.Reg) value { return value{known: true, reg: reg} }

func (v value) plus(n int64) value {
	if !v.known || n != int64(int32(n)) {
		return value{}
	}
	v.offset += int32(n)
	return v
}

// A copied value is one that was stored on the stack that the function began on.
type copied struct {
	value
	at int32 // from the stack pointer at entry
}

// A state is what is known before an instruction.
type state struct {
	// regs has an unknown stack pointer when the function is away: on another
	// stack, or on its own at a place that it has aligned.
	regs  [insn.NumRegs]value
	saved [32]copied // by the register that the value stems from
	home  value      // the stack pointer before going away

	calledAway bool // it has made a call since going away
	syscalled  bool // it has made a system call
}

// meet keeps what st and other agree on, and reports whether st changed.
func (st *state) meet(other *state, sp machine.Reg) bool {
	old := *st
	// Code that serves both with and without a switch finds its way back as after one.
	switch away, otherAway := !st.regs[sp].known, !other.regs[sp].known; {
	case away == otherAway:
		if st.home != other.home {
			st.home = value{}
		}
		st.calledAway = st.calledAway && other.calledAway
	case otherAway:
		st.home, st.calledAway = other.home, other.calledAway
	}
	for i := range st.regs {
		if st.regs[i] != other.regs[i] {
			st.regs[i] = value{}
		}
	}
	for i := range st.saved {
		if st.saved[i] != other.saved[i] {
			st.saved[i] = copied{}
		}
	}
	st.syscalled = st.syscalled || other.syscalled
	return *st != old
}

// A follower runs a function's instructions over states, along every path.
type follower struct {
	*site
	in      insn.Effect
	targets map[uint64]*state // of jumps
	pending []uint64
	steps   int
	found   *state // at the site
}

func (s *site) entryState() *state {
	st := &state{home: atEntry(s.SP)}
	for reg := range machine.Reg(s.NumRegs) {
		st.regs[reg] = atEntry(reg)
	}
	return st
}

// follow returns the state at s, or nil if that cannot be told.
func (s *site) follow() *state {
	f := follower{site: s, targets: map[uint64]*state{s.Start: s.entryState()}, pending: []uint64{s.Start}}
	for len(f.pending) > 0 {
		pc := f.pending[len(f.pending)-1]
		f.pending = f.pending[:len(f.pending)-1]
		if !f.run(pc, *f.targets[pc]) {
			return nil
		}
	}
	return f.found
}

// decode reads the instruction at pc, which lies in s.code.
func (s *site) decode(in *insn.Effect, pc uint64) {
	insn.Of(s.arch).Decode(in, s.code[pc-s.Start:], pc)
}

// run follows one straight run of instructions.
func (f *follower) run(pc uint64, st state) bool {
	for in := &f.in; pc-f.Start < uint64(len(f.code)); pc += uint64(in.Size) {
		f.decode(in, pc)
		if f.steps++; f.steps > maxSteps || in.Flow == insn.Invalid {
			return false
		}
		if f.addr == pc {
			f.reach(&st)
		}
		f.execute(&st)
		if pc < f.addr && f.addr < pc+uint64(in.Size) { // a return address less one
			f.reach(&st)
		}
		if in.JumpsDirectly() {
			f.jump(in.Target, &st)
		}
		if in.Ends() || f.aborts(in) {
			break
		}
	}
	return true
}

// aborts reports whether in calls runtime.abort. Functions with no frame do, in
// mid-course, and the call must not be taken to cost them their link register.
func (s *site) aborts(in *insn.Effect) bool {
	if in.Flow != insn.Call || in.Via != insn.Zero {
		return false
	}
	callee, ok := s.table.Lookup(in.Target)
	return ok && string(callee.Name()) == "runtime.abort"
}

func (f *follower) reach(st *state) {
	if f.found == nil {
		f.found = new(*st)
	}
	f.found.meet(st, f.SP)
}

// jump notes a way to target. One to the entry starts the function afresh, as
// after its stack has grown.
func (f *follower) jump(target uint64, st *state) {
	if target <= f.Start || target >= f.End {
		return
	}
	if old := f.targets[target]; old == nil {
		f.targets[target] = new(*st)
	} else if !old.meet(st, f.SP) {
		return
	}
	f.pending = append(f.pending, target)
}

func (f *follower) execute(st *state) {
	for _, op := range f.in.Ops() {
		// Only these kinds are sure to have a register for A.
		switch dst := machine.Reg(op.Dst); op.Kind {
		case insn.Store:
			f.store(st, st.regs[op.A].plus(op.Imm), st.regs[op.B])
		case insn.Load:
			f.set(st, dst, f.load(st, st.regs[op.A].plus(op.Imm)), true)
		case insn.Add:
			f.set(st, dst, st.regs[op.A].plus(op.Imm), op.A != op.Dst)
		default:
			f.set(st, dst, value{}, false)
		}
	}
	clobbers := f.in.Clobbers
	switch f.in.Flow {
	case insn.Call:
		f.call(st, f.Link)
	case insn.Millicode:
		f.call(st, f.growReturn)
	case insn.Syscall:
		st.syscalled, clobbers = true, insn.Of(f.arch).SyscallWrites
	}
	for ; clobbers != 0; clobbers &= clobbers - 1 {
		f.set(st, machine.Reg(bits.TrailingZeros32(uint32(clobbers))), value{}, false)
	}
}

// set writes a register. replaced says that v does not stem from the old value.
func (f *follower) set(st *state, reg machine.Reg, v value, replaced bool) {
	switch sp := &st.regs[f.SP]; {
	case reg == machine.Reg(insn.Zero):
	case reg != f.SP:
		st.regs[reg] = v
	case f.onStack(v):
		*sp, st.home, st.calledAway = v, v, false
	case !sp.known && replaced && st.calledAway && f.comesBack():
		*sp, st.calledAway = st.home, false
	default:
		*sp = value{}
	}
}

// comesBack reports whether the function returns to where it left its stack, by
// a pointer that it reads from the runtime's structures.
func (s *site) comesBack() bool {
	return s.role == systemstack || s.role == asmcgocall || s.role == cgocallback
}

func (s *site) onStack(v value) bool { return v.known && v.reg == s.SP }

func (f *follower) store(st *state, address, v value) {
	if !f.onStack(address) {
		return
	}
	for i := range st.saved {
		if st.saved[i].at == address.offset {
			st.saved[i] = copied{}
		}
	}
	if v.known && !st.saved[v.reg].known && (v.offset == 0 || v.reg == f.SP) {
		st.saved[v.reg] = copied{v, address.offset}
	}
}

func (f *follower) load(st *state, address value) value {
	for _, c := range st.saved {
		if c.known && f.onStack(address) && c.at == address.offset {
			return c.value
		}
	}
	return value{}
}

// call forgets what a callee may change, which for Go code is nearly anything.
func (f *follower) call(st *state, link machine.Reg) {
	// The stack check's call to morestack comes back with the link register restored.
	growing := f.hasLink() && st.regs[f.SP] == atEntry(f.SP) && link == f.growReturn &&
		st.regs[f.growLink] == atEntry(f.Link)
	for reg := range machine.Reg(f.NumRegs) {
		if reg == link || !f.survivesCall(st, reg) {
			st.regs[reg] = value{}
		}
	}
	if growing {
		st.regs[f.Link] = atEntry(f.Link)
	}
	st.calledAway = !st.regs[f.SP].known
}

func (s *site) survivesCall(st *state, reg machine.Reg) bool {
	switch v := st.regs[reg]; {
	case reg == s.SP || s.kept.Has(reg):
		return true
	case s.onStack(v): // the runtime keeps a stack pointer so only across a call to C
		return s.CalleeSaved.Has(reg)
	default: // a function that is to return knows where its only return address is safe
		return v == atEntry(s.Link) && !st.saved[s.Link].known && s.role != morestack
	}
}
