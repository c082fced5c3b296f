//go:build linux

// Package driver reads what the driver of a library prints. A driver is a program
// that times one unwinder or symbolizer in a process of its own, and prints a line:
//
//	NAME KEY=VALUE ...
//
// A key of the form PASS_ns_per_ITEM holds a CPU time. docs/benchmarks.md lists the
// keys that each benchmark needs.
package driver

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Result is what a driver printed. The zero Result is that of no run.
type Result struct {
	name   string
	fields map[string]string
	times  map[string]float64 // by pass
}

// Parse reads a driver's line.
func Parse(line string) Result {
	name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	r := Result{name: name, fields: map[string]string{}, times: map[string]float64{}}
	for field := range strings.FieldsSeq(rest) {
		key, value, _ := strings.Cut(field, "=")
		r.fields[key] = value
		if pass, _, isTime := strings.Cut(key, "_ns_per_"); isTime {
			r.times[pass] = r.Number(key)
		}
	}
	return r
}

// Title returns the library's name, with its version if the driver gave one.
func (r Result) Title() string { return strings.TrimSpace(r.name + " " + r.fields["version"]) }

// Text returns the value of a key, or "".
func (r Result) Text(key string) string { return r.fields[key] }

// Number returns the value of a key, or 0.
func (r Result) Number(key string) float64 {
	n, _ := strconv.ParseFloat(r.fields[key], 64)
	return n
}

// Time returns the nanoseconds that an item took in a pass, or 0.
func (r Result) Time(pass string) float64 { return r.times[pass] }

// BestOf returns r with the better of each time from an earlier round.
func (r Result) BestOf(earlier Result) Result {
	for pass, time := range earlier.times {
		r.times[pass] = min(r.times[pass], time)
	}
	return r
}

// ProcessTime returns the nanoseconds of CPU time that all threads use while fn runs.
func ProcessTime(fn func()) float64 { return cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID, fn) }

// ThreadTime is ProcessTime for this thread, to which the goroutine must be locked.
func ThreadTime(fn func()) float64 { return cpuTime(unix.CLOCK_THREAD_CPUTIME_ID, fn) }

func cpuTime(clock int32, fn func()) float64 {
	var start, end unix.Timespec
	_ = unix.ClockGettime(clock, &start) // Linux always has these clocks
	fn()
	_ = unix.ClockGettime(clock, &end)
	return float64(end.Nano() - start.Nano())
}
