package codeflow

import "example.com/unspool/internal/unwinding/insn"

// infer works out the state at pc backwards, from what the code does on its way
// to a return. It serves code that is entered with a frame already made: the lazy
// resolver, riscv64's routines that restore registers, and a piece of a function
// whose start is not in sight.
func (u *unit) infer(pc uint64) (s state, ok bool) {
	// Here "relative" means to the registers at pc, and the frame is not known.
	w := walk{reader: &u.reader, path: path{pc, blankState(u.isa)}}
	w.run(func(e *insn.Effect) (stop, onward bool) {
		if target, leaves := u.leaves(&w.state, e); leaves {
			s, ok = w.startingState(target)
		}
		// If a call with arguments on the stack did not return, they would be taken for frame.
		return ok, e.Flow == insn.Call && !w.pushing && u.holds(w.pc) && u.sequel(w.pc+uint64(e.Size)) == surely
	})
	s.opened = pc + 1
	return s, ok
}

// leaves reports whether e is a return or a tail call, and if so applies the
// return and gives the address to which it goes.
func (u *unit) leaves(s *state, e *insn.Effect) (value, bool) {
	if e.Flow == insn.Return {
		return s.regs[e.Via], true
	}
	if e.Flow != insn.Jump {
		return value{}, false
	}
	if target, fixed := s.target(e); fixed {
		if u.holds(target) && u.Whole || u.verdictAt(target) != isEntry {
			return value{}, false
		}
	} else if sp := s.sp(); s.regs[e.Via].kind == indexed || s.fromCFA(sp) && sp.off <= 0 {
		return value{}, false // only an epilogue tells a tail call from a computed goto
	}
	if s.isa.ReturnSlot == 0 {
		return s.regs[s.link], true
	}
	target := s.load(s.sp())
	s.regs[s.isa.SP] = s.sp().plus(s.isa.ReturnSlot)
	return target, true
}

// startingState returns the state from which a walk must have started, given
// that it has just returned to target.
func (w *walk) startingState(target value) (state, bool) {
	cfa := w.sp()
	if cfa.kind != relative || cfa.off < 0 {
		return state{}, false
	}
	s := blankState(w.isa)
	clear(s.regs[:insn.Temp])
	s.regs[cfa.reg] = s.cfa(-cfa.off)
	for r := range members(s.kept) {
		v := w.regs[r]
		if r == s.link {
			v = target
		}
		switch {
		case v.kind == loaded && v.reg == cfa.reg && v.off < cfa.off:
			s.saved[r] = slotAt(s.cfa(v.off - cfa.off))
		case v.kind == relative && v.off == 0 && v.reg != cfa.reg:
			s.regs[v.reg] = original(r)
		default:
			return state{}, false
		}
	}
	return s, true
}
