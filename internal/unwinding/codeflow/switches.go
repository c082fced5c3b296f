package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// This file holds what is particular to switches and to threaded interpreters,
// beyond the shapes that their jumps leave for their cases.

func isIndirectJump(n *node) bool { return n.Flow == insn.Jump && n.Via != insn.Zero }

// cutUnreachableDefault disarms the range check before the ith instruction, an
// indirect jump, if it leads to a function. GCC puts a default that is marked
// unreachable at the very end of its own, or of its cold part:
//
//	f:  push %rbx
//	    cmp  $4, %edi
//	    ja   g
//	    jmp  *cases(,%rdi,8)
//	    ...
//	g:  push %rbp
func (u *unit) cutUnreachableDefault(i int) {
	const maxDistance = 12 // instructions, which leaves room for those that are scheduled between
	before := u.listing[max(0, i-maxDistance):i]
	for j, guard := range slices.Backward(before) {
		if guard.Flow == insn.Next {
			continue
		}
		// A branch that cannot reach so far is turned round, and skips a jump.
		isSkipped := j > 0 && before[j-1].Flow == insn.Branch && before[j-1].Target == guard.next()
		isGuard := guard.JumpsDirectly() && (guard.Flow == insn.Branch || isSkipped)
		if !isGuard || !u.isEmptyDefault(guard.Target) {
			return
		}
		if guard.Flow == insn.Branch {
			guard.Flow = insn.Next
		} else {
			guard.Flow = insn.Trap
		}
		return
	}
}

// isEmptyDefault reports whether the code at pc at most saves some registers, and
// then runs into another function.
func (u *unit) isEmptyDefault(pc uint64) bool {
	if !u.holds(pc) {
		return (u.Whole && pc == u.End) || u.probe(pc) == surelyEntry
	}
	for range maxStraightSteps {
		if !u.holds(pc) {
			return u.isEmptyDefault(pc)
		}
		n := u.nodeAt(pc)
		if !n.Padding && !u.onlySaves(n) {
			break
		}
		pc = n.next()
	}
	return u.holds(pc) && !u.Whole && u.hasPrologue(pc) && u.probe(pc) == surelyEntry
}

// onlySaves reports whether n does nothing but store registers on the stack.
func (u *unit) onlySaves(n *node) bool {
	isOther := func(op insn.Op) bool { return op.Kind != insn.Store || op.A != u.arch.SP }
	return len(n.Ops()) > 0 && !slices.ContainsFunc(n.Ops(), isOther)
}

// findNoReturn looks among the calls of a refuted trial for one that does
// not return, and is followed by a function that tells a probe nothing, or by a case. GCC
// saves some registers only
// on the paths that use them, and lets such paths share a call:
//
//	bad:  jal  __stack_chk_fail    // s1 is saved, and overwritten
//	case: li   a0, 7               // it is neither
//	      j    out
//
// The sequel of a call that returns would restore the register, and so refute the
// state of the switch. It reports whether it found such a call.
func (u *unit) findNoReturn(calls []suspectCall) (found bool) {
	for _, c := range calls {
		c.noReturn = true // the case may itself lead to the call
		c.noReturn = u.proveState(u.nodeAt(c.next()), c.nextState)
		if c.noReturn && c.nextState.frameless() {
			u.nodeAt(c.next()).isEntry = true
		}
		found = found || c.noReturn
	}
	return found
}

// A suspectCall may not return. The code after it would then have nextState.
type suspectCall struct {
	*node
	nextState *state
}

// suspectCalls returns those of the current trial that have not been tried yet.
func (u *unit) suspectCalls() (calls []suspectCall) {
	var newSwitch *state // the trial's own have left no shape yet
	for _, c := range u.trial.log {
		if isIndirectJump(c.node) && c.node.out != nil {
			newSwitch = c.node.out
			break
		}
	}
	for _, c := range u.trial.log {
		n := c.node
		if n.Flow != insn.Call || n.out == nil || n.triedAsNoReturn || !u.holds(n.next()) {
			continue
		}
		switchState := newSwitch
		if shapes := u.shapesOf(n.out.frame); hasSwitch(shapes) {
			switchState = &shapes[0].state
		}
		switch {
		case u.nodeAt(n.next()).isJumpTarget():
		case !u.arch.hasPush && switchState != nil && n.out.savesMoreThan(switchState):
			n.triedAsNoReturn = true
			calls = append(calls, suspectCall{n, switchState.frameOnly()})
		case !u.Whole && n.out.hasGrown() && u.verdictAt(n.next()) == unclear:
			n.triedAsNoReturn = true
			calls = append(calls, suspectCall{n, new(entryState(u.arch))})
		}
	}
	return calls
}

