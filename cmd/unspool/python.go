package main

import (
	"strings"

	"github.com/spf13/pflag"

	"example.com/unspool"
	"example.com/unspool/capture"
)

const pythonProfileAdvice = "profile with 'unspool record --python', or run python -X perf (3.12 and later) under perf"

func (in *inputFlags) registerPython(flags *pflag.FlagSet) {
	flags.BoolVar(&in.python, "python", false, "also Python's frames, in their places among the native ones")
}

// advisePythonProfile follows the library's warning that a recording has no heap.
func (in *inputFlags) advisePythonProfile(env *environment, format capture.Format) {
	if in.python && format == capture.PerfData {
		env.warnf("--python cannot serve a recording of perf's: %s", pythonProfileAdvice)
	}
}

// A pythonHint notices stacks that run Python, and show only the interpreter.
type pythonHint struct {
	stacks            int
	hasLoop, hasNames bool
}

func (h *pythonHint) add(stack *unspool.Stack) {
	// The start of a profile tells as much as all of it, which has millions of frames.
	const maxStacks = 2000
	h.stacks++
	if h.hasNames || h.stacks > maxStacks {
		return
	}
	for _, f := range stack.Frames {
		h.hasLoop = h.hasLoop || strings.HasPrefix(f.Function, "_PyEval_EvalFrameDefault")
		h.hasNames = h.hasNames || f.Kind == unspool.Interpreted || strings.HasPrefix(f.Function, "py::")
	}
}

// line returns what to add to the summary, or "". Where the flag was given and could not
// serve, a warning has said why.
func (h *pythonHint) line(format capture.Format, hasFlag bool) string {
	const start = "Python frames are not shown: "
	switch {
	case !h.hasLoop || h.hasNames || hasFlag:
		return ""
	case format == capture.Snapshot:
		return start + "a snapshot has them if it is taken of a core or a process with --python"
	case format == capture.PerfData:
		return start + pythonProfileAdvice
	case format == capture.Core || format == capture.Live:
		return start + "--python"
	}
	return ""
}
