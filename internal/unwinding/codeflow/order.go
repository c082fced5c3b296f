package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// This file decides which states are tried for code that none has reached.
//
// The order matters because a state that is kept is never taken back, and later
// trials are judged by whether they agree with it. So the best evidence goes
// first. A unit is read in up to three rounds, each in order of address, and each
// asking for less proof than the one before. At an unreached instruction, settle
// then goes through the steps that docs/analysis.md numbers:
//
//	1    If a function certainly begins here, force the state of an entry on it.
//	2-5  Try each state for which there can be evidence: see prove.
//	6    If the round allows, take the likeliest state: see guess.
//
// Between instructions, a round takes up the calls that may not return: see calls.go.

// A round is one pass over a unit.
type round uint8

const (
	// proofOnly keeps only states for which there is evidence, except at the unit's
	// named start: see mayGuess.
	proofOnly round = iota
	// guessRoots also guesses, for code that nothing in the unit leads to. What
	// that code leads to then gets its state by propagation, and needs no guess.
	guessRoots
	// guessRest guesses for all that is left, such as a loop that nothing enters.
	guessRest
)

// analyse settles as much of a unit as it can.
func (a *Analyzer) analyse(b Bounds, work *budget, p purpose) *unit {
	u := a.newUnit(b, work, p)
	if !u.isSelfContained() {
		// The index takes long to build, so a small unit first gets a chance without.
		// It starts again if code is left over, or if an entry was forced and never
		// confirmed: either may be a cold part, which only the index can show.
		if b.isSmallGap() {
			u.runRound(proofOnly)
			if work.exhausted() || (u.isComplete() && !u.unproven) {
				return u
			}
			u = a.newUnit(b, work, p)
		}
		u.markExternalJumpTargets()
	}
	for r := proofOnly; r <= guessRest; r++ {
		if r == guessRest {
			u.findHiddenEntries()
		}
		u.runRound(r)
		if work.exhausted() || u.isComplete() {
			break
		}
	}
	return u
}

// isSelfContained reports whether the jumps from other units can be done without.
// They can for a function that is entered at its start. A cold part has a symbol
// too, but does not look like an entry.
func (u *unit) isSelfContained() bool {
	if u.Closed {
		return true
	}
	if !u.isFunction() {
		return false
	}
	isStartUp := u.listing[0].settled
	return isStartUp || u.verdictAt(u.Start).favoursEntry() || u.isForeignEntry(u.Start)
}

// isComplete reports whether another round would have nothing to do.
func (u *unit) isComplete() bool {
	lacksState := func(n *node) bool { return !n.settled && !n.Padding }
	return len(u.postponed) == 0 && !slices.ContainsFunc(u.listing, lacksState)
}

// An orphan is an instruction that no state has reached, with what is known of it.
type orphan struct {
	*node
	index      int  // its place in the unit's listing
	named      bool // a function, or a part of one, is known to begin here
	fallenInto bool // the instruction before it has no state either, and runs on into it
	inColdPart bool // no instruction has a state since one that another unit jumps to

	// These are filled in by settle.
	called  bool          // a direct call goes here
	verdict verdict       // whether a function could begin here
	shapes  []*frameShape // those of the frame that it most likely belongs to
}

// needsOwnState reports whether o may be entered from somewhere out of sight. If
// it is only fallen into, it will get its state from the code before it.
func (o *orphan) needsOwnState() bool {
	if o.isJumpTarget() {
		return true
	}
	return !o.fallenInto && (!o.Padding || o.named)
}

// runRound goes through the unit once, or until the budget is spent.
func (u *unit) runRound(r round) {
	u.waiting = append(u.waiting, u.postponed...)
	u.postponed = nil
	u.lastFramed, u.nextSettled = search{}, search{}
	fallenInto, inColdPart := false, false
	for i, n := range u.listing {
		if u.work.exhausted() {
			return
		}
		u.resumeCallsBefore(n.pc, r)
		if !n.settled {
			o := orphan{node: n, index: i, named: i == 0 && u.Named, fallenInto: fallenInto}
			o.inColdPart = inColdPart || n.externalJumpTarget
			if o.needsOwnState() {
				u.settle(&o, r)
			}
		}
		fallenInto = leavesNextUnreached(n, fallenInto)
		inColdPart = !n.settled && (inColdPart || n.externalJumpTarget)
	}
	u.resumeCallsBefore(u.End, r)
}

