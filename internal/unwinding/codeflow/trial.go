package codeflow

import (
	"container/heap"
	"slices"
)

// An outcome is what the code makes of a state that is supposed for it. A greater
// one outweighs a lesser.
type outcome uint8

const (
	undecided outcome = iota
	confirmed         // some path returns cleanly, or joins settled code
	refuted           // some path does what no function can
)

// A trial is worklist propagation of one supposed state, with a log to undo it by.
type trial struct {
	outcome      outcome
	worklist     worklist
	log          []change
	firstReached map[*node]bool // blocks that had no state before, and so can confirm nothing
	current      *node          // the instruction being interpreted, if any
	forced       bool           // the trial will be kept whatever comes of it
	numWaiting   int            // len(unit.waiting) when the trial began
}

// A change is a node that a trial has written on, and what it held before.
type change struct {
	node *node
	was  findings
}

// note records what the current instruction makes of the trial. One that refuted a
// forced state does what the analysis cannot follow. It is excused from then on, or
// it would refute every case that leads to it.
func (t *trial) note(o outcome) {
	if o == refuted && t.current != nil {
		if t.current.excused {
			return
		}
		t.current.excused = t.forced
	}
	t.outcome = max(t.outcome, o)
}

// willChange must be called before a node's findings are written.
func (t *trial) willChange(n *node) { t.log = append(t.log, change{n, n.findings}) }

// proveState propagates s from n, and keeps the result if the code confirms it.
func (u *unit) proveState(n *node, s *state) bool {
	return u.endTrial(u.runTrial(n, s) == confirmed)
}

// tryState propagates s from n, and keeps the result unless the code refutes it.
func (u *unit) tryState(n *node, s *state) bool {
	return u.endTrial(u.runTrial(n, s) != refuted)
}

// forceState propagates s from n, and keeps whatever comes of it. Where code does
// what no function should, as longjmp does, the states lose track and give no rule.
func (u *unit) forceState(n *node, s *state) {
	outcome := u.runTrial(n, s)
	if outcome == refuted {
		u.breaksABI = true
		u.undo()
		relaxed := *s
		relaxed.ownConvention = true
		outcome = u.runTrial(n, &relaxed)
	}
	if outcome == refuted {
		u.undo()
		u.beginTrial(n, s)
		u.trial.forced = true
		for u.hasWork() {
			u.runBlock(u.trial.worklist.take())
		}
	}
	if outcome == undecided {
		u.unproven = true
	}
	u.endTrial(true)
}

// runTrial propagates s from n. If that is refuted only because it went on after a
// call that does not return, it starts again.
func (u *unit) runTrial(n *node, s *state) outcome {
	for u.propagate(n, s) == refuted {
		suspects := u.suspectCalls()
		if len(suspects) == 0 {
			break
		}
		u.undo()
		if !u.findNoReturn(suspects) {
			u.trial.log = u.trial.log[:0] // nothing is left to undo
			u.trial.numWaiting = len(u.waiting)
			return refuted
		}
	}
	return u.trial.outcome
}

// propagate carries s from n until it is refuted or nothing changes any more.
func (u *unit) propagate(n *node, s *state) outcome {
	u.beginTrial(n, s)
	for u.hasWork() && u.trial.outcome != refuted {
		u.runBlock(u.trial.worklist.take())
	}
	return u.trial.outcome
}

func (u *unit) beginTrial(n *node, s *state) {
	u.trial = trial{
		worklist:     u.trial.worklist[:0],
		log:          u.trial.log[:0],
		firstReached: map[*node]bool{},
		numWaiting:   len(u.waiting),
	}
	u.reach(n, s)
}

func (u *unit) hasWork() bool { return len(u.trial.worklist) > 0 && !u.work.exhausted() }

// endTrial keeps or undoes the trial, and reports whether it kept it. One that the
// budget cut short may claim too much, and is never kept.
func (u *unit) endTrial(keep bool) bool {
	keep = keep && !u.work.exhausted()
	if keep {
		u.commit()
	} else {
		u.undo()
	}
	return keep
}

// commit makes the trial's calls and switches available to later trials as shapes.
func (u *unit) commit() {
	for _, c := range u.trial.log {
		if c.node.out != nil && c.node.out != c.was.out {
			u.recordShape(c.node, c.was.out == nil)
			u.handlers[c.node].note(c.node)
		}
	}
}

func (u *unit) undo() {
	for _, c := range slices.Backward(u.trial.log) {
		c.node.findings = c.was
	}
	u.waiting = u.waiting[:u.trial.numWaiting]
}

// A worklist is a heap of the blocks whose states have changed. It gives the
// lowest address first, which settles most code in one pass.
type worklist []*node

func (w *worklist) add(n *node) { heap.Push(w, n) }

// take removes the lowest block, however often it was added.
func (w *worklist) take() *node {
	n := (*w)[0]
	for len(*w) > 0 && (*w)[0] == n {
		heap.Pop(w)
	}
	return n
}

func (w worklist) Len() int           { return len(w) }
func (w worklist) Less(i, j int) bool { return w[i].pc < w[j].pc }
func (w worklist) Swap(i, j int)      { w[i], w[j] = w[j], w[i] }
func (w *worklist) Push(n any)        { *w = append(*w, n.(*node)) }

func (w *worklist) Pop() any {
	last := len(*w) - 1
	n := (*w)[last]
	*w = (*w)[:last]
	return n
}
