package record

import "slices"

// A shadowStack is the call stack as executed calls and returns define it.
type shadowStack struct {
	frames     []shadowFrame // outermost first
	returnSlot Word          // bytes that a call instruction pushes
}

type shadowFrame struct {
	kind    frameKind
	resume  Word // where the caller, or the interrupted code, goes on
	entrySP Word // the stack pointer at the callee's first instruction

	// The steps at which this frame made its latest two calls. They start
	// out as the step at which it was entered.
	lastCall, secondLastCall int
}

type frameKind int

const (
	callFrame frameKind = iota
	millicodeFrame
	signalFrame
)

func (s *shadowStack) push(kind frameKind, resume, entrySP Word, step int) {
	if caller := s.top(); caller != nil {
		caller.secondLastCall = caller.lastCall
		caller.lastCall = step
	}
	s.frames = append(s.frames, shadowFrame{kind: kind, resume: resume, entrySP: entrySP, lastCall: step, secondLastCall: step})
}

func (s *shadowStack) pop() { s.frames = s.frames[:len(s.frames)-1] }

func (s *shadowStack) top() *shadowFrame {
	if len(s.frames) == 0 {
		return nil
	}
	return &s.frames[len(s.frames)-1]
}

// jump follows a return or an indirect jump that arrived at pc with sp. Jump
// tables, PLT entries and tail calls change nothing.
//
// A jump that abandons frames ends a stack switch, during which no stack was
// the true one. For those, jump returns the step at which the switch began,
// and otherwise 0. longjmp switches in a leaf function. libgcc's unwinder
// overwrites its own saved registers and return address in its second-last
// call; the last is a hook for debuggers.
func (s *shadowStack) jump(via op, pc, sp Word) (switchBegan int) {
	top := s.top()
	if top == nil {
		return 0
	}
	// Millicode may return with another stack pointer than it was called with.
	spFitsReturn := sp == top.entrySP+s.returnSlot || top.kind == millicodeFrame
	if pc == top.resume && spFitsReturn {
		s.pop()
		return 0
	}
	abandonsFrames := sp > top.entrySP || (sp == top.entrySP && via == opReturn)
	if !abandonsFrames {
		return 0
	}
	switchBegan = top.secondLastCall
	for s.top() != nil && s.top().entrySP <= sp {
		s.pop()
	}
	return switchBegan
}

// trace returns pc followed by each frame's resume address, innermost first.
func (s *shadowStack) trace(pc Word) []Word {
	trace := []Word{pc}
	for _, frame := range slices.Backward(s.frames) {
		trace = append(trace, frame.resume)
	}
	return trace
}
