package postmortem

import (
	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/unwind"
)

const (
	// nullZone is the usual vm.mmap_min_addr, below which nothing can be mapped.
	nullZone = 64 << 10
	// maxProbe is how far below the stack pointer code may touch its stack.
	maxProbe = 64 << 10
	// maxFrameSize tells a huge frame from a switch to another stack.
	maxFrameSize = 1 << 30
	// overflowDepth is how many frames may lie beyond the end of a stack: the one that
	// passed it, and those that it called before anything touched the guard.
	overflowDepth = 4
)

// regionOf says what kind of address a fault touched. The first of frames is the one that faulted.
func (e *Examiner) regionOf(f *cause.Fault, frames []unwind.Frame) cause.Region {
	if f.Signal != source.SIGSEGV {
		return ""
	}
	layout := e.mem.layout()
	if !f.HasAddress {
		// The kernel sends this one if the stack has no room for a handler's frame.
		if f.Code == "SI_KERNEL" && isAtEndOfStack(layout, frames[0].SP) {
			return cause.StackOverflow
		}
		return ""
	}
	area, mapped := layout.Find(f.Address)
	switch {
	case f.Code != "" && f.Code != "SEGV_MAPERR" && f.Code != "SEGV_ACCERR":
		return "" // A protection key or a tag refused the access, whatever the mapping allows.
	case f.Address < nullZone:
		return cause.NearNull
	case f.Address != f.PC && !area.Write && isInNewFrame(f.Address, frames, layout):
		return cause.StackOverflow
	case f.Code == "SEGV_MAPERR":
		return cause.Unmapped
	case !mapped:
		return "" // A debugger's core leaves out some mappings.
	case !area.Read && !area.Write && !area.Execute:
		return cause.NoAccess
	case f.Address == f.PC && !area.Execute:
		return cause.NotExecutable
	case area.Read && !area.Write:
		return cause.ReadOnly
	}
	return ""
}

// isInNewFrame reports whether addr lies in the innermost frames, or where the next
// would go. If such an address faults, the stack has run out.
func isInNewFrame(addr uint64, frames []unwind.Frame, layout source.Layout) bool {
	sp := frames[0].SP
	if addr < sp-min(sp, maxProbe) {
		return false
	}
	// Something must show that the stack pointer is near a stack, and is not just wild.
	for i := 1; i < min(len(frames), overflowDepth+1); i++ {
		caller := frames[i]
		if wasInterrupted(caller) || caller.SP-frames[i-1].SP > maxFrameSize {
			break
		}
		if addr < caller.SP {
			return true
		}
	}
	start, ok := stackStart(layout, sp)
	return ok && addr < start
}

// isAtEndOfStack reports whether sp has passed the end of its stack, or all but.
func isAtEndOfStack(layout source.Layout, sp uint64) bool {
	const redZone = 128
	start, ok := stackStart(layout, sp)
	return ok && sp <= start+redZone
}

// stackStart returns the lowest address of the writable mapping at sp, or just above it.
func stackStart(layout source.Layout, sp uint64) (uint64, bool) {
	for _, a := range layout.From(sp) {
		if source.TooFarAbove(a.Start, sp) {
			break
		}
		if a.Write {
			return a.Start, true
		}
	}
	return 0, false
}
