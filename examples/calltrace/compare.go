package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// The two sides of a comparison.
const (
	baseSide = 0
	newSide  = 1
)

// A metric is a figure by which two traces can be compared.
type metric struct {
	of      func(functionRow) uint64
	format  func(uint64) string
	total   bool                     // its sum over all functions means something
	merge   func(a, b uint64) uint64 // combines two functions that have one name
	counter string                   // the one that a trace must have for it, if any
}

var metrics = map[string]metric{
	"self":      {func(f functionRow) uint64 { return f.Self }, duration, true, sum, ""},
	"inclusive": {func(f functionRow) uint64 { return f.Inclusive }, duration, false, sum, ""},
	"calls":     {func(f functionRow) uint64 { return f.Calls }, count, true, sum, ""},
	"p50":       {func(f functionRow) uint64 { return f.P50 }, duration, false, larger, ""},
	"p99":       {func(f functionRow) uint64 { return f.P99 }, duration, false, larger, ""},
	"max":       {func(f functionRow) uint64 { return f.Max }, duration, false, larger, ""},
}

// metricOf returns the metric of a key: one of metrics, or a counter's name, which
// "inclusive-" may precede.
func metricOf(key string) (metric, bool) {
	if m, ok := metrics[key]; ok {
		return m, true
	}
	name, inclusive := strings.CutPrefix(key, "inclusive-")
	m := metric{format: count, total: !inclusive, merge: sum, counter: name}
	m.of = func(f functionRow) uint64 {
		if inclusive {
			return f.Counters[name].Inclusive
		}
		return f.Counters[name].Self
	}
	return m, slices.Contains(counterNames, name)
}

// checkIn returns an error if r lacks the figure, which would otherwise pass for zero.
func (m metric) checkIn(r *report, path string) error {
	if m.counter != "" && !slices.Contains(r.Summary.Counters, m.counter) {
		return fmt.Errorf("%s has no count of %s: record it with CALLTRACE_COUNTERS=%[2]s, on a machine that has it", path, m.counter)
	}
	return nil
}

func sum(a, b uint64) uint64    { return a + b }
func larger(a, b uint64) uint64 { return max(a, b) }
func count(n uint64) string     { return strconv.FormatUint(n, 10) }

// A change is one function's figure on each side.
type change struct {
	name    string
	value   [2]uint64
	present [2]bool
	longest uint64 // its greater inclusive time
}

func (c change) size() uint64 { return distance(c.value[baseSide], c.value[newSide]) }

// percent is the growth. It is infinite for a function that only one trace has.
func (c change) percent() float64 {
	switch {
	case !c.present[baseSide]:
		return math.Inf(1)
	case !c.present[newSide]:
		return math.Inf(-1)
	case c.value[baseSide] == c.value[newSide]:
		return 0
	}
	before, after := float64(c.value[baseSide]), float64(c.value[newSide])
	return 100 * (after - before) / before
}

func (c change) describe() string {
	switch {
	case !c.present[baseSide]:
		return "new"
	case !c.present[newSide]:
		return "gone"
	}
	return fmt.Sprintf("%+.1f%%", c.percent())
}

// hasFiles reports whether the program was built with line information.
func (r *report) hasFiles() bool {
	return slices.ContainsFunc(r.Functions, func(f functionRow) bool { return f.File != "" })
}

// compare pairs functions by name and file name, which outlive a rebuild as
// addresses, lines and directories do not. The largest change comes first.
func compare(reports [2]*report, m metric) []change {
	byFile := reports[baseSide].hasFiles() && reports[newSide].hasFiles()
	changes := map[string]change{}
	add := func(name string, side int, f functionRow) {
		c := changes[name]
		c.name = name
		c.present[side] = true
		c.longest = max(c.longest, f.Inclusive)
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
		return cmp.Or(cmp.Compare(b.size(), a.size()), cmp.Compare(a.name, b.name))
	})
}
