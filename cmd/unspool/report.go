package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"example.com/unspool"
)

// reportFlags are those of stack that shape the report on a crash or a hang.
type reportFlags struct {
	opts  *unspool.Options
	group bool

	grouper           unspool.Grouper
	sawAny, sawSource bool
	guessed           int // stacks
}

func (r *reportFlags) register(flags *pflag.FlagSet, opts *unspool.Options) {
	r.opts = opts
	flags.BoolVar(&opts.OnlyCrashed, "crashed", false, "only the thread that crashed")
	flags.StringArrayVar(&opts.OnlyThreads, "thread", nil, "only the threads with this `TID|NAME`; may be repeated")
	flags.BoolVar(&r.group, "group", false, "each distinct stack once, with its threads, the rarest first")
	flags.BoolVar(&opts.Registers, "registers", false, "also each frame's known registers")
	flags.BoolVar(&opts.Modules, "modules", false, "also the modules, with load address and build ID")
	flags.IntVar(&opts.SourceLines, "source", 0, "also each frame's line of source, and `N` on each side")
}

// check refuses flags that would have no effect.
func (r *reportFlags) check(flags *pflag.FlagSet, format unspool.Format) error {
	for _, name := range []string{"group", "registers", "modules", "source"} {
		if flags.Changed(name) && format != unspool.Text && format != unspool.JSON {
			return usagef("--%s goes with --format text or json", name)
		}
	}
	switch {
	case slices.Contains(r.opts.OnlyThreads, ""):
		return usagef("--thread needs an ID or a name")
	case !flags.Changed("source"):
		return nil
	case r.opts.SourceLines < 1:
		return usagef("--source must be at least 1")
	case r.opts.NoSymbols || r.opts.Symbols.NoLines:
		return usagef("--source needs lines, so not with --no-symbols or --no-lines")
	}
	return nil
}

// write writes a stack, or keeps it for its group.
func (r *reportFlags) write(w *unspool.Writer, stack *unspool.Stack) error {
	r.sawAny = true
	r.sawSource = r.sawSource || slices.ContainsFunc(stack.Details, func(d unspool.Detail) bool { return d.Source != nil })
	if n := len(stack.Frames); n > 0 && stack.Frames[n-1].Guess {
		r.guessed++
	}
	if r.group {
		r.grouper.Add(stack)
		return nil
	}
	return w.Write(stack)
}

// caveat returns what to add to the summary, in which a guessed stack may count as complete.
func (r *reportFlags) caveat() string {
	if r.guessed == 0 {
		return ""
	}
	return fmt.Sprintf("; %d with guessed frames", r.guessed)
}

// finish writes the groups, and warns of a flag that found nothing.
func (r *reportFlags) finish(w *unspool.Writer, env *environment) error {
	switch {
	case !r.sawAny && r.opts.OnlyThreads != nil && r.opts.OnlyCrashed:
		env.warnf("no thread with the ID or name %s has crashed", strings.Join(r.opts.OnlyThreads, " or "))
	case !r.sawAny && r.opts.OnlyThreads != nil:
		env.warnf("no thread has the ID or name %s", strings.Join(r.opts.OnlyThreads, " or "))
	case !r.sawAny && r.opts.OnlyCrashed:
		env.warnf("no thread has crashed")
	case r.sawAny && r.opts.SourceLines > 0 && !r.sawSource:
		env.warnf("--source: no frame's source file is at its recorded path")
	}
	for _, stack := range r.grouper.Stacks() {
		if err := w.Write(stack); err != nil {
			return err
		}
	}
	return nil
}
