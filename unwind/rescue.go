package unwind

import "example.com/unspool/internal/unwinding/insn"

// AppendGuesses appends the frames that may lie beyond those of Append, where that ends
// at a missing file, at code with no rule, or at a damaged stack. It follows the frame
// pointer, and failing that searches the stack for a return address. From each frame
// that it finds, the usual methods go on as far as they can.
//
// Any of these frames may be wrong, and callers may be missing between them. If it
// appends none, the End is that of Append.
func (u *Unwinder) AppendGuesses(dst []Frame, t *Thread) ([]Frame, End) {
	if !t.hasRegisters() || len(t.Recorded) > u.frameLimit() {
		_, end := u.Append(nil, t)
		return dst, end
	}
	r := rescue{fullPath: borrowFullPath(), trials: maxTrials}
	defer r.release()
	r.reset(u, t)
	r.walk(func(Frame) {})
	certain, certainEnd := len(dst), r.end

	// A zero is how many stacks end, and also what a memset leaves.
	mustComplete := r.end.Reason == ZeroLink
	for goOn := mustComplete || isWorthGuessing(r.end.Reason); goOn; goOn = isWorthGuessing(r.end.Reason) {
		end, before := r.end, len(dst)
		if r.findCaller() {
			r.walk(func(f Frame) { dst = append(dst, f) })
		}
		if len(dst) == before {
			r.end = end
			break
		}
	}
	if mustComplete && r.end.Reason != Complete {
		return dst[:certain], certainEnd
	}
	return dst, r.end
}

// isWorthGuessing reports whether the callers may be on the stack that was captured.
func isWorthGuessing(reason Reason) bool {
	switch reason {
	case NoModule, NoRule, BadRule, UnknownRegister, Unmapped, Unreadable, NoProgress:
		return true
	}
	return false
}

// A rescue is a fullPath that can be moved past the frame at which it ended.
type rescue struct {
	*fullPath
	last    position // at the last frame that was accepted
	lastCFA uint64   // that frame's, if its rule gave one; otherwise 0
	trials  int      // how many more candidates may be tried
}

// maxTrials bounds the work for one stack.
const maxTrials = 1 << 18

// walk visits each frame from the current one, until the stack ends.
func (r *rescue) walk(visit func(Frame)) {
	for !r.ended() {
		r.acceptFrame()
		if r.ended() {
			return
		}
		visit(r.frame)
		r.last = r.position
		hasRule := r.rule.exists() && r.rule.method != FramePointer
		r.stepToCaller()
		r.lastCFA = 0
		if hasRule && r.calleeCFA-r.last.minSP < maxScanBytes {
			r.lastCFA = r.calleeCFA
		}
	}
}

// moveTo undoes the end of the stack, and all steps since p.
func (r *rescue) moveTo(p position) {
	r.position = p
	r.executed = false
	r.end = End{}
}

// findCaller moves r to a frame that may be the last one's caller, or one further out.
func (r *rescue) findCaller() bool {
	// The rule worked, so it is the return address that is damaged, and the saved frame
	// pointer with it. What lies below the CFA is left over from calls that have returned.
	if r.lastCFA != 0 {
		return r.scanFrom(r.lastCFA, false)
	}
	return r.tryLeaf() || r.tryRecord() || r.scanFrom(r.last.minSP, true)
}

// tryRecord follows the frame pointer.
func (r *rescue) tryRecord() bool { return r.stepByRecord() && r.holdsUp(true) }

func (r *rescue) stepByRecord() bool {
	r.moveTo(r.last)
	record := chooseRecord(&r.regs, &r.mem, r.minSP, r.frame.Exact)
	if record == nil || !r.u.allows(FramePointer) {
		return false
	}
	r.stepByRule(record)
	return !r.ended()
}

// maxStaleLinkDistance is how far before the PC a link register is taken to point into
// the function itself, as it does once a call from there has returned.
const maxStaleLinkDistance = 1 << 10

// tryLeaf takes an interrupted function for one that has made no frame. Many leaves make
// none even where frame pointers are kept, and the record is then their caller's.
func (r *rescue) tryLeaf() bool {
	if !r.last.frame.Exact {
		return false
	}
	sp := r.last.regs.SP()
	returnAddr, known := r.last.regs.Get(r.abi.Link)
	if r.abi.HasLinkRegister() {
		returnAddr &= r.addressMask
		isInRecord := r.stepByRecord() && r.frame.PC == returnAddr
		if isInRecord || r.last.frame.PC-returnAddr < maxStaleLinkDistance {
			return false
		}
		// If the function has saved it, a scan from the caller would find that copy again.
		for slot := sp; slot-sp < maxAboveReturnSlot; slot += wordSize {
			saved, _ := r.mem.Word(slot)
			if saved&r.addressMask == returnAddr && r.trySlot(slot, returnAddr, true) {
				return true
			}
		}
	} else {
		returnAddr, known = r.mem.Word(sp)
		known = known && r.isReturnSlot(sp)
		sp += uint64(insn.Of(r.arch).ReturnSlot)
	}
	fp, _ := r.last.regs.Get(r.abi.FP)
	return known && r.tryCandidate(candidate{pc: returnAddr, sp: sp, fp: fp}, true)
}