// leavesNextUnreached reports whether n has no state and runs on into the next
// instruction. A call may not return, and padding runs only if it is fallen into.
func leavesNextUnreached(n *node, fallenInto bool) bool {
	if n.settled || n.Ends() || n.Flow == insn.Call {
		return false
	}
	return fallenInto || !n.Padding
}

// settle looks for the state of an orphan, by the steps at the top of this file.
func (u *unit) settle(o *orphan, r round) {
	o.called = u.isCalled(o.pc)
	o.verdict = u.verdictAt(o.pc)
	// Generated code has so few registers to lose that a case of a switch can pass
	// for a function. Where the function's bounds are known, no other begins inside.
	if u.src.Generated && u.Whole && o.index > 0 {
		o.verdict = notEntry
	}

	if !o.fallenInto && u.isUnnamedStartUp(o.node) {
		u.enterThread(o.node)
		return
	}
	if u.isCertainEntry(o) {
		u.enterUnlessInFrame(o)
		return
	}
	if r == proofOnly && u.mayBeSharedCall(o) {
		return
	}
	o.shapes = u.shapesNear(o.index)
	if u.prove(o, r) {
		return
	}
	if u.mayGuess(o, r) {
		u.guess(o)
	}
}

// isCertainEntry reports whether a function begins at o. The weaker the code's
// own evidence, the more must come from a call or a symbol.
func (u *unit) isCertainEntry(o *orphan) bool {
	switch {
	case o.verdict == surelyEntry:
		return true // A prologue, or a leaf that returns cleanly.
	case o.called && (o.verdict != notEntry || u.ownConventionVerdict(o.pc) == surelyEntry):
		return true // The call outweighs any frame around it.
	case o.named && o.verdict == likelyEntry:
		return true // A thunk. A symbol alone is not enough, as a cold part has one too.
	}
	// Millicode may do anything to its caller's frame, so its verdict means nothing.
	return (o.called || o.named) && u.isMillicode(o.pc)
}

// mayBeSharedCall reports whether o may be a noreturn call that several cases of a
// switch share, each having pushed its arguments:
//
//	case1:  push %rax
//	        push %rcx
//	shared: call die        // case3 pushes too, and jumps here
//	case2:  ...
//	        ret
//
// Tried from the call, the switch's state lacks the arguments, and yet case2 would
// seem to confirm it. So the call waits for a state from one of the cases.
func (u *unit) mayBeSharedCall(o *orphan) bool {
	return u.arch.hasPush && o.Flow == insn.Call && o.fallenInto
}

// prove tries the states for which there can be evidence, and reports whether one stood.
func (u *unit) prove(o *orphan, r round) bool {
	// A function that nothing calls directly.
	if u.mayProveEntry(o, r) {
		entry := u.entryStateAt(o.pc)
		if u.proveState(o.node, &entry) {
			o.isEntry = true
			return true
		}
	}
	// A case of a switch, or a landing pad that goes back into its function.
	if u.proveShape(o) {
		return true
	}
	// A cold part of a function in another unit.
	if o.externalJumpTarget && u.stateFromExternalJump(o.node) {
		return true
	}
	// A case of a function whose own convention the path to its switch did not show.
	if hasSwitch(o.shapes) && u.proveState(o.node, o.shapes[0].withOwnConvention()) {
		return true
	}
	// Code that is entered with a frame which only its epilogue shows.
	return u.stateFromEpilogue(o)
}

// proveShape gives o the first of its shapes that the code confirms, and reports
// whether there was one.
func (u *unit) proveShape(o *orphan) bool {
	return slices.ContainsFunc(o.shapes, func(shape *frameShape) bool { return u.proveState(o.node, shape.frameOnly()) })
}

// mayProveEntry reports whether to try o as a function's first instruction. A
// case of a switch that goes straight to the next one looks like a thunk, and
// its jump would confirm that:
//
//	case: mov (%rdi), %rax
//	      jmp *%rax
func (u *unit) mayProveEntry(o *orphan, r round) bool {
	if o.verdict == notEntry || u.isAmidSwitch(o) {
		return false
	}
	// In the first round not all switches of the frame before o are known yet, so
	// o waits. A misaligned call is no thunk's, and need not.
	return r > proofOnly || len(o.shapes) == 0 || o.verdict == misaligned
}

