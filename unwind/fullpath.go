package unwind

import (
	"sync"

	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/sourceline"
)

// A fullPath takes every kind of step, with every register. It is used like this:
//
//	p.reset(u, t)
//	for {
//		p.acceptFrame()  // unless p.ended(), p.frame is a frame and p.rule its rule
//		p.stepToCaller() // unless p.ended(), p.frame is what may be its caller
//	}
//
// Either call may end the stack, and none may follow once it has.
type fullPath struct {
	u           *Unwinder
	arch        machine.Arch
	abi         *rule.ABI
	addressMask uint64
	firstSP     uint64 // that of the first frame
	space       bridge.Ranges
	mem         rule.Memory

	position

	// acceptFrame sets these for the frame.
	region region // its mapping is nil if the PC lies in none
	rule   *frameRule
	short  shortRule

	calleeCFA uint64 // of the frame that stepToCaller last left; 0 if unknown
	end       End

	// After adoptFastPosition only PC, SP and FP are known. Most rules need no
	// more. For the others, checkpoint is the last position that had everything.
	onlyPCSPFP bool
	checkpoint position

	// These are scratch space. As local variables they would escape to the heap.
	step      rule.Step
	query     ruleQuery
	compiled  frameRule
	locations [1]sourceline.Location
	row       dwarfcfi.Row
	calls     []uint64
}

// A position is all that one frame passes on to the next.
type position struct {
	frame    Frame
	callee   Frame // the frame before
	accepted int   // the number of frames so far, the recorded ones included

	regs    machine.Regs
	scratch rule.RegSet // registers whose values in regs cannot be relied on; see rule.Step
	minSP   uint64      // SP, or a lower bound if that is unknown

	executed      bool // the frame is the first, and its instruction has run; see precise.go
	guessed       bool // frame.PC is a guess, which acceptFrame must check
	changedStacks bool // some step has led to another stack
	cycle         cycleFinder

	// unread holds the registers that were ever lost because their slots could not
	// be read, and unreadAt is the last such slot. If a rule later needs one of them,
	// the stack has ended for want of memory.
	unread   rule.RegSet
	unreadAt uint64
}

// fullPaths keeps Append from allocating.
var fullPaths = sync.Pool{New: func() any { return new(fullPath) }}

// borrowFullPath returns a fullPath from the pool. The caller must release it.
func borrowFullPath() *fullPath { return fullPaths.Get().(*fullPath) }

// release returns p to the pool, without its hold on the caller's memory.
func (p *fullPath) release() {
	p.u = nil
	p.space = bridge.Ranges{}
	p.mem = rule.Memory{}
	p.region = region{}
	p.end = End{}
	fullPaths.Put(p)
}

// reset places p at the first frame of t, which it has yet to accept.
func (p *fullPath) reset(u *Unwinder, t *Thread) {
	p.bind(u, t)
	p.moveToFirstFrame(t)
}

// bind gives p all that it needs to compile rules for t, but no position.
func (p *fullPath) bind(u *Unwinder, t *Thread) {
	p.u = u
	p.arch = t.Regs.Arch()
	p.abi = rule.ABIOf(p.arch)
	p.addressMask = t.addressMask()
	p.firstSP = t.Regs.SP()
	p.space = bridge.RangesOf(t.Space)
	p.mem = rule.Memory{Stack: t.Stack, Rest: t.Memory}
	p.region = region{}
}

// moveToFirstFrame is the rest of reset.
func (p *fullPath) moveToFirstFrame(t *Thread) {
	// A literal would be built apart and then copied, registers and all.
	p.position = position{}
	p.accepted = len(t.Recorded)
	p.regs = t.Regs
	p.minSP = t.Regs.SP()
	p.executed = t.Executed
	p.frame = Frame{PC: t.Regs.PC(), SP: t.Regs.SP(), Method: Registers, Exact: t.startsExact()}
	p.end = End{}
	p.onlyPCSPFP = false
}

// stop ends the stack.
func (p *fullPath) stop(reason Reason, addr uint64, err error) {
	p.end = End{Reason: reason, Addr: addr, Err: err}
}

// ended reports whether the stack has ended, as p.end then says.
func (p *fullPath) ended() bool { return p.end.Reason != 0 }

// acceptFrame counts p.frame as a frame and finds its rule, or ends the stack if
// it cannot be a frame.
func (p *fullPath) acceptFrame() {
	f := &p.frame
	// An exact PC of zero is a frame: the program has called a null pointer.
	if f.PC == 0 && !f.Exact {
		p.stopAtZeroReturnAddress()
		return
	}
	entry := p.findRule()
	if p.guessed && !p.guessIsPlausible(entry) {
		p.stopAtBadGuess()
		return
	}
	// A return address must lie in a mapping, but a thread can be interrupted
	// anywhere, and a capture may leave out the mapping of a trampoline.
	exact := f.Exact || p.rule.trampoline || p.rule.uncalled
	if p.region.mapping == nil && !exact {
		p.stop(Unmapped, f.PC, nil)
		return
	}
	if p.accepted >= p.u.frameLimit() {
		p.stop(FrameLimit, 0, nil)
		return
	}
	f.Exact = exact
	p.accepted++
}

