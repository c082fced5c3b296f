package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// This file holds the short walks that ask one question of the code at an
// address, in whatever unit it lies. Unlike a trial, a walk settles nothing.

// Limits on a walk.
const (
	maxWalkSteps     = 400 // instructions, on all paths together
	maxPendingPaths  = 8   // branches that are remembered for later
	maxStraightSteps = 48  // instructions, enough for millicode or a thread's start
)

// A reader decodes instructions, and accounts for the work.
type reader struct {
	*Analyzer
	work  *budget
	unit  *unit       // keeps the instructions that it holds; may be nil
	spare insn.Effect // the last instruction decoded outside the unit

	written map[uint64]rule.RegSet // the answers of writtenBy
}

// newReader returns a reader for a few walks outside any unit.
func (a *Analyzer) newReader() *reader { return &reader{Analyzer: a, work: newBudget(maxWork)} }

// at returns the instruction at pc. It may be overwritten by the next call.
func (r *reader) at(pc uint64) *insn.Effect {
	r.work.spend(1)
	if r.unit != nil && r.unit.holds(pc) {
		return &r.unit.nodeAt(pc).Effect
	}
	r.arch.Decode(&r.spare, r.codeAt(pc), pc)
	return &r.spare
}

// A path is a place in the code, with the state in which a walk got there.
type path struct {
	pc uint64
	state
}

// A walk visits the paths from an address, depth first.
type walk struct {
	path    // the one being followed
	reader  *reader
	pending []path   // the taken ways of the branches that it has passed
	seen    []uint64 // the targets of jumps, each of which is followed once
	steps   int
}

func (r *reader) newWalk(pc uint64, s state) walk { return walk{reader: r, path: path{pc, s}} }

// A walkAction is what a walk's visitor wants done after an instruction.
type walkAction uint8

const (
	keepWalking walkAction = iota // a call, a return or an indirect jump still ends the path
	passCall                      // the instruction is a call that returns
	stopWalk
)

// run calls visit with each instruction, once its effect on the data is applied.
func (w *walk) run(visit func(e *insn.Effect) walkAction) {
	for ; w.steps < maxWalkSteps; w.steps++ {
		e := *w.reader.at(w.pc)
		w.reader.seeThroughThunk(&e, w.pc)
		w.step(&e, w.pc)
		action := visit(&e)
		if action == stopWalk {
			return
		}
		if w.advance(&e, action) {
			continue
		}
		last := len(w.pending) - 1
		if last < 0 {
			return
		}
		w.path = w.pending[last]
		w.pending = w.pending[:last]
	}
}

// advance moves past e, and reports whether the path goes on.
func (w *walk) advance(e *insn.Effect, action walkAction) bool {
	w.pc += uint64(e.Size)
	switch e.Flow {
	case insn.Next:
		return true
	case insn.Branch:
		if len(w.pending) < maxPendingPaths && !slices.Contains(w.seen, e.Target) {
			w.seen = append(w.seen, e.Target)
			w.pending = append(w.pending, path{e.Target, w.state})
			taken := &w.pending[len(w.pending)-1]
			w.reader.branch(&taken.state, e, true, e.Target)
		}
		w.reader.branch(&w.state, e, false, w.pc)
		return true
	case insn.Jump:
		target, fixed := w.target(e)
		if !fixed || slices.Contains(w.seen, target) {
			return false
		}
		w.seen = append(w.seen, target)
		w.pc = target
		return true
	case insn.Call:
		if action == passCall {
			w.reader.call(&w.state, e, w.pc)
		}
		return action == passCall
	case insn.Millicode:
		return w.reader.runMillicode(&w.state, e, w.pc)
	case insn.Syscall:
		return w.applySyscall()
	}
	return false
}

// nowhere is the stop of a runStraight that follows every fixed jump.
const nowhere = 0

// runStraight runs s from pc through jumps to fixed addresses. It returns the first
// other transfer, or a jump to stop, with its effect on the data applied.
func (r *reader) runStraight(s *state, pc, stop uint64) (e insn.Effect, next uint64) {
	for range maxStraightSteps {
		e = *r.at(pc)
		s.step(&e, pc)
		pc += uint64(e.Size)
		if e.Flow == insn.Next {
			continue
		}
		target, fixed := s.target(&e)
		if e.Flow != insn.Jump || !fixed || target == stop {
			break
		}
		pc = target
	}
	return e, pc
}
