package unwind

import (
	"errors"

	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/sourceline"
)

// A walker takes every kind of step, with every register. It alternates between
// arrive, which accepts a frame and finds its rule, and leave, which applies the
// rule. Either returns false when the stack has ended, as end then says.
type walker struct {
	u     *Unwinder
	arch  machine.Arch
	abi   *rule.ABI
	mask  uint64
	space space
	mem   rule.Memory

	position
	region region // of the frame; its mapping is nil if there is none
	rule   *frameRule
	short  shortRule
	cfa    uint64 // of the frame last left; 0 if unknown
	end    End

	// After a jump only PC, SP and FP are known. Most rules need no more; for the
	// rest, catchUp walks again from the last position that had everything.
	partial    bool
	checkpoint position

	// Scratch space, here to keep it off the heap.
	step     rule.Step
	site     site
	compiled frameRule
	names    [1]sourceline.Location
	row      dwarfcfi.Row
}

// A position is all that one frame passes on to the next.
type position struct {
	frame   Frame
	callee  Frame // the frame before
	count   int   // frames accepted so far
	regs    machine.Regs
	scratch rule.RegSet // in regs, but not to be relied on; see frame.Step
	floor   uint64      // SP, or a lower bound if that is unknown
	guessed bool        // frame.PC must be vetted
	moved   bool        // the walk has changed stacks
	cycle   cycleFinder

	// Registers that were ever lost for want of memory, and where the last was.
	unread   rule.RegSet
	unreadAt uint64
}

func (w *walker) reset(u *Unwinder, t *Thread) {
	w.u, w.arch, w.abi = u, t.Regs.Arch(), rule.ABIOf(t.Regs.Arch())
	w.mask, w.space, w.mem = t.addressMask(), spaceOf(t.Space), rule.Memory{Stack: t.Stack, Rest: t.Memory}
	w.position = position{count: len(t.Recorded), regs: t.Regs, floor: t.Regs.SP()}
	w.frame = Frame{PC: t.Regs.PC(), SP: t.Regs.SP(), Method: Registers, Exact: true}
	w.region, w.end, w.partial = region{}, End{}, false
}

// release returns w to the pool, without its hold on the caller's memory.
func (w *walker) release() {
	w.u, w.space, w.mem, w.region, w.end = nil, space{}, rule.Memory{}, region{}, End{}
	walkers.Put(w)
}

func (w *walker) stop(reason Reason, addr uint64, err error) bool {
	w.end = End{reason, addr, err}
	return false
}

// jump moves w to the frame at which s stopped.
func (w *walker) jump(s *sprinter, callee Frame, count int) {
	if !w.partial {
		w.checkpoint, w.partial = w.position, true
	}
	w.frame, w.callee, w.count = s.frame(), callee, count
	w.floor, w.guessed = s.sp, s.last.rulesOut(unvetted)
	rule.DropScratch(&w.regs, w.abi.General())
	w.regs.SetPC(s.pc)
	if !s.last.rulesOut(usesSP) {
		w.regs.SetSP(s.sp)
	}
	if s.fp != unknownFP {
		w.regs.Set(w.abi.FP, s.fp)
	}
}

// catchUp recovers the registers that a jump lost, if the frame needs them.
func (w *walker) catchUp() bool {
	needsFew := w.short&notShort == 0 || w.rule.method == 0 || w.rule.trampoline
	if !w.partial || needsFew && w.stepper() == nil {
		return true
	}
	count := w.count
	for w.position, w.partial = w.checkpoint, false; w.arrive(); {
		if w.count == count {
			return true
		}
		if !w.leave() {
			break
		}
	}
	return false // only if the memory has changed meanwhile
}

var errBadGuess = errors.New("what would be its return address is not one")

// arrive accepts w.frame, unless it cannot be a frame, and finds its rule.
func (w *walker) arrive() bool {
	f := &w.frame
	if f.PC == 0 && !f.Exact {
		if w.guessed && !w.trustsLinks(w.callee, f.Method) {
			return w.badGuess()
		}
		return w.stop(ZeroLink, 0, nil)
	}
	slot := w.findRule()
	switch {
	case w.guessed && !w.vet(slot):
		return w.badGuess()
	case w.region.mapping == nil && !f.Exact && !w.rule.trampoline:
		return w.stop(Unmapped, f.PC, nil)
	case w.count >= w.u.frameLimit():
		return w.stop(FrameLimit, 0, nil)
	}
	f.Exact = f.Exact || w.rule.trampoline
	w.count++
	return true
}

