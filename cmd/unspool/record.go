package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"example.com/unspool"
	"example.com/unspool/capture"
)

const recordHelp = `Usage: unspool record [flags] -- COMMAND [ARGUMENT ...]
       unspool record [flags] --pid PID

Profiles a command or a running process, with all its threads and children, and
says where the CPU time went. It needs no other tool, no frame pointers and no
privilege. It ends with the program, after --duration, or at Ctrl-C. A process
that it attached to runs on.

It prints a table of functions. With -o, the extension gives the format: .html
for a flame graph, .pprof or .pb.gz, .folded, .json or .txt.

Examples:
  unspool record -o flame.html -- ./server --bench
  unspool record --pid 1234 --duration 10s
`

// A recordCommand is the parsed flags of record.
type recordCommand struct {
	env      *environment
	in       inputFlags // only those that say where files are, and the PID
	to       outputFlags
	naming   namingFlags
	command  []string
	duration time.Duration
	format   unspool.Format
	opts     unspool.Options
}

func runRecord(env *environment, args []string) error {
	c := &recordCommand{env: env}
	if err := c.parse(args); err != nil {
		return err
	}
	// From here on a signal only ends the sampling, so it is ours before the output exists.
	ctx := endOnSignal()
	out, err := createOutput(env, c.to.path, 0o666, nil)
	if err != nil {
		return err
	}
	if err := checkFitsDestination(c.format, out); err != nil {
		return out.finish(err)
	}
	if c.command == nil {
		return out.finish(c.record(ctx, out, nil))
	}
	child := newChild(env, c.command)
	err = out.finish(c.record(ctx, out, child))
	return cmp.Or(err, child.finish())
}

func (c *recordCommand) parse(args []string) error {
	var unwinding unwindFlags
	flags := newFlags("record")
	flags.SetInterspersed(false) // What follows the command's name is its own.
	flags.IntVarP(&c.in.pid, "pid", "p", 0, "sample the running process `PID`")
	flags.IntVarP(&c.opts.Capture.Frequency, "frequency", "F", 99, "take `HZ` samples in each second of CPU time; 99 by default")
	flags.Var((*duration)(&c.duration), "duration", "stop after `TIME`, such as 30s or 2m, and end the command")
	format := newChoice(flags, "format", "the form of the output", "top", "flamegraph", "pprof", "folded", "json", "text")
	c.to.register(flags)
	flags.IntVar(&c.opts.Capture.StackBytes, "stack-bytes", 0, "copy at most `N` bytes of each stack, not 64 KiB")
	flags.BoolVar(&c.opts.Capture.Python, "python", false, "also Python's frames. Each thread is then traced, and stopped at each sample for about 0.2 ms, which slows it by about 2% for each 100 HZ, and by more if no CPU is free")
	c.in.registerFiles(flags)
	c.in.registerDebugDirs(flags)
	unwinding.register(flags)
	c.naming.register(flags, &c.opts)
	if err := parseFlags(c.env, flags, recordHelp, args); err != nil {
		return err
	}
	c.opts.Unwind = unwinding.Options
	c.naming.apply(&c.opts)
	if flags.NArg() > 0 {
		c.command = flags.Args()
	}
	c.format = unspool.Format(format.String())
	if !flags.Changed("format") && c.to.path != "" && c.to.path != "-" {
		var known bool
		if c.format, known = formatOfName(c.to.path); !known {
			return usagef("the name %s does not tell the format: end it in .html, .pprof, .folded, .json or .txt, or give --format", c.to.path)
		}
	}
	return cmp.Or(c.check(flags), unwinding.check(flags), c.in.checkPaths())
}

func (c *recordCommand) check(flags *pflag.FlagSet) error {
	attaches := flags.Changed("pid")
	switch {
	case attaches && c.command != nil:
		return usagef("give a command or --pid, not both")
	case attaches && c.in.pid <= 0:
		return usagef("--pid %d is not a process ID", c.in.pid)
	case !attaches && c.command == nil:
		return usagef("nothing to record: give a command or --pid")
	case c.opts.Capture.Frequency < 1:
		return usagef("-F must be at least 1")
	case flags.Changed("stack-bytes") && c.opts.Capture.StackBytes < 1:
		return usagef("--stack-bytes must be at least 1")
	}
	return nil
}

