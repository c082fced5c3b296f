package unwind

import (
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A stack is full of words that look like return addresses: pointers to functions, and
// what is left of calls that have returned. A scan takes the lowest one that holds up.

const (
	// maxScanBytes is how far above a frame its caller is looked for.
	maxScanBytes = 256 << 10
	// maxAboveReturnSlot is how much of a frame may lie above its return address, where
	// the call does not push that. GCC on arm64 puts all of the locals there.
	maxAboveReturnSlot = 1 << 10
	// callAlignment is that of SP at a call, in all three ABIs.
	callAlignment = 16
	// A candidate is followed for at most trialFrames, and needs minTrialFrames, itself
	// included, if the stack then ends for no good reason.
	trialFrames, minTrialFrames = 8, 3
)

// A candidate is what may be a caller's registers.
type candidate struct {
	pc, sp, fp uint64
	lacksSP    bool // sp is only a lower bound
}

// scanFrom searches upwards from start. If isNext, the frame that is wanted called the
// last one; otherwise some between them may be lost.
func (r *rescue) scanFrom(start uint64, isNext bool) bool {
	stack := &r.mem.Stack
	size := uint64(maxScanBytes)
	switch offset := start - stack.Addr; {
	case offset <= uint64(len(stack.Data)):
		size = min(size, uint64(len(stack.Data))-offset) // past the copy may lie another thread's
	case stack.Addr-start < maxScanBytes:
		start = stack.Addr // the stack has overflowed
	}
	for slot := (start + wordSize - 1) &^ (wordSize - 1); slot-start < size && r.trials > 0; slot += wordSize {
		word, ok := r.mem.Word(slot)
		if !ok {
			return false
		}
		if r.trySlot(slot, word&r.addressMask, isNext) {
			return true
		}
	}
	return false
}

// trySlot tries the registers that a caller may have had, if pc is its return address.
func (r *rescue) trySlot(slot, pc uint64, isNext bool) bool {
	var code region
	if !code.find(r.space, pc) {
		return false
	}
	// A frame record has the frame pointer just below. Without one, it may be unchanged.
	below, _ := r.mem.Word(slot - wordSize)
	inherited, _ := r.last.regs.Get(r.abi.FP)
	if code.err != nil {
		looksRight := r.isReturnSlot(slot) && !isAuxiliaryTag(below)
		return looksRight && r.tryCandidate(candidate{pc: pc, sp: slot + wordSize, fp: below}, isNext)
	}
	if !r.mayReturnTo(pc, isNext) {
		return false
	}
	lowest, highest := slot+wordSize, slot+wordSize
	if r.abi.HasLinkRegister() {
		lowest, highest = (slot+callAlignment)&^(callAlignment-1), slot+maxAboveReturnSlot
		// A caller that has a record of its own shows where its SP is: see recoverSP.
		if below > slot && r.tryCandidate(candidate{pc: pc, sp: lowest, fp: below, lacksSP: true}, isNext) {
			return true
		}
	}
	for sp := lowest; sp-lowest <= highest-lowest; sp += callAlignment {
		if r.tryCandidate(candidate{pc: pc, sp: sp, fp: below}, isNext) || r.tryCandidate(candidate{pc: pc, sp: sp, fp: inherited}, isNext) {
			return true
		}
	}
	return false
}

// isReturnSlot reports whether slot is aligned as a return address's is. That is the
// last word of its frame, unless the architecture lets it lie anywhere.
func (r *rescue) isReturnSlot(slot uint64) bool {
	liesAnywhere := archOf(r.arch).record.Regs[r.abi.SP].Kind == rule.Lost
	return liesAnywhere || slot%callAlignment == wordSize
}

// isAuxiliaryTag reports whether tag is one that comes before an address in a file, in
// the auxiliary vector at the top of the main stack.
func isAuxiliaryTag(tag uint64) bool {
	const atPhdr, atBase, atEntry, atSysinfoEhdr = 3, 7, 9, 33
	return tag == atPhdr || tag == atBase || tag == atEntry || tag == atSysinfoEhdr
}

// tryCandidate moves r to c, and reports whether that holds up.
func (r *rescue) tryCandidate(c candidate, isNext bool) bool {
	r.moveTo(r.last)
	regs := machine.NewRegs(r.arch, c.pc, c.sp)
	regs.Set(r.abi.FP, c.fp)
	if c.lacksSP {
		regs.Forget(r.abi.SP)
	}
	r.scratch = 0
	r.enterCaller(&regs, c.sp, Scan, false, false)
	return !r.ended() && r.holdsUp(isNext)
}

// holdsUp reports whether the frame at which r stands can be a caller, and leads on to
// others that can. It leaves r where it was.
func (r *rescue) holdsUp(isNext bool) bool {
	r.trials--
	start := r.position
	defer r.moveTo(start)
	if r.trials < 0 || !r.mayReturnTo(r.frame.PC, isNext) {
		return false
	}
	// Only a scan needs more to show for itself: a record is no chance find.
	isRecord := start.frame.Method == FramePointer
	for frames := 1; frames <= trialFrames; frames++ {
		r.acceptFrame()
		if !r.ended() {
			r.stepToCaller()
		}
		switch r.end.Reason {
		case Complete, NoModule, FrameLimit:
			return true
		case Truncated, OtherStack:
			return isRecord || frames > 1
		}
		if r.ended() || !r.mayBeFrame() {
			return isRecord || frames >= minTrialFrames
		}
	}
	return true
}

// mayBeFrame reports whether a step has led to code that can have been running.
func (r *rescue) mayBeFrame() bool {
	if r.frame.Exact {
		return r.space.Find(r.frame.PC) != nil
	}
	return r.mayReturnTo(r.frame.PC, false)
}

// mayReturnTo reports whether pc can be a return address and, if isNext, the last frame's.
func (r *rescue) mayReturnTo(pc uint64, isNext bool) (may bool) {
	var callee region
	callee.find(r.space, r.last.frame.Addr())
	isAligned := pc%uint64(insn.Of(r.arch).MinSize) == 0
	if !isAligned || !r.region.find(r.space, pc-1) || !r.region.holds(pc-1) {
		r.region = region{}
		return r.isTrampolineAt(pc)
	}
	inOtherFile := isNext && callee.mapping != nil && callee.mapping.Module != r.region.mapping.Module
	// A file that cannot be read now has nothing to say for pc.
	_ = r.withQuery(Frame{PC: pc}, func(q *ruleQuery) {
		may = mayFollowCall(q) && (!inOtherFile || !followsLocalCall(q))
	})
	return may || r.isTrampolineAt(pc)
}

// isTrampolineAt reports whether a signal handler, or a fiber, returns to pc with no call.
func (r *rescue) isTrampolineAt(pc uint64) bool {
	frame := r.frame
	r.frame = Frame{PC: pc}
	r.findRule()
	r.frame = frame
	return r.rule.trampoline || r.rule.uncalled
}

// followsLocalCall reports whether q.pc follows a direct call of a function in its own
// file. Short of a tail call, another file's code does not return there.
func followsLocalCall(q *ruleQuery) bool {
	isa, e := insn.Of(q.arch), &q.effect
	for size := isa.MinSize; size <= codeflow.MaxCallSize && q.file != nil; size += isa.MinSize {
		if q.decode(q.pc-uint64(size)) && int(e.Size) == size && e.CallsDirectly() {
			return !leadsOutOfFile(q, e.Target)
		}
	}
	return false
}

// leadsOutOfFile reports whether the code at addr soon jumps through a register or a
// pointer, as an entry of a PLT does on each architecture.
func leadsOutOfFile(q *ruleQuery, addr uint64) bool {
	const maxStubInstructions = 6
	for range maxStubInstructions {
		if !q.decode(addr) {
			return true
		}
		if e := &q.effect; e.Flow != insn.Next {
			return e.Flow != insn.Return && e.Via != insn.Zero
		}
		addr += uint64(q.effect.Size)
	}
	return false
}
