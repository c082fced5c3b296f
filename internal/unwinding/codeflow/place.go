package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// This file finds states for code that no flood has reached. Each round goes
// through the unit in order of address, and asks less proof than the last.
type round uint8

const (
	provenOnly   round = iota
	unreferenced       // guess for code that nothing in the unit jumps to; floods then reach the rest
	remaining
	numRounds
)

// placeStartUp floods the code in which the first thread starts, if u begins with it.
func (u *unit) placeStartUp() {
	if pc := u.Start; pc == u.src.Entry && pc != 0 && (!u.src.Library || u.verdictAt(pc) < likelyEntry) {
		s := entryState(u.isa)
		s.outermost = true
		u.trust(u.swept[0], &s)
	}
}

// place makes one round, and reports whether that settled everything.
func (u *unit) place(r round) (done bool) {
	u.waiting, u.postponed = append(u.waiting, u.postponed...), nil
	fallen := false // into, from code that is not settled
	for i, n := range u.swept {
		if u.exhausted() {
			return true
		}
		u.resume(n.pc, r)
		if !n.settled && (!fallen || n.jumped || n.far) && (!n.Padding || n.jumped || n.far || i == 0 && u.Named) {
			u.settle(i, r, fallen)
		}
		fallen = !n.settled && !n.Ends() && n.Flow != insn.Call && (fallen || !n.Padding)
	}
	u.resume(u.End, r)
	return len(u.postponed) == 0 && !slices.ContainsFunc(u.swept, func(n *node) bool { return !n.settled && !n.Padding })
}

// resume tries to go on after the doubtful calls that lie before pc. They wait
// so that the code after a call that never returns is first reached by a jump.
func (u *unit) resume(pc uint64, r round) {
	for !u.exhausted() {
		i := len(u.waiting) - 1
		for ; i >= 0 && u.waiting[i].next() > pc; i-- {
			*u.work--
		}
		if i < 0 {
			return
		}
		call := u.waiting[i]
		u.waiting = slices.Delete(u.waiting, i, i+1)
		to := u.skipPadding(call.next())
		switch {
		case to.far && !to.settled && u.rejoins(call, to) && u.try(to, call.out, false):
		case to.far && !to.settled && u.fromAfar(to):
		case to.in != nil && to.in.opened != call.out.opened && !u.Whole:
		case r < remaining && !to.settled && (u.passesOnStack(call.out) || !u.Whole && to.pc != call.next() && !to.jumped):
			// If it does not return, then its arguments would be taken for part of the
			// frame, or a function that follows padding for part of this one.
			if !u.try(u.nodeAt(call.next()), call.out, true) {
				u.postponed = append(u.postponed, call)
			}
		default:
			u.try(u.nodeAt(call.next()), call.out, to.far && !to.settled)
		}
	}
}

// rejoins reports whether the jump from afar to what follows a call is a cold part
// coming back to its function. The function knows its own frame better: a catch
// handler's is a guess, and a wrong one if the function never returns.
func (u *unit) rejoins(call, to *node) bool {
	opened := call.out.opened - 1
	if u.shallow || to.pc != call.next() || !u.holds(opened) || call.out.guessed || u.passesOnStack(call.out) || u.verdictAt(to.pc) >= likelyEntry {
		return false
	}
	// A cold part may open a frame too, and the code after its call is another's. But
	// it makes just that call, or is itself jumped to.
	if f := u.frames[u.frameKey(call.out.opened)]; f == nil || len(f.sites) == 1 && f.sites[0].count < 2 {
		return false
	}
	for pc := opened; u.holds(pc) && opened-pc < maxProbeSteps; pc-- {
		if n := u.nodes[pc-u.Start]; n != nil && (n.entry || n.far) {
			return !n.far && u.onlyGuessesJumpTo(to)
		}
	}
	return false
}

// settle looks for the state of the ith swept instruction.
func (u *unit) settle(i int, r round, fallen bool) {
	n := u.swept[i]
	v, named := u.verdictAt(n.pc), i == 0 && u.Named
	called := u.linked && u.index.isCalled(n.pc)
	if u.src.Generated && u.Whole && i > 0 {
		v = notEntry // with so few registers to lose, a case of a switch can pass for a function
	}
	// Millicode may do anything to its caller's frame, even pop it.
	millicode := (called || named) && u.entryStateAt(n.pc).link == u.isa.AltLink
	if v == isEntry || millicode || called && v != notEntry || named && v == likelyEntry {
		u.enter(n, false)
		return
	}
	// Cases may share a call that never returns, and push its arguments first. The
	// case that follows it would seem to confirm a state without them.
	if r == provenOnly && fallen && n.Flow == insn.Call && u.isa.ReturnSlot != 0 {
		return
	}
	sites := u.sitesNear(i)
	if u.prove(i, r, v, sites) {
		return
	}
	// A unit's first instruction need not wait: nothing more will be learnt of it.
	certain := named && (called || v == unclear && !n.far && !n.jumped)
	switch {
	case r == provenOnly && !certain, r == unreferenced && (n.jumped || fallen), n.far && u.shallow:
	case called, named && v == unclear:
		u.enter(n, !called)
	default:
		u.guess(n, v, sites)
	}
}

// prove tries the states for which there can be evidence.
func (u *unit) prove(i int, r round, v verdict, sites []*site) bool {
	n := u.swept[i]
	// A case of a switch may look like a thunk, so that waits until the switches
	// of the function before it are known.
	if v != notEntry && !u.inFrame(i, sites) && (r > provenOnly || len(sites) == 0 || v == misaligned) {
		if entry := u.entryStateAt(n.pc); u.try(n, &entry, true) {
			n.entry = true
			return true
		}
	}
	for _, site := range sites {
		if u.try(n, site.general(), true) {
			return true
		}
	}
	return n.far && u.fromAfar(n) || u.tryInferred(n)
}

func (u *unit) enter(n *node, guessed bool) {
	s := u.entryStateAt(n.pc)
	n.entry, s.guessed = true, guessed
	u.trust(n, &s)
}

func (u *unit) tryInferred(n *node) bool {
	if n.inferred {
		return false
	}
	n.inferred = true
	s, ok := u.infer(n.pc)
	return ok && u.try(n, &s, false)
}

// guess takes the likeliest state that the code does not refute. Such code never
// returns: it is a landing pad, or a case that ends in abort.
func (u *unit) guess(n *node, v verdict, sites []*site) {
	entry := u.entryStateAt(n.pc)
	entry.guessed = true
	couldEnter := v == unclear || v == likelyEntry
	dispatches := len(sites) > 0 && sites[0].dispatch
	if couldEnter && !dispatches && (!u.Whole || len(sites) == 0) && u.try(n, &entry, false) {
		return
	}
	if n.far {
		return // its frame is another function's
	}
	for _, site := range sites {
		s := site.general()
		if s.guessed = true; u.try(n, s, false) {
			return
		}
	}
	if couldEnter {
		u.try(n, &entry, false)
	}
}
