package doctor

import (
	"slices"

	"example.com/unspool/internal/stacks"
	"example.com/unspool/unwind"
)

// This file finds the cause of each unnamed frame and of each stack that ended early.
// chain.go does that for the stacks that the kernel walked.

// blameUnnamed counts the frames without a name. Those that a broken chain
// strayed to count against what broke it.
func (d *diagnosis) blameUnnamed(st *stacks.MachineStack) {
	genuine := withoutStrays(st.Sites)
	var brokenAt *stacks.Site
	if st.End.Reason == unwind.RecordedOnly {
		brokenAt = d.findBreak(genuine)
	}
	for i, site := range st.Sites {
		if site.Named() || st.IsTrampoline(i) {
			continue
		}
		d.report.Unnamed++
		isStray := i >= len(genuine)
		if isStray && brokenAt != nil {
			d.tallyOf(NoFramePointers, brokenAt).frames++
		} else {
			d.tallyOf(whyUnnamed(site), site).frames++
		}
	}
}

// whyUnnamed returns why site has no name, given that it has none.
func whyUnnamed(site *stacks.Site) Problem {
	switch {
	case isKernel(site):
		return NoKernelSymbols
	case !site.Mapped():
		return UnmappedCode
	case site.Module == nil:
		return NoJITSymbols
	case site.Module.Err != nil:
		return fileProblem(site.Module.Err)
	}
	return NoSymbols
}

func isKernel(site *stacks.Site) bool {
	if site.Mapped() {
		return isInKernelHalf(site.Addr)
	}
	return hasKernelTopByte(site.Addr)
}

// blameEnd finds the cause of a stack that ended early.
func (d *diagnosis) blameEnd(st *stacks.MachineStack) {
	switch st.End.Reason {
	case unwind.Complete:
		// There is nothing to blame.
	case unwind.ZeroLink:
		// A zero link usually marks the start of a thread, but none starts in generated code.
		if problem, site := whyStepFailed(st); problem == NoJITUnwinding {
			d.blame(problem, site)
		}
	case unwind.RecordedOnly:
		d.blameChain(st.Sites)
	case unwind.Truncated:
		d.blame(ShortStackCopy, nil)
	case unwind.OtherStack:
		if !isIdleInGo(st) {
			d.blame(OtherStack, lastSite(st))
		}
	case unwind.FrameLimit:
		d.blame(FrameLimit, nil)
	default:
		d.blame(whyStepFailed(st))
	}
}

// lastSite returns the site at which a stack ended, or nil if it has none.
func lastSite(st *stacks.MachineStack) *stacks.Site {
	if len(st.Sites) == 0 {
		return nil
	}
	return st.Sites[len(st.Sites)-1]
}

// isIdleInGo reports whether the thread is in Go's scheduler and its goroutine has
// left. It has no more callers, so no capture would give them.
func isIdleInGo(st *stacks.MachineStack) bool {
	if st.End.Err == nil || len(st.Sites) == 0 {
		return false // the way back may merely be missing from the capture
	}
	name := st.Sites[len(st.Sites)-1].Locations[0].Function
	return name == "runtime.mcall" || name == "runtime.morestack"
}

// whyStepFailed returns why the step from a stack's last frame failed. The site is nil
// if no module or mapping is at fault.
func whyStepFailed(st *stacks.MachineStack) (Problem, *stacks.Site) {
	if len(st.Sites) == 0 {
		return MissingRegisters, nil
	}
	last := st.Sites[len(st.Sites)-1]
	switch {
	case !last.Mapped():
		return UnmappedCode, nil
	case last.Module == nil:
		return NoJITUnwinding, last
	case last.Module.Err != nil:
		return fileProblem(last.Module.Err), last
	}
	switch st.End.Reason {
	case unwind.NoRule:
		return NoUnwindTables, last
	case unwind.BadRule:
		return BadUnwindTables, last
	case unwind.NoModule:
		return WrongFile, last // it could be opened, so it has changed since
	case unwind.Unmapped:
		return UnmappedCode, nil
	case unwind.Unreadable:
		return MissingMemory, nil
	case unwind.UnknownRegister:
		return MissingRegisters, nil
	}
	return CorruptStack, nil
}

// blameMethods finds what kept the chosen methods from giving the whole stack.
// How their walk ended does not tell: it passes a function without a frame
// pointer unawares, one frame short, and nearly always stops in the C library.
// So every frame of the whole stack is put to the test.
func (d *diagnosis) blameMethods(chosen, whole *stacks.MachineStack) {
	own := countOwnFrames(whole.Sites)
	if startsWith(chosen.Frames, whole.Frames[:own]) {
		return
	}
	explained := false
	for i, site := range whole.Sites[:own-1] {
		// A frame's method is the one that stepped to it from its callee.
		if problem, ok := d.whyChosenMethodsFail(site, whole.Frames[i+1].Method); ok {
			d.blame(problem, site)
			explained = true
		}
	}
	if !explained {
		d.blame(TooFewMethods, nil)
	}
}

// startsWith compares frames by their addresses alone, as their methods may differ.
func startsWith(frames, prefix []unwind.Frame) bool {
	samePC := func(a, b unwind.Frame) bool { return a.PC == b.PC }
	return len(frames) >= len(prefix) && slices.EqualFunc(frames[:len(prefix)], prefix, samePC)
}

// whyChosenMethodsFail returns what the module of site lacks for the chosen methods to
// step from it, as the method needed did. It reports false if the module is not at fault.
func (d *diagnosis) whyChosenMethodsFail(site *stacks.Site, needed unwind.Method) (Problem, bool) {
	independentOfBuild := needed == unwind.Recorded || needed == unwind.Signal
	if site.Module == nil || independentOfBuild || slices.Contains(d.methods, needed) {
		return "", false
	}
	if slices.Contains(d.methods, unwind.FramePointer) {
		return NoFramePointers, d.lacksFramePointer(site)
	}
	// These two are used only where no table has a rule.
	return NoUnwindTables, needed == unwind.Instructions || needed == unwind.FramePointer
}