// mayGuess reports whether this round may give o a state without proof.
func (u *unit) mayGuess(o *orphan, r round) bool {
	if o.inColdPart && u.purpose == forExits {
		return false // the unit that jumps here knows better, and cannot be asked
	}
	switch r {
	case proofOnly:
		// A unit's first instruction need not wait: nothing more will be learnt of it.
		// Nor should it, or an interpreter's handlers would pass for thunks before its
		// frame is known. But if it is only jumped to, it may be a cold part.
		onlyEntered := o.verdict == unclear && !o.isJumpTarget()
		return o.named && (o.called || onlyEntered)
	case guessRoots:
		return !o.localJumpTarget
	}
	return true
}

// guess gives o the likeliest state that the code does not refute, or forces an
// entry on it if a call or a symbol says so. Most code that gets here never
// returns: it is a noreturn function, a landing pad, or a case that ends in abort.
func (u *unit) guess(o *orphan) {
	entry := u.entryStateAt(o.pc)
	// What is called is a function, even if it loses registers as longjmp does.
	// That is no mere guess, and so may overrule a table.
	if o.called {
		u.enter(o.node, entry)
		return
	}
	entry.guessed = true
	// A symbol makes a function of code that tells nothing for a long way.
	if o.named && o.verdict == unclear {
		u.enter(o.node, entry)
		return
	}

	if u.stateFromOtherHandler(o) || u.tryOwnConvention(o) {
		return
	}

	// A new function is likelier than more of the last one, unless that has a
	// switch, or a symbol says that it goes on.
	couldBeEntry := o.verdict == unclear || o.verdict == likelyEntry
	likelyInFrame := hasSwitch(o.shapes) || (u.Whole && len(o.shapes) > 0)
	if couldBeEntry && (!likelyInFrame || u.isSwitchOfLeaf(o)) && u.tryState(o.node, &entry) {
		return
	}
	// A cold part's frame is another function's, so the shapes nearby say nothing,
	// unless it lies among the cases of one.
	if o.externalJumpTarget && !u.isAmidSwitch(o) {
		return
	}
	if u.guessShape(o, false) {
		return
	}
	// No shape stood. A function that makes its frame on only one path has blocks
	// that run without it.
	if couldBeEntry && u.tryState(o.node, &entry) {
		return
	}
	// The function has a convention of its own, which the paths so far did not show.
	if (hasSwitch(o.shapes) || u.followsSettledCall(o)) && u.guessShape(o, true) {
		return
	}
	if len(o.shapes) > 0 {
		u.guessFromEpilogue(o)
	}
}

// guessShape gives o the first of its shapes that the code does not refute, and
// reports whether there was one.
func (u *unit) guessShape(o *orphan, ownConvention bool) bool {
	amidSwitch := ownConvention && u.isAmidSwitch(o)
	for _, shape := range o.shapes {
		s := shape.frameOnly()
		s.guessed = true
		if ownConvention {
			s = shape.withOwnConvention()
		}
		outcome := u.runTrial(o.node, s)
		// Code that goes on to cases of its own is no landing pad of a frame with no switch.
		stood := outcome != refuted && (hasSwitch(o.shapes) || !u.madeSwitch())
		// With no register to lose, little is refuted, so it takes more than that.
		if ownConvention && outcome != confirmed && !amidSwitch {
			stood = false
		}
		if u.endTrial(stood) {
			return true
		}
	}
	return false
}

// enterUnlessInFrame takes o for a function's first instruction, unless the code
// refutes that and confirms the frame around it. Pushing an argument can look like
// a prologue:
//
//	call f
//	push %r13
//	call g
func (u *unit) enterUnlessInFrame(o *orphan) {
	entry := u.entryStateAt(o.pc)
	if !o.called && !o.named {
		outcome := u.runTrial(o.node, &entry)
		isData := outcome == refuted && u.wentOutOfStep()
		if u.endTrial(outcome != refuted) {
			o.isEntry = true
			u.unproven = u.unproven || outcome == undecided
			return
		}
		o.shapes = u.shapesNear(o.index)
		if u.proveShape(o) || isData {
			return
		}
	}
	u.enter(o.node, entry)
}

// enter takes n for a function's first instruction, whatever comes of it.
func (u *unit) enter(n *node, entry state) {
	n.isEntry = true
	u.forceState(n, &entry)
}
