package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// This file holds the short walks that ask one question of the code at an
// address, wherever it lies.

// Limits on a walk, in instructions.
const (
	maxProbeSteps    = 400
	maxStraightSteps = 48 // of millicode, or a thread's start stub
)

// A reader decodes instructions, and accounts for the work.
type reader struct {
	*Analyzer
	work  *int  // instructions that may still be interpreted
	unit  *unit // keeps the instructions that it holds; may be nil
	spare insn.Effect
}

// reader returns a reader for a few walks.
func (a *Analyzer) reader() *reader {
	work := maxWork
	return &reader{Analyzer: a, work: &work}
}

// at returns the instruction at pc. It may be overwritten by the next call.
func (r *reader) at(pc uint64) *insn.Effect {
	*r.work--
	if r.unit != nil && r.unit.holds(pc) {
		return &r.unit.nodeAt(pc).Effect
	}
	r.isa.Decode(&r.spare, r.codeAt(pc), pc)
	return &r.spare
}

// A path is a way through the code that a walk has yet to follow.
type path struct {
	pc uint64
	state
}

// A walk visits the paths from an address, depth first.
type walk struct {
	path
	reader *reader
	others []path
	seen   []uint64 // targets of jumps
	steps  int
}

// run calls visit with each instruction once its data side is applied, until
// visit says stop. Calls and jumps to unknown places end a path, unless visit
// says to go on past a call.
func (w *walk) run(visit func(e *insn.Effect) (stop, onward bool)) {
	for ; w.steps < maxProbeSteps; w.steps++ {
		e := *w.reader.at(w.pc)
		w.step(&e, w.pc)
		stop, onward := visit(&e)
		if stop {
			return
		}
		if !w.advance(&e, onward) {
			last := len(w.others) - 1
			if last < 0 {
				return
			}
			w.path, w.others = w.others[last], w.others[:last]
		}
	}
}

func (w *walk) advance(e *insn.Effect, pastCall bool) bool {
	const maxOthers = 8
	w.pc += uint64(e.Size)
	switch e.Flow {
	case insn.Next:
		return true
	case insn.Branch:
		if len(w.others) < maxOthers && !slices.Contains(w.seen, e.Target) {
			w.seen = append(w.seen, e.Target)
			w.others = append(w.others, path{e.Target, w.state})
			w.reader.branch(&w.others[len(w.others)-1].state, e, true, e.Target)
		}
		w.reader.branch(&w.state, e, false, w.pc)
		return true
	case insn.Jump:
		target, fixed := w.target(e)
		if !fixed || slices.Contains(w.seen, target) {
			return false
		}
		w.pc, w.seen = target, append(w.seen, target)
		return true
	case insn.Call:
		w.called()
		return pastCall
	case insn.Millicode:
		return w.reader.millicode(&w.state, e, w.pc)
	case insn.Syscall:
		return w.syscall()
	}
	return false
}

// straight runs s from pc through jumps to fixed addresses, and returns the
// first other transfer, or a jump to stop. Its data side is applied.
func (r *reader) straight(s *state, pc, stop uint64) (e insn.Effect, next uint64) {
	for range maxStraightSteps {
		e = *r.at(pc)
		s.step(&e, pc)
		pc += uint64(e.Size)
		if target, fixed := s.target(&e); e.Flow == insn.Jump && fixed && target != stop {
			pc = target
		} else if e.Flow != insn.Next {
			break
		}
	}
	return e, pc
}

// millicode runs a call of one of riscv64's routines that save registers for
// their caller, and reports whether it came back to next.
func (r *reader) millicode(s *state, call *insn.Effect, next uint64) bool {
	callee, fixed := s.target(call)
	if !fixed {
		return false
	}
	opened := s.opened
	s.regs[s.isa.AltLink] = number(int64(next))
	e, _ := r.straight(s, callee, next)
	if s.opened != opened && s.opened != 0 {
		s.opened = next // the routine is shared, and the frame is not
	}
	target, fixed := s.target(&e)
	return e.Flow == insn.Jump && fixed && target == next
}

// branch takes s one way out of a branch.
func (r *reader) branch(s *state, e *insn.Effect, taken bool, to uint64) {
	s.branched(e, taken)
	if s.cloned && r.startsThread(*s, to) {
		s.cloned, s.outermost = false, true
	}
}
