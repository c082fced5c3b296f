package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const usage = `Usage: calltrace [flags] TRACE
       calltrace diff [flags] BASE NEW

Times every call of a C or C++ program that was built with
-finstrument-functions and linked with calltrace.c.

Flags:
`

var formats = []string{"text", "callers", "folded", "flamegraph", "chrome", "json"}

type options struct {
	diff  bool
	files []string

	format       string
	top          int
	subtract     bool
	exe, sysroot string
	debugDirs    []string

	key string // what diff compares, and what the text format sorts by

	// These are for diff only.
	baseExe             string
	threshold, failOver float64
	minTime             time.Duration
	minCount            uint64
}

// parseArgs reads the command line. If that asks for help, it writes the help to w
// and returns flag.ErrHelp.
func parseArgs(args []string, w io.Writer) (*options, error) {
	o := &options{format: "text", top: allRows, key: "self", failOver: math.Inf(1)}
	if len(args) > 0 && args[0] == "diff" {
		o.diff = true
		args = args[1:]
	}
	flags := o.flags()
	// Flags may follow the files, but package flag stops at the first file.
	for len(args) > 0 {
		if err := flags.Parse(args); err != nil {
			if errors.Is(err, flag.ErrHelp) {
				fmt.Fprint(w, usage)
				flags.SetOutput(w)
				flags.PrintDefaults()
			}
			return nil, err
		}
		args = flags.Args()
		if len(args) > 0 {
			o.files = append(o.files, args[0])
			args = args[1:]
		}
	}
	return o, o.check()
}

func (o *options) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("calltrace", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&o.subtract, "subtract-overhead", false, "take the measured cost of the hooks off all times")
	flags.StringVar(&o.exe, "exe", "", "the traced program's `FILE`, if it has moved")
	flags.StringVar(&o.sysroot, "sysroot", "", "look for the recorded paths under `DIR`")
	flags.Func("debug-dir", "look for debug files under `DIR`; repeatable", func(dir string) error {
		o.debugDirs = append(o.debugDirs, dir)
		return nil
	})
	flags.Func("top", "list only the first `N` functions or call sites", func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return errors.New("not a number of at least 1")
		}
		o.top = n
		return nil
	})
	const keys = "self, inclusive, calls, p50, p99, max, a counter such as page-faults, or inclusive-COUNTER"
	if !o.diff {
		flags.StringVar(&o.key, "sort", o.key, "what to sort the text format by: "+keys)
		flags.StringVar(&o.format, "format", o.format, "one of "+strings.Join(formats, ", "))
		return flags
	}
	flags.StringVar(&o.baseExe, "base-exe", "", "as --exe, for the program of BASE: a `FILE`")
	flags.StringVar(&o.key, "key", o.key, "what to compare: "+keys)
	flags.Func("threshold", "list only changes of at least `PERCENT`", setPercent(&o.threshold))
	flags.Func("fail-over", "exit with status 3 if anything grew by more than `PERCENT`", setPercent(&o.failOver))
	flags.DurationVar(&o.minTime, "min-time", 0, "ignore functions whose inclusive time is below this in both")
	flags.Uint64Var(&o.minCount, "min-count", 0, "ignore rows whose calls or counter, as --key says, is below `N` in both")
	return flags
}

func setPercent(p *float64) func(string) error {
	return func(text string) error {
		v, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
		if err != nil || v < 0 || math.IsNaN(v) {
			return errors.New("not a percentage")
		}
		*p = v
		return nil
	}
}

func (o *options) check() error {
	m, knownKey := metricOf(o.key)
	isCount := o.key == "calls" || m.counter != ""
	isTable := o.format == "text" || o.format == "callers"
	switch {
	case o.diff && len(o.files) != 2:
		return errors.New("diff needs BASE and NEW")
	case !o.diff && len(o.files) != 1:
		return errors.New("one trace file is needed")
	case !slices.Contains(formats, o.format):
		return fmt.Errorf("unknown format %q", o.format)
	case !knownKey:
		return fmt.Errorf("unknown key %q", o.key)
	case o.top != allRows && !isTable:
		return errors.New("--top goes with the text and callers formats, and with diff")
	case o.key != "self" && o.format != "text":
		return errors.New("--sort goes with the text format")
	case o.minCount > 0 && !isCount:
		return errors.New("--min-count goes with a --key that counts; for times there is --min-time")
	case o.minTime < 0:
		return errors.New("--min-time is negative")
	}
	return nil
}