// badGuess ends the stack at the callee, whose rule was a guess that failed.
func (w *walker) badGuess() bool {
	var r region
	if !r.find(w.space, w.callee.Addr()) {
		return w.stop(Unmapped, w.callee.PC, nil)
	} else if r.err != nil && w.u.readsFiles() {
		return w.stop(NoModule, w.callee.PC, r.err)
	}
	return w.stop(NoRule, w.callee.PC, errBadGuess)
}

// leave moves w to the caller of its frame.
func (w *walker) leave() bool {
	w.cfa, w.guessed = 0, false
	if stepper := w.stepper(); stepper != nil {
		if ok, answered := w.stepCustom(stepper); answered {
			return ok
		}
	}
	switch r := w.rule; {
	case r.afterClone && w.isNewThread():
		return w.stop(Complete, 0, nil)
	case r.method == 0 && w.region.err != nil:
		return w.stop(NoModule, w.frame.PC, w.region.err)
	case r.method == 0:
		return w.stop(r.reason, w.frame.PC, r.err)
	case r.stackSwitch.Exists():
		return w.cross(r)
	case r.Outermost:
		return w.stop(Complete, 0, nil)
	case r.generated:
		return w.stepGenerated(r)
	case r.method == FramePointer:
		return w.stepFramePointer()
	default:
		return w.apply(r)
	}
}

// apply steps by r.
func (w *walker) apply(r *frameRule) bool {
	if w.regs.SP() == 0 && w.floor != 0 && (r.CFA.Reg != w.abi.FP || r.CFA.Kind != rule.RegPlus) {
		w.recoverSP(r)
	}
	if fault := r.Apply(&w.step, &w.regs, &w.mem, w.frame.Exact); fault.Kind != rule.OK {
		if w.recordServes(r, fault) {
			return w.stepFramePointer()
		}
		return w.fail(fault, r)
	}
	s := &w.step
	if !r.Interrupted {
		s.Regs.SetPC(s.Regs.PC() & w.mask)
	}
	floor, inRegister := s.Regs.SP(), r.Return.Kind == rule.RegPlus
	if floor == 0 {
		floor = s.CFA
	}
	// The stack pointer rises, unless the frame is empty or the rule changes stacks.
	changesStacks := r.Interrupted || r.stackSwitch.Exists() || r.Regs[w.abi.SP].Kind > rule.Same
	if !changesStacks && (floor < w.floor || floor == w.floor && r.Return.Kind == rule.AtCFA && !w.frame.Exact) ||
		inRegister && !w.frame.Exact && s.Regs.PC() == w.frame.PC {
		return w.stop(NoProgress, w.frame.PC, nil)
	}
	w.scratch = w.scratch&^s.Restored | s.Scratch
	if s.Unread != 0 {
		w.unread, w.unreadAt = w.unread|s.Unread, s.UnreadAt
	}
	w.guessed = w.guessed || r.guesses()
	w.partial = w.partial && !r.trampoline
	if r.Regs[w.abi.SP].Kind != rule.Lost {
		w.cfa = s.CFA
	}
	return w.enter(&s.Regs, floor, r.method, r.Interrupted, changesStacks)
}

// maxSignalFrame is more than the kernel puts on a stack for a signal handler.
const maxSignalFrame = 16 << 10

// enter makes regs the next frame.
func (w *walker) enter(regs *machine.Regs, floor uint64, method Method, exact, mayChangeStacks bool) bool {
	if floor <= w.floor && w.cycle.repeats(regs.PC(), floor) {
		return w.stop(NoProgress, regs.PC(), nil)
	}
	w.moved = w.moved || mayChangeStacks && floor-w.floor > maxSignalFrame
	w.regs, w.floor, w.callee = *regs, floor, w.frame
	w.frame = Frame{PC: regs.PC(), SP: regs.SP(), Method: method, Exact: exact}
	return true
}

// A cycleFinder is Brent's algorithm, over the steps that do not go up the stack.
type cycleFinder struct {
	pc, sp uint64
	steps  uint64
}

func (c *cycleFinder) repeats(pc, sp uint64) bool {
	if c.steps > 0 && c.pc == pc && c.sp == sp {
		return true
	}
	if c.steps++; c.steps&(c.steps-1) == 0 {
		c.pc, c.sp = pc, sp
	}
	return false
}
