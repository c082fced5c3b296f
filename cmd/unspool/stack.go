package main

import (
	"cmp"
	"fmt"
	"os"

	"example.com/unspool"
)

const stackHelp = `Usage: unspool stack [flags] FILE | - | --pid PID

Prints the call stack of each thread or sample of an ELF core, a minidump, a
perf.data recording, a snapshot or a running process. The kind of FILE is known
by its content, also through gzip, zstd, xz or lz4; - is standard input.

Examples:
  unspool stack core
  unspool stack --crashed --source 3 core
  unspool stack --group --pid 1234
  unspool stack --format flamegraph -o flame.html perf.data
  unspool stack --format pprof -o cpu.pprof perf.data
`

// A stackCommand is the parsed flags of stack. All that it does, an importer can
// do: TestStackUsesOnlyThePublicAPI keeps it so.
type stackCommand struct {
	env        *environment
	in         inputFlags
	to         outputFlags
	report     reportFlags
	format     unspool.Format
	counts     bool
	opts       unspool.Options
	python     pythonHint
	goroutines goroutineHint
}

func runStack(env *environment, args []string) error {
	c := &stackCommand{env: env}
	if err := c.parse(args); err != nil {
		return err
	}
	src, err := c.in.open(env)
	if err != nil {
		return err
	}
	defer src.close()
	c.opts.Capture.Warn = src.warn
	c.opts.Fetcher = newFetcher(env, src.clear)

	out, err := createOutput(env, c.to.path, 0o666, c.in.files(env))
	if err != nil {
		return err
	}
	summary, err := c.print(src, out)
	if err := out.finish(err); err != nil {
		return err
	}
	if !c.to.quiet {
		fmt.Fprintf(env.stderr, "unspool: %v%s\n", summary, c.report.caveat())
		if hint := c.goroutines.line(src.reader.Format(), c.in.goroutines); hint != "" {
			fmt.Fprintf(env.stderr, "unspool: %s\n", hint)
		}
		if hint := c.python.line(src.reader.Format(), c.in.python); hint != "" {
			fmt.Fprintf(env.stderr, "unspool: %s\n", hint)
		}
	}
	return nil
}

func (c *stackCommand) parse(args []string) error {
	var unwinding unwindFlags
	flags := newFlags("stack")
	format := newChoice(flags, "format", "the form of the output", "text", "json", "folded", "pprof", "top", "flamegraph")
	c.to.register(flags)
	c.in.register(flags)
	c.in.registerNames(flags)
	c.in.registerGoroutines(flags)
	c.in.registerPython(flags)
	unwinding.register(flags)
	c.report.register(flags, &c.opts)
	flags.BoolVar(&c.counts, "counts", false, "with pprof, also the number of samples and the period")
	flags.BoolVar(&c.opts.Guess, "guess", false, "where a file is missing or the stack is damaged, guess further frames and mark them")
	var naming namingFlags
	naming.register(flags, &c.opts)
	if err := parseFlags(c.env, flags, stackHelp, args); err != nil {
		return err
	}
	c.format = unspool.Format(format.String())
	if c.counts && c.format != unspool.Pprof {
		return usagef("--counts goes with --format pprof")
	}
	c.opts.Unwind = unwinding.Options
	naming.apply(&c.opts)
	return cmp.Or(unwinding.check(flags), c.in.check(flags), c.report.check(flags, c.format))
}

// print writes the stacks of src. If the input turns out to be damaged, the
// stacks before the damage are still written.
func (c *stackCommand) print(src *input, out *destination) (summary unspool.Summary, err error) {
	if err := checkFitsDestination(c.format, out); err != nil {
		return summary, err
	}
	// Stacks that scroll by show the progress themselves.
	scrolls := isTerminal(out.Writer) && (c.format == unspool.Text || c.format == unspool.JSON)
	src.showBar = !c.to.quiet && isTerminal(c.env.stderr) && !scrolls

	w, err := unspool.NewWriter(out, c.format, &unspool.WriterOptions{
		Color:      wantsColor(out),
		Unbuffered: scrolls,
		Title:      c.in.title(),
		Counts:     c.counts,
	})
	if err != nil {
		return summary, err
	}
	err = unspool.NewTracer(&c.opts).TraceEach(src.finishOnInterrupt(out), src.samples(), func(stack *unspool.Stack) error {
		summary.Add(stack)
		c.goroutines.add(stack)
		c.python.add(stack)
		return c.report.write(w, stack)
	})
	return summary, cmp.Or(c.report.finish(w, c.env), w.Close(), err)
}

// checkFitsDestination keeps the formats that are not for reading off a terminal.
func checkFitsDestination(format unspool.Format, out *destination) error {
	switch {
	case !isTerminal(out.Writer):
		return nil
	case format == unspool.Pprof:
		return usagef("a pprof profile is binary: give -o FILE")
	case format == unspool.FlameGraph:
		return usagef("a flame graph is a web page: give -o FILE.html")
	}
	return nil
}

// wantsColor follows the convention of no-color.org.
func wantsColor(out *destination) bool {
	return isTerminal(out.Writer) && os.Getenv("NO_COLOR") == ""
}
