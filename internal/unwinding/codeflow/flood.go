package codeflow

import (
	"container/heap"

	"example.com/unspool/internal/unwinding/insn"
)

// An outcome is what the code makes of a state supposed for it.
type outcome uint8

const (
	open      outcome = iota // nothing either way
	confirmed                // it returns cleanly, or joins settled code
	refuted
)

// A flood carries a supposed state along the control flow. It can be undone.
type flood struct {
	outcome outcome
	trusted bool // goes on when refuted
	queue   nodeHeap
	undo    []change
	fresh   map[*node]bool // leaders that only this flood has reached
	waiting int            // len(unit.waiting) when it began
}

type change struct {
	node *node
	was  marks
}

// A nodeHeap gives the lowest address first, which settles most code in one pass.
type nodeHeap []*node

func (h nodeHeap) Len() int           { return len(h) }
func (h nodeHeap) Less(i, j int) bool { return h[i].pc < h[j].pc }
func (h nodeHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *nodeHeap) Push(n any)        { *h = append(*h, n.(*node)) }

func (h *nodeHeap) Pop() any {
	last := len(*h) - 1
	n := (*h)[last]
	*h = (*h)[:last]
	return n
}

// try floods s from n, and keeps the result if it is confirmed, or if it is not
// refuted and need not be confirmed.
func (u *unit) try(n *node, s *state, needConfirmed bool) bool {
	u.run(n, s, false)
	if o := u.flood.outcome; o == confirmed || o == open && !needConfirmed {
		u.commit()
		return true
	}
	for i := len(u.flood.undo) - 1; i >= 0; i-- {
		u.flood.undo[i].node.marks = u.flood.undo[i].was
	}
	u.waiting = u.waiting[:u.flood.waiting]
	return false
}

// trust floods s from n, whatever comes of it. Where code does what no function
// should, as longjmp does, the states lose track and give no rule.
func (u *unit) trust(n *node, s *state) {
	u.run(n, s, true)
	u.breaksABI = u.breaksABI || u.flood.outcome == refuted
	u.unproven = u.unproven || u.flood.outcome == open
	u.commit()
}

func (u *unit) run(n *node, s *state, trusted bool) {
	f := &u.flood
	*f = flood{trusted: trusted, queue: f.queue[:0], undo: f.undo[:0], fresh: map[*node]bool{}, waiting: len(u.waiting)}
	u.reach(n, s)
	for len(f.queue) > 0 && (trusted || f.outcome != refuted) && !u.exhausted() {
		n := heap.Pop(&f.queue).(*node)
		for len(f.queue) > 0 && f.queue[0] == n {
			heap.Pop(&f.queue)
		}
		u.runBlock(n)
	}
}

func (u *unit) commit() {
	for _, c := range u.flood.undo {
		if n := c.node; n.out != nil && n.out != c.was.out {
			u.noteSite(n, c.was.out == nil)
		}
	}
}

func (f *flood) note(o outcome) { f.outcome = max(f.outcome, o) }

func (f *flood) touch(n *node) { f.undo = append(f.undo, change{n, n.marks}) }

// reach takes s to a leader.
func (u *unit) reach(n *node, s *state) {
	f, joined := &u.flood, *s
	if n.in == nil {
		f.fresh[n] = true
	} else {
		joined = *n.in
		joined.join(s)
		switch {
		case !n.in.fits(s) || joined.impossible() && !n.in.impossible():
			f.note(refuted)
		case !f.fresh[n]:
			f.note(confirmed)
		}
		if joined == *n.in {
			return
		}
	}
	f.touch(n)
	n.in = u.store(&joined)
	heap.Push(&f.queue, n)
}

// runBlock interprets from a leader to the next one.
func (u *unit) runBlock(n *node) {
	s := *n.in
	for {
		if !n.settled {
			u.flood.touch(n)
			n.settled, n.opened = true, s.opened
		}
		*u.work--
		s.step(&n.Effect, n.pc)
		if n.Flow != insn.Next && !u.transfer(n, &s) {
			return
		}
		if !u.holds(n.next()) {
			u.leave(n, &s, n.next())
			return
		}
		if n = u.nodeAt(n.next()); n.in != nil || n.jumped || n.far {
			u.reach(n, &s)
			return
		}
	}
}

