package output

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"example.com/unspool/internal/stacks"
)

// FoldingInterpreter returns a Writer that gives w each stack without the C frames of the
// interpreter, if it has interpreted frames to stand for them.
func FoldingInterpreter(w Writer) Writer { return &interpreterFolder{Writer: w} }

type interpreterFolder struct {
	Writer
	roles map[*stacks.Place]role

	// These are reused from one stack to the next.
	stack   stacks.Stack
	outer   stacks.Outer
	shown   []int
	kept    []stacks.Frame
	details []stacks.Detail
}

func (w *interpreterFolder) Write(st *stacks.Stack) error {
	if firstInterpreted(st.Frames) < 0 {
		return w.Writer.Write(st)
	}
	w.shown = w.appendShown(w.shown[:0], st.Frames, hasFaulted(st))
	w.kept = appendAt(w.kept[:0], st.Frames, w.shown)
	w.stack = *st
	w.stack.Frames = w.kept
	if st.Details != nil {
		w.details = appendAt(w.details[:0], st.Details, w.shown)
		w.stack.Details = w.details
	}
	if st.Outer != nil {
		w.shown = w.appendShown(w.shown[:0], st.Outer.Frames, false)
		frames := appendAt(w.outer.Frames[:0], st.Outer.Frames, w.shown)
		w.outer = *st.Outer
		w.outer.Frames = frames
		w.stack.Outer = &w.outer
	}
	return w.Writer.Write(&w.stack)
}

// appendAt appends the elements of all that are at those indexes, as far as it has them.
func appendAt[T any](dst, all []T, indexes []int) []T {
	for _, i := range indexes {
		if i < len(all) {
			dst = append(dst, all[i])
		}
	}
	return dst
}

// hasFaulted is false for the SIGSTOP that a debugger's core records.
func hasFaulted(st *stacks.Stack) bool {
	const sigstop = 19
	return st.Crashed() && st.Signal != sigstop
}

// firstInterpreted returns the index of the innermost interpreted frame, or -1.
func firstInterpreted(frames []stacks.Frame) int {
	for i := range frames {
		if frames[i].Kind == stacks.Interpreted {
			return i
		}
	}
	return -1
}

// recursionKey returns what two frames have in common if one repeats the other. All
// interpreted frames may have one PC, but those at one line share a Place.
func recursionKey(f *stacks.Frame) uint64 {
	if f.Kind == stacks.Interpreted {
		return ^uint64(uintptr(unsafe.Pointer(f.Place))) // out of the range of user code
	}
	return f.PC
}

// appendShown appends the indexes of the frames that are to be shown.
//
// Beyond the innermost interpreted frame, the interpreter's code only leads from one call
// to the next, and all of it goes. Within that frame it says what the thread is doing, such
// as sleeping or collecting garbage, so only the code that makes calls goes. A thread that
// crashed keeps that too, as the fault may be there.
func (w *interpreterFolder) appendShown(shown []int, frames []stacks.Frame, crashed bool) []int {
	innermost := firstInterpreted(frames)
	next := 0
	var hostSP uint64 // that of the latest interpreted frame
	for chain := range stacks.Chains(frames) {
		isWithin := next < innermost
		next += len(chain)
		f := chain.Outermost()
		var isShown bool
		switch {
		case innermost < 0:
			isShown = true
		case f.Kind == stacks.Interpreted:
			isShown = true
			hostSP = f.SP
		case f.Function == "_start":
			isShown = true // Stacks with and without interpreted frames must have one root.
		case crashed && (isWithin || f.Exact):
			isShown = true
		case f.SP == hostSP && hostSP != 0:
			isShown = false // the evaluation loop, whatever it is called
		case isWithin:
			isShown = w.roleOf(f.Place) != makesCalls
		default:
			isShown = w.roleOf(f.Place) == notInterpreter
		}
		for i := next - len(chain); isShown && i < next; i++ {
			shown = append(shown, i)
		}
	}
	return shown
}

// A role is what a native function is to CPython.
type role uint8

const (
	notInterpreter role = iota
	partOfInterpreter
	makesCalls
)

var (
	// interpreterFile matches the files that hold nothing but the interpreter.
	interpreterFile = regexp.MustCompile(`^(lib)?python[\d.]*[dt]*($|\.so)`)
	// callingFunction matches the evaluation loop, and the functions that pass a call on.
	callingFunction = regexp.MustCompile(`^(_PyEval_(Eval|Vector)|_TAIL_CALL_|_?PyObject_(Call|FastCall|MakeTpCall|Vectorcall)|` +
		`_?PyVectorcall_|_PyFunction_Vectorcall|_Py_(Vector[Cc]all|BuiltinCall|CallBuiltin|CallMethodDescriptor)|_PyCall(MethodDescriptor|Builtin)|` +
		`cfunction_(call|vectorcall)|method_vectorcall|(call_function|do_call_core)($|\.))`)
)

// trampolinePrefix starts the names that "python -X perf" gives its native frames, which
// would say a second time what the interpreted frames do.
const trampolinePrefix = "py::"

func (w *interpreterFolder) roleOf(p *stacks.Place) role {
	const maxRoles = 1 << 16
	r, ok := w.roles[p]
	if ok {
		return r
	}
	if w.roles == nil || len(w.roles) >= maxRoles {
		w.roles = map[*stacks.Place]role{}
	}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(p.Function, prefix) }
	switch {
	case callingFunction.MatchString(p.Function) || hasPrefix(trampolinePrefix):
		r = makesCalls
	case interpreterFile.MatchString(path.Base(p.Module)):
		r = partOfInterpreter
	case slices.ContainsFunc([]string{"_Py", "PyEval_", "PyRun_"}, hasPrefix):
		// The interpreter is linked into a program, whose own frames must stay.
		r = partOfInterpreter
	}
	w.roles[p] = r
	return r
}
