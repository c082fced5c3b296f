package postmortem

import (
	"slices"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/unwind"
)

// maxSignalFrame is how far below the stack pointer the kernel may put a signal frame.
// Most of that is for vector registers.
const maxSignalFrame = 32 << 10

// maxNested is how many signal frames of one stack are read, from the outermost.
const maxNested = 64

// firstFault returns the signal with which the crash began.
func (e *Examiner) firstFault() (fault cause.Fault, ok bool) {
	s := e.sample
	switch {
	case s.Fault != nil:
		fault, ok = *s.Fault, true
	case source.DumpsCore(s.Signal):
		fault, ok = cause.Fault{Signal: s.Signal}, true
	}
	if len(e.frames) == 0 {
		return fault, ok
	}
	handled, interrupted := e.handledFault()
	// Whoever says where the fault was took it to be the first, and may have had more to go
	// on. But for want of a file, their stack may have ended before it left a handler.
	if fault.PC != 0 {
		i := slices.IndexFunc(e.frames, func(f unwind.Frame) bool { return f.PC == fault.PC })
		isInHandler := handled != nil && i >= 0 && i < interrupted && e.frames[interrupted].PC != fault.PC
		if !isInHandler {
			if i >= 0 && fault.Region == "" {
				fault.Region = e.regionOf(&fault, e.frames[i:])
			}
			return fault, true
		}
	}

	frame := 0 // the one that the fault interrupted
	if handled != nil {
		fault, frame, ok = *handled, interrupted, true
	} else if ok && e.mayBeRaisedAgain(&fault) {
		if first := e.faultOfReturnedHandler(); first != nil {
			fault = *first
		}
	}
	if !ok {
		return fault, false
	}
	fault.PC = e.frames[frame].PC
	if fault.Region == "" {
		fault.Region = e.regionOf(&fault, e.frames[frame:])
	}
	return fault, true
}

// handledFault returns the outermost fault whose handler is still running, and the
// index of the frame that it interrupted. A handler of a signal such as SIGALRM does
// not count: a crash in there is a crash of its own.
func (e *Examiner) handledFault() (*cause.Fault, int) {
	nested := 0
	for i, f := range slices.Backward(e.frames) {
		if i == 0 || !wasInterrupted(f) {
			continue
		}
		if fault := e.faultInSignalFrame(e.frames[i-1].SP); fault != nil && !e.isRequestForStacks(fault) {
			return fault, i
		}
		nested++
		if nested == maxNested {
			break
		}
	}
	return nil, 0
}

// isRequestForStacks reports whether a handled signal is a SIGQUIT that the thread has
// lived through. That is how a JVM is asked for its stacks, and how Go's runtime stops
// every other thread when one has crashed.
func (e *Examiner) isRequestForStacks(handled *cause.Fault) bool {
	return handled.Signal == source.SIGQUIT && !source.DumpsCore(e.sample.Signal)
}

// mayBeRaisedAgain reports whether the process may have sent itself the last signal.
func (e *Examiner) mayBeRaisedAgain(last *cause.Fault) bool {
	return last.Code == "" || (last.Sender != 0 && last.Sender == e.sample.PID)
}

// faultOfReturnedHandler finds the fault of a handler that ran like this one:
//
//	signal(number, SIG_DFL);
//	raise(number);
//
// The signal is blocked while its handler runs, so the second one arrives just as the
// handler has returned. The signal frame is then no part of the stack, but it is
// still in memory, and is known by holding the very registers that the thread has.
func (e *Examiner) faultOfReturnedHandler() (fault *cause.Fault) {
	regs := &e.sample.Thread.Regs
	layout := signalFrameOf(regs.Arch())
	if layout == nil {
		return nil
	}
	// The stack pointer is a rarer word than the PC, which may even be null.
	isFrame := func(savedSP uint64) bool {
		start := savedSP - uint64(layout.sp)
		if layout.holds(e.mem.read(start, layout.size), regs) {
			fault = e.faultInSignalFrame(start)
		}
		return fault != nil
	}
	sp := regs.SP()
	if e.mem.search(sp-min(sp, maxSignalFrame), sp, sp, isFrame) {
		return fault
	}
	// The handler may have had a stack of its own, which can be anywhere. That is a long
	// search, and is left out for a thread that has plainly just called raise.
	sentItself := e.sample.Fault != nil && e.sample.Fault.Sender != 0
	if sentItself && !e.followsSystemCall(layout, regs.PC()) {
		e.mem.searchData(sp, isFrame)
	}
	return fault
}

func (e *Examiner) followsSystemCall(layout *signalFrame, pc uint64) bool {
	n := len(layout.systemCall)
	return string(e.mem.read(pc-uint64(n), n)) == layout.systemCall
}
