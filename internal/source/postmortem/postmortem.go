// Package postmortem works out from a thread's registers, frames and memory why it
// died or what it waits for. It serves every kind of capture.
//
//	fault.go      which signal came first          sigframe.go  the kernel's signal frames
//	region.go     what kind of address it touched
//	abort.go      the text of an assert or of malloc's abort
//	exception.go  an uncaught C++ exception        getter*.go   what its what() returns
//	mutex.go      who holds the mutex that a thread waits for
//
// Each answer is checked against a second fact before it is given, and where the
// capture does not settle a question there is no answer.
package postmortem

import (
	"slices"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/unwind"
)

// An Examiner explains crashes. It keeps its buffers from one to the next, and is for
// one goroutine. The zero value is ready to use.
type Examiner struct {
	sample  *source.Sample
	frames  []unwind.Frame
	mem     memory
	inFrame cause.Fault  // the result of faultInSignalFrame
	last    *cause.Fault // the last answer, which serves again in place of an equal one
}

// Explain returns the first fault of s and its message, given its frames. They are
// those that s came with, unless the frames or the memory tell more.
func (e *Examiner) Explain(s *source.Sample, frames []unwind.Frame) (*cause.Fault, string) {
	if !MayHaveCrashed(s, frames) || s.Thread.Regs.Arch() == 0 {
		return s.Fault, s.Message
	}
	e.sample, e.frames = s, frames
	e.mem.reset(&s.Thread)
	defer e.release()

	fault, ok := e.firstFault()
	if !ok {
		return nil, s.Message
	}
	if e.last == nil || *e.last != fault {
		e.last = new(cause.Fault)
		*e.last = fault
	}
	message := s.Message
	if message == "" && (fault.Signal == source.SIGABRT || s.Signal == source.SIGABRT) {
		message = e.uncaughtException()
		if message == "" {
			message = e.abortMessage()
		}
	}
	return e.last, message
}

// release lets go of the sample, so that an idle Examiner keeps no capture alive.
func (e *Examiner) release() {
	e.sample, e.frames = nil, nil
	e.mem.reset(nil)
}

// MayHaveCrashed reports whether s took a signal, or is in a handler of one. A
// profile's samples of handlers do not count.
func MayHaveCrashed(s *source.Sample, frames []unwind.Frame) bool {
	if s.Signal != 0 || s.Fault != nil {
		return true
	}
	return s.Event == "" && slices.ContainsFunc(frames, wasInterrupted)
}

// wasInterrupted reports whether the frame before f is a signal trampoline.
func wasInterrupted(f unwind.Frame) bool { return f.Method == unwind.Signal }