// transfer follows an instruction's flow, and reports whether s goes on to the
// next instruction.
func (u *unit) transfer(n *node, s *state) bool {
	e := &n.Effect
	if e.Flow == insn.Return || e.Flow == insn.Jump && s.returns(e) {
		if s.returnsCleanly(e) {
			u.flood.note(confirmed)
		} else if s.sp().known() && !s.outermost {
			u.flood.note(refuted)
		}
		return false
	}
	if s.impossible() || e.Flow == insn.Invalid {
		u.flood.note(refuted)
	}
	switch e.Flow {
	case insn.Branch:
		taken := *s
		u.branch(&taken, e, true, e.Target)
		u.jump(n, &taken, e.Target)
		u.branch(s, e, false, n.next())
		return true
	case insn.Jump:
		if target, fixed := s.target(e); fixed {
			u.jump(n, s, target)
		} else {
			u.jumpAnywhere(n, s)
		}
	case insn.Call:
		return u.call(n, s)
	case insn.Millicode:
		return u.millicode(s, e, n.next())
	case insn.Syscall:
		return s.syscall()
	}
	return false
}

func (u *unit) jump(n *node, s *state, target uint64) {
	if u.holds(target) {
		u.reach(u.nodeAt(target), s)
	} else {
		u.leave(n, s, target)
	}
}

func (u *unit) keep(n *node, s *state) {
	u.flood.touch(n)
	n.out = u.store(s)
}

// store counts a state as work, so that the limit on that bounds memory too.
func (u *unit) store(s *state) *state {
	const cost = 16
	*u.work -= cost
	return new(*s)
}

// leave follows a jump out of the unit: a tail call, or one to a cold part.
func (u *unit) leave(n *node, s *state, target uint64) {
	if u.keep(n, s); s.outermost {
		return
	}
	if v := u.verdictAt(target); s.frameless() {
		if v >= likelyEntry || v != notEntry && u.linked && u.index.isCalled(target) {
			u.flood.note(confirmed)
		}
		return
	} else if v == isEntry && s.link != u.isa.AltLink {
		u.flood.note(refuted)
	}
	ahead := *s
	if e, _ := u.straight(&ahead, target, 0); e.Flow == insn.Return && ahead.sp().known() {
		if ahead.returnsCleanly(&e) {
			u.flood.note(confirmed)
		} else {
			u.flood.note(refuted)
		}
	}
}

// jumpAnywhere notes a switch, a computed goto or a tail call through a pointer.
// No table is read: the cases are found as code that nothing else reaches.
func (u *unit) jumpAnywhere(n *node, s *state) {
	switch kind := s.regs[n.Via].kind; {
	case s.frameless():
		if kind != indexed {
			u.flood.note(confirmed)
		}
	case kind != global:
		u.keep(n, s)
	}
}

func (u *unit) call(n *node, s *state) bool {
	pushed := s.pushing
	if s.called(); s.impossible() {
		u.flood.note(refuted)
	}
	u.keep(n, s)
	sequel := u.sequel(n.next())
	if sequel == surely && pushed && !u.pops(*s, n.next()) {
		sequel = perhaps
	}
	switch sequel {
	case surely:
		return true
	case never:
		// GCC makes no frame to call a leaf, so what follows can pass for a function.
		return s.frameless() && n.Via == insn.Zero && u.holds(n.next()) && u.isLeaf(n.Target)
	case perhaps:
		u.waiting = append(u.waiting, n)
		if to := u.skipPadding(n.next()); to.in != nil && !u.flood.fresh[to] && s.opened == to.in.opened && s.fits(to.in) {
			u.flood.note(confirmed)
		}
	}
	return false
}

// pops reports whether the code at pc drops the arguments of a call that has
// returned. It may push more right afterwards, or first make other calls, but does
// so before any branch. An epilogue raises the stack pointer too, so one that
// follows must come out even.
func (u *unit) pops(s state, pc uint64) (raised bool) {
	before := s.sp()
	for range maxProbeSteps {
		e := *u.at(pc)
		s.step(&e, pc)
		pc += uint64(e.Size)
		raised = raised || s.sp().sameBase(before) && s.sp().off > before.off
		switch target, fixed := s.target(&e); {
		case e.Flow == insn.Return:
			return raised && s.returnsCleanly(&e)
		case e.Flow == insn.Jump && fixed:
			pc = target
		case e.Flow == insn.Call && !raised && u.holds(pc) && u.sequel(pc) == surely:
			s.called()
		case e.Flow != insn.Next:
			return raised
		}
	}
	return raised
}