// stepToCaller moves p from the accepted frame to its caller, or ends the stack.
func (p *fullPath) stepToCaller() {
	p.calleeCFA = 0
	p.guessed = false
	if p.executed {
		p.stepAfterInstruction()
		return
	}
	if stepper := p.stepper(); stepper != nil {
		answered := p.stepCustom(stepper)
		if answered {
			return
		}
	}
	switch r := p.rule; {
	case r.afterClone && p.isNewThread():
		p.stop(Complete, 0, nil)
	case !r.exists() && p.region.err != nil:
		// The file that cannot be used is why no method had an answer.
		p.stop(NoModule, p.frame.PC, p.region.err)
	case !r.exists():
		p.stop(r.reason, p.frame.PC, r.err)
	case r.stackSwitch.Exists():
		p.stepAcrossStackSwitch(r)
	case r.Outermost:
		p.stop(Complete, 0, nil)
	case r.checkAgainstStack:
		p.stepGenerated(r)
	case r.method == FramePointer:
		p.stepFramePointer()
	default:
		p.stepByRule(r)
	}
}

// stepByRule moves p to the caller that r finds, or ends the stack.
func (p *fullPath) stepByRule(r *frameRule) {
	spUnknown := p.regs.SP() == 0 && p.minSP != 0
	if spUnknown && !r.CFA.IsOffsetFrom(p.abi.FP) {
		p.recoverSP(r)
	}
	step := &p.step
	fault := r.Apply(step, &p.regs, &p.mem, p.frame.Exact)
	if fault.Kind != rule.OK {
		if p.recordCanReplace(r, fault) {
			p.stepFramePointer()
		} else {
			p.stopAtFailedRule(r, fault)
		}
		return
	}

	caller := &step.Regs
	// Only a return address is signed.
	if !r.Interrupted {
		caller.SetPC(caller.PC() & p.addressMask)
	}
	minSP := caller.SP()
	if minSP == 0 {
		minSP = step.CFA
	}
	mayChangeStacks := r.mayChangeStacks(p.abi)
	if !mayChangeStacks && minSP < p.minSP {
		mayChangeStacks = p.leftCallersStack(r)
	}
	if p.returnsToItself(r, caller.PC()) || (!mayChangeStacks && p.failsToRise(r, minSP)) {
		p.stop(NoProgress, p.frame.PC, nil)
		return
	}

	p.scratch = (p.scratch &^ step.Restored) | step.Scratch
	if step.Unread != 0 {
		p.unread |= step.Unread
		p.unreadAt = step.UnreadAt
	}
	if r.isGuess() {
		p.guessed = true
	}
	// A signal frame has restored every register.
	if r.trampoline {
		p.onlyPCSPFP = false
	}
	// The CFA of a rule that loses SP is only a lower bound of the real one.
	if r.Regs[p.abi.SP].Kind != rule.Lost {
		p.calleeCFA = step.CFA
	}
	p.enterCaller(caller, minSP, r.method, r.Interrupted, mayChangeStacks)
}

// failsToRise reports whether a caller at minSP does not lie above the frame, as
// it must on one stack. Then the rule or the stack is wrong.
func (p *fullPath) failsToRise(r *frameRule, minSP uint64) bool {
	wentDown := minSP < p.minSP
	// A function that made a call, and keeps its return address on the stack,
	// cannot have an empty frame.
	stoodStill := minSP == p.minSP && r.Return.Kind == rule.AtCFA && !p.frame.Exact
	return wentDown || stoodStill
}

// returnsToItself reports whether r has read a stale register, which would give
// the same return address for ever.
func (p *fullPath) returnsToItself(r *frameRule, callerPC uint64) bool {
	inRegister := r.Return.Kind == rule.RegPlus
	return inRegister && !p.frame.Exact && callerPC == p.frame.PC
}

// maxSignalFrame is more than the kernel puts on a stack for a signal handler.
const maxSignalFrame = 16 << 10

// enterCaller makes regs the next frame, or ends the stack if it has been there before.
func (p *fullPath) enterCaller(regs *machine.Regs, minSP uint64, method Method, exact, mayChangeStacks bool) {
	// Every cycle has a step that does not go up the stack, so only those are watched.
	if minSP <= p.minSP && p.cycle.repeats(regs.PC(), minSP) {
		p.stop(NoProgress, regs.PC(), nil)
		return
	}
	// The difference wraps round, so any move down counts as well as a long one up.
	if mayChangeStacks && minSP-p.minSP > maxSignalFrame {
		p.changedStacks = true
	}
	p.regs = *regs
	p.minSP = minSP
	p.callee = p.frame
	p.frame = Frame{PC: regs.PC(), SP: regs.SP(), Method: method, Exact: exact}
}

// A cycleFinder finds a cycle in constant space, by Brent's algorithm: it
// remembers the frame of each step whose number is a power of two.
type cycleFinder struct {
	pc, sp uint64
	steps  uint64
}

// repeats counts a step, and reports whether it has led to the remembered frame.
func (c *cycleFinder) repeats(pc, sp uint64) bool {
	if c.steps > 0 && c.pc == pc && c.sp == sp {
		return true
	}
	c.steps++
	if isPowerOfTwo := c.steps&(c.steps-1) == 0; isPowerOfTwo {
		c.pc, c.sp = pc, sp
	}
	return false
}