func formatOfName(path string) (format unspool.Format, known bool) {
	format, known = map[string]unspool.Format{
		".html": unspool.FlameGraph, ".htm": unspool.FlameGraph,
		".pprof": unspool.Pprof, ".prof": unspool.Pprof, ".pb": unspool.Pprof, ".gz": unspool.Pprof,
		".folded": unspool.Folded, ".collapsed": unspool.Folded,
		".json": unspool.JSON, ".jsonl": unspool.JSON,
		".txt": unspool.Top, ".top": unspool.Top,
	}[strings.ToLower(filepath.Ext(path))]
	return format, known
}

// record samples the child, or without one the process of --pid, and writes the profile.
func (c *recordCommand) record(ctx context.Context, out *destination, child *child) error {
	status := newStatus(c.env)
	store := c.in.newStore()
	defer closeStore(store, c.env.warn)
	c.in.checkDebugDirs(c.env)
	c.opts.Capture.Warn = func(err error) { status.warn(withRecordAdvice(err)) }
	c.opts.Capture.Name = c.title(1)
	c.opts.Fetcher = newFetcher(c.env, status.clear)

	sampling, endSampling := context.WithCancel(ctx)
	defer endSampling()
	w, err := unspool.NewWriter(out, c.format, &unspool.WriterOptions{
		Color:  wantsColor(out),
		Title:  c.title(len(c.command)),
		Counts: true,
		Start:  time.Now(),
	})
	if err != nil {
		return err
	}
	var reader *capture.Reader
	if child != nil {
		reader, err = capture.RecordCommand(sampling, child.start, store, &c.opts.Capture)
	} else {
		reader, err = capture.Record(sampling, c.in.pid, store, &c.opts.Capture)
	}
	if err != nil {
		return err
	}
	if c.duration > 0 {
		// It counts from here, since attaching to thousands of threads takes a while.
		defer time.AfterFunc(c.duration, endSampling).Stop()
	}
	if child == nil && c.duration == 0 && !c.to.quiet && isTerminal(c.env.stderr) {
		fmt.Fprintf(c.env.stderr, "unspool: sampling process %d until Ctrl-C\n", c.in.pid)
	}

	var summary unspool.Summary
	err = unspool.NewTracer(&c.opts).TraceEach(ctx, reader.Samples(), func(stack *unspool.Stack) error {
		summary.Add(stack)
		return w.Write(stack)
	})
	if child != nil {
		child.endedSampling = err == nil && sampling.Err() == nil
		child.interrupted = ctx.Err() != nil
	}
	if err := cmp.Or(err, reader.Close(), w.Close()); err != nil {
		return err
	}
	c.summarize(summary)
	return nil
}

// withRecordAdvice takes the place of the usual advice, which names flags that record lacks.
func withRecordAdvice(err error) error {
	if errors.Is(err, unspool.ErrNoModule) {
		return errors.New(err.Error() + " (see --files)")
	}
	return err
}

// title names what is recorded, a command by its first words.
func (c *recordCommand) title(words int) string {
	if c.command == nil {
		return c.in.title()
	}
	return strings.Join(c.command[:words], " ")
}

func (c *recordCommand) summarize(summary unspool.Summary) {
	switch {
	case len(summary.Ends) == 0:
		period := time.Second / time.Duration(c.opts.Capture.Frequency)
		c.env.warnf("no samples: the program was idle, or ended before it had used %v of CPU time; run it for longer, or raise -F",
			period.Round(10*time.Microsecond))
	case !c.to.quiet:
		fmt.Fprintf(c.env.stderr, "unspool: %v\n", summary)
	}
}

// A duration is the value of --duration. A bare number is seconds.
type duration time.Duration

func (d *duration) String() string { return time.Duration(*d).String() }
func (d *duration) Type() string   { return "TIME" }

func (d *duration) Set(text string) error {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("want a time such as 30s or 2m")
	}
	*d = duration(parsed)
	return nil
}
