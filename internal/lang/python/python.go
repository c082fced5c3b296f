// Package python reads the frames of CPython's interpreter from a process's memory.
//
// The way to them is
//
//	_PyRuntime -> each interpreter's state -> each thread's state -> frame -> previous frame ...
//	frame -> code object -> name, file name, table of lines
//
// Each call of the evaluation loop, _PyEval_EvalFrameDefault, runs one or more frames, and
// keeps a record on the C stack. That record's address is their anchor: it tells both the
// thread and the native frame that runs them, with no symbol and no thread ID.
//
// [Runtime] reads all threads of a core or a stopped process. A sampler calls [Find] once,
// and then [Reader.AppendThread] whenever it has stopped a thread.
package python

import (
	"cmp"
	"slices"

	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// language is that of every frame.
const language = "python"

// A Reader reads the Python frames of one process, and remembers its code objects. It is
// for one goroutine.
type Reader struct {
	interpreters []*interpreter
}

// A Thread is a native thread that is stopped. The others may run.
type Thread struct {
	TID int
	// SP is its stack pointer, and StackEnd the end of the mapping that holds that.
	SP, StackEnd uint64
}

func (t Thread) holds(addr uint64) bool { return t.SP <= addr && addr < t.StackEnd }

// AppendThread appends the Python frames of t, innermost first. A thread that runs no Python
// has none. With an error come the frames that could be read; one is to be expected now and
// then from a thread that was stopped while it was linking a frame.
//
// Once it knows the thread and its code, it does not allocate, and reads memory about once
// for each distinct function, or four times before 3.12.
func (r *Reader) AppendThread(dst []unwind.InterpretedFrame, mem machine.Memory, t Thread) ([]unwind.InterpretedFrame, error) {
	start := len(dst)
	var firstErr error
	for _, in := range r.interpreters {
		in.begin(mem)
		for _, state := range in.statesOf(t) {
			var err error
			dst, err = in.appendFrames(dst, state)
			firstErr = cmp.Or(firstErr, err)
		}
	}
	sortByAnchor(dst[start:])
	return dst, firstErr
}

// sortByAnchor interleaves the frames of a thread that has entered several interpreters.
// Frames without an anchor stay last.
func sortByAnchor(frames []unwind.InterpretedFrame) {
	inOrder := func(a, b unwind.InterpretedFrame) int { return cmp.Compare(a.Anchor-1, b.Anchor-1) }
	if !slices.IsSortedFunc(frames, inOrder) {
		slices.SortStableFunc(frames, inOrder)
	}
}
