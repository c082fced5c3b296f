package unwind

// Append appends t's frames to dst, innermost first: the frames a Cursor
// gives. With room in dst and a warm cache it does not allocate.
func (u *Unwinder) Append(dst []Frame, t *Thread) ([]Frame, End) {
	first := len(dst)
	limit := u.frameLimit()
	if len(t.Recorded) > limit {
		return append(dst, t.Recorded[:limit]...), End{Reason: FrameLimit}
	}
	dst = append(dst, t.Recorded...)
	if !t.hasRegisters() {
		return dst, t.endWithoutRegisters()
	}

	// Once the cache is warm most stacks need only the fast path, so the full path
	// is not set up until it is wanted.
	var fast fastPath
	fast.start(u, t)
	stop := needsFullPath
	if !t.Executed {
		dst, stop = fast.appendFrames(dst, limit-len(t.Recorded))
	}
	if stop == reachedOutermost {
		return dst, End{Reason: Complete}
	}
	full := borrowFullPath()
	defer full.release()
	full.bind(u, t)
	hasPosition := false // Most cold stacks need rules compiled, but no full step.

	// The fast path has stopped at a frame that it cannot step over, and has not
	// appended it. Each pass of this loop gets past at least that frame.
	for stop != reachedOutermost {
		// If the frame's rule merely was not cached, compile it and let the fast path
		// try again. That spares a cold stack the full path's steps. The fast path may
		// still refuse the frame, as when its PC is a guess that needs checking.
		if stop == ruleNotCached && full.cacheShortRule(fast.frame()) {
			before := len(dst)
			dst, stop = fast.appendFrames(dst, limit-(len(dst)-first))
			if len(dst) > before {
				continue
			}
		}

		// The full path must take this step. It stands at the frame already, unless
		// the fast path has got ahead of it.
		if !hasPosition {
			full.moveToFirstFrame(t)
			hasPosition = true
		}
		if appended := len(dst) - first; appended > full.accepted {
			full.adoptFastPosition(&fast, dst[len(dst)-1], appended)
		}
		full.acceptFrame()
		if full.ended() {
			return dst, full.end
		}
		dst = append(dst, full.frame)

		// The fast path tracks only PC, SP and FP. If this step may read any other
		// register, the frames that the fast path took must be walked again to find it.
		if full.onlyPCSPFP && full.stepNeedsAllRegisters() {
			full.replayFromCheckpoint()
			if full.ended() {
				return dst, full.end
			}
		}
		full.stepToCaller()
		if full.ended() {
			return dst, full.end
		}

		// One odd frame says nothing about the next, so the fast path gets the caller.
		fast.adoptFullPosition(full)
		dst, stop = fast.appendFrames(dst, limit-full.accepted)
	}
	return dst, End{Reason: Complete}
}

// adoptFullPosition moves p to the frame that the full path has just stepped to.
func (p *fastPath) adoptFullPosition(full *fullPath) {
	p.moveTo(&full.regs, full.minSP, full.frame.Method, full.frame.Exact, full.guessed)
}

// adoptFastPosition moves p to the frame at which the fast path stopped. callee is
// the last of the frames appended so far, and appended is their number.
func (p *fullPath) adoptFastPosition(fast *fastPath, callee Frame, appended int) {
	// The move loses registers. If p has them all now, a replay can start from here.
	if !p.onlyPCSPFP {
		p.checkpoint = p.position
		p.onlyPCSPFP = true
	}
	p.frame = fast.frame()
	p.callee = callee
	p.accepted = appended
	p.minSP = fast.sp
	p.guessed = fast.lastStep.wasGuess()

	p.abi.General().ForgetIn(&p.regs)
	p.regs.SetPC(fast.pc)
	if !fast.lastStep.spUnknown() {
		p.regs.SetSP(fast.sp)
	}
	if fast.fp != unknownFP {
		p.regs.Set(p.abi.FP, fast.fp)
	}
}

// stepNeedsAllRegisters reports whether the step from the accepted frame to its
// caller may read a register other than PC, SP and FP.
func (p *fullPath) stepNeedsAllRegisters() bool {
	switch {
	case p.stepper() != nil:
		return true // The user's code may read any of them.
	case !p.rule.exists():
		return false // The stack ends here.
	case p.rule.trampoline:
		return false // The kernel saved every register at a fixed distance from SP.
	}
	return p.short.has(notShort)
}

// replayFromCheckpoint recovers the registers of the accepted frame, by walking to
// it again from the last frame at which all were known. The next checkpoint lies
// beyond this frame, so no frame is walked more than twice.
//
// These steps have all succeeded once, so the stack ends here only if the memory
// has changed meanwhile.
func (p *fullPath) replayFromCheckpoint() {
	target := p.accepted
	p.position = p.checkpoint
	p.onlyPCSPFP = false
	for !p.ended() {
		p.acceptFrame()
		if p.ended() || p.accepted == target {
			return
		}
		p.stepToCaller()
	}
}
