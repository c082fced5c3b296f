package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
)

// A metric is a figure by which two traces can be compared.
type metric struct {
	of     func(functionRow) uint64
	format func(uint64) string
	total  bool // its sum over all functions means something
	merge  func(a, b uint64) uint64
}

var metrics = map[string]metric{
	"self":      {func(f functionRow) uint64 { return f.Self }, duration, true, sum},
	"inclusive": {func(f functionRow) uint64 { return f.Inclusive }, duration, false, sum},
	"calls":     {func(f functionRow) uint64 { return f.Calls }, count, true, sum},
	"p50":       {func(f functionRow) uint64 { return f.P50 }, duration, false, larger},
	"p99":       {func(f functionRow) uint64 { return f.P99 }, duration, false, larger},
	"max":       {func(f functionRow) uint64 { return f.Max }, duration, false, larger},
}

func sum(a, b uint64) uint64    { return a + b }
func larger(a, b uint64) uint64 { return max(a, b) }
func count(n uint64) string     { return strconv.FormatUint(n, 10) }

// A change is one function's figure in the base trace [0] and the new one [1].
type change struct {
	name    string
	value   [2]uint64
	present [2]bool
	longest uint64 // its greater inclusive time
}

// percent is the growth. It is infinite for a function that only one trace has.
func (c change) percent() float64 {
	switch {
	case !c.present[0]:
		return math.Inf(1)
	case !c.present[1]:
		return math.Inf(-1)
	case c.value[0] == c.value[1]:
		return 0
	}
	return 100 * (float64(c.value[1]) - float64(c.value[0])) / float64(c.value[0])
}

func (c change) describe() string {
	switch {
	case !c.present[0]:
		return "new"
	case !c.present[1]:
		return "gone"
	}
	return fmt.Sprintf("%+.1f%%", c.percent())
}

// compare pairs functions by name and file name, which outlive a rebuild as
// addresses, lines and folders do not. The largest change comes first.
func compare(reports [2]*report, m metric) []change {
	withoutLines := func(r *report) bool {
		return !slices.ContainsFunc(r.Functions, func(f functionRow) bool { return f.File != "" })
	}
	byFile := !withoutLines(reports[0]) && !withoutLines(reports[1])
	changes := map[string]change{}
	add := func(name string, side int, f functionRow) {
		c := changes[name]
		c.name, c.present[side], c.longest = name, true, max(c.longest, f.Inclusive)
		c.value[side] = m.merge(c.value[side], m.of(f))
		changes[name] = c
	}
	for side, r := range reports {
		for _, f := range r.Functions {
			name := f.Function
			if byFile && f.File != "" {
				name += " (" + path.Base(f.File) + ")"
			}
			add(printable(name), side, f)
			if m.total {
				add("(total)", side, f)
			}
		}
	}
	return slices.SortedFunc(maps.Values(changes), func(a, b change) int {
		return cmp.Or(cmp.Compare(distance(b.value[0], b.value[1]), distance(a.value[0], a.value[1])), cmp.Compare(a.name, b.name))
	})
}

var errRegression = errors.New("regression")

// diff compares two traces, or JSON reports of them.
func diff(w io.Writer, paths [2]string, opts *options) error {
	var reports [2]*report
	for side, path := range paths {
		sideOpts := *opts
		if side == 0 {
			sideOpts.exe = opts.baseExe
		}
		r, err := loadReport(path, &sideOpts)
		if err != nil {
			if side == 0 && errors.As(err, new(wrongBinary)) {
				return fmt.Errorf("%w (for BASE that is --base-exe), or compare a report saved with --format json", err)
			}
			return err
		}
		for _, notice := range r.Notices {
			writeNotices(w, []string{printable(path + ": " + notice)})
		}
		reports[side] = r
	}
	if reports[0].Summary.Subtracted != reports[1].Summary.Subtracted {
		return errors.New("only one side has the hooks' overhead subtracted: use --subtract-overhead for both or neither")
	}

	m := metrics[opts.key]
	const line = "%10v %10v %10v  %v\n"
	fmt.Fprintf(w, line, "base", "new", "change", opts.key+" by function")
	var failed []change
	for _, c := range compare(reports, m) {
		if c.longest < uint64(opts.minTime) {
			continue
		}
		// A function that is new may only have been renamed: the total shows.
		fails := c.present[0] && c.percent() > opts.failOver
		if fails {
			failed = append(failed, c)
		}
		if fails || math.Abs(c.percent()) >= opts.threshold {
			fmt.Fprintf(w, line, m.format(c.value[0]), m.format(c.value[1]), c.describe(), c.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w: %s grew by more than %g%% in %d of the rows, such as %s by %s",
			errRegression, opts.key, opts.failOver, len(failed), failed[0].name, failed[0].describe())
	}
	return nil
}

// loadReport reads a report in JSON, or makes one from a trace.
func loadReport(path string, opts *options) (*report, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	var head [len(magic)]byte
	if _, err := f.ReadAt(head[:], 0); err == nil && string(head[:]) == magic {
		return analyse(f, opts, func(*trace) observer { return noObserver{} })
	}
	var r report
	if err := json.NewDecoder(f).Decode(&r); err != nil || r.Version != reportVersion {
		return nil, fmt.Errorf("%s: neither a trace from calltrace.c nor a report from --format json", path)
	}
	return &r, nil
}
