package main

import (
	"slices"

	"github.com/spf13/pflag"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/unwind"
)

func (in *inputFlags) registerGoroutines(flags *pflag.FlagSet) {
	flags.BoolVar(&in.goroutines, "goroutines", false, "also each goroutine of a Go program, from a core or a process")
}

// A goroutineHint notices the threads of a Go program, shown without its goroutines.
type goroutineHint struct {
	hasGo, hasGoroutines bool
}

func (h *goroutineHint) add(stack *unspool.Stack) {
	h.hasGoroutines = h.hasGoroutines || stack.Goroutine != nil
	// A profile is of what runs, and has millions of frames.
	if h.hasGo || stack.Event != "" {
		return
	}
	h.hasGo = slices.ContainsFunc(stack.Frames, func(f unspool.Frame) bool { return f.Method == unwind.GoTable })
}

// line returns what to add to the summary, or "". Where the flag was given and could not
// serve, a warning has said why.
func (h *goroutineHint) line(format capture.Format, hasFlag bool) string {
	switch {
	case !h.hasGo || h.hasGoroutines || hasFlag:
		return ""
	case format == capture.Snapshot:
		return "goroutines are not shown: a snapshot has them if it is taken of a core or a process with --goroutines"
	case format == capture.Core || format == capture.Live:
		return "goroutines that are on no thread are not shown: --goroutines"
	}
	return ""
}