// savesMoreThan reports whether s is of the frame of t, and has saved a register that t has not.
func (s *state) savesMoreThan(t *state) bool {
	if s.sp() != t.sp() || s.frame != t.frame {
		return false
	}
	for r := range members(s.owed) {
		if s.saved[r].known() && !t.saved[r].known() {
			return true
		}
	}
	return false
}

// A dispatch is the code with which each handler of a threaded interpreter goes on to
// the next: the bytes of an indirect jump, and of the instruction before it.
type dispatch string

// A handlerGroup is the handlers that have one dispatch.
type handlerGroup struct {
	state *state // at the first of their jumps that got one, or nil
}

// note is told of each of the group's jumps that may have a state. g may be nil.
func (g *handlerGroup) note(jump *node) {
	if g != nil && g.state == nil {
		g.state = jump.out
	}
}

// handlersOf returns the group of each indirect jump that ends one of many handlers.
func (u *unit) handlersOf() map[*node]*handlerGroup {
	const minHandlers = 8
	if u.handlers != nil {
		return u.handlers
	}
	jumps := map[dispatch][]*node{}
	for i, n := range u.listing {
		if i > 0 && isIndirectJump(n) {
			code := dispatch(u.code[u.listing[i-1].pc-u.Start : n.next()-u.Start])
			jumps[code] = append(jumps[code], n)
		}
	}
	u.handlers = map[*node]*handlerGroup{}
	for _, alike := range jumps {
		if len(alike) < minHandlers {
			continue
		}
		group := &handlerGroup{}
		for _, n := range alike {
			u.handlers[n] = group
			group.note(n)
		}
	}
	return u.handlers
}

// stateFromOtherHandler tries for o the state in which other handlers dispatch, and
// reports whether it stood. An interpreter in assembly may have its handlers before
// its entry, where the frame nearest to them is another function's.
func (u *unit) stateFromOtherHandler(o *orphan) bool {
	hasProvenSwitch := hasSwitch(o.shapes) && !o.shapes[0].guessed
	if hasProvenSwitch || o.verdict.favoursEntry() {
		return false
	}
	group := u.handlersOf()[u.endOfRun(o)]
	if group == nil || group.state == nil {
		return false
	}
	s := group.state.frameOnly()
	s.guessed = true
	return u.tryState(o.node, s)
}

// endOfRun returns the first instruction from o on that control does not pass, or nil.
func (u *unit) endOfRun(o *orphan) *node {
	for _, n := range u.listing[o.index:min(o.index+maxWalkSteps, len(u.listing))] {
		u.work.spend(1)
		if n.Ends() {
			return n
		}
	}
	return nil
}

// isSwitchOfLeaf reports whether o runs to an indirect jump that is directly
// followed by code with no frame, which is then its first case.
func (u *unit) isSwitchOfLeaf(o *orphan) bool {
	jump := u.endOfRun(o)
	if jump == nil || !isIndirectJump(jump) || !u.holds(jump.next()) {
		return false
	}
	first := jump.next()
	if u.isCalled(first) || u.hasPrologue(first) {
		return false
	}
	v := u.verdictAt(first)
	return v == surelyEntry || (v == likelyEntry && u.isPlacedAsFunction(o))
}

// hasPrologue reports whether the code at pc lowers the stack pointer before it first branches.
func (r *reader) hasPrologue(pc uint64) bool {
	s := entryState(r.arch)
	r.runStraight(&s, pc, nowhere)
	return s.hasGrown()
}

// madeSwitch reports whether the current trial has come to an indirect jump with a frame.
func (u *unit) madeSwitch() bool {
	return slices.ContainsFunc(u.trial.log, func(c change) bool {
		if !isIndirectJump(c.node) || c.node.out == nil || c.was.out != nil {
			return false
		}
		_, fixed := c.node.out.target(&c.node.Effect)
		return !fixed
	})
}
