package main

import (
	"fmt"
	"io"
	"math"
	"strings"
)

func writeNotices(w io.Writer, notices []string) {
	for _, n := range notices {
		fmt.Fprintf(w, "NOTICE: %s\n", n)
	}
}

// writeHeading writes the notices, which must not be missed, and the summary.
func writeHeading(w io.Writer, r *report) {
	writeNotices(w, r.Notices)
	if len(r.Notices) > 0 {
		fmt.Fprintln(w)
	}
	s := r.Summary
	fmt.Fprintf(w, "events %d, threads %d, unmatched exits %d, unclosed entries %d\n", s.Events, s.Threads, s.Unmatched, s.Unclosed)
	state := "included"
	if s.Subtracted {
		state = "subtracted"
	}
	fmt.Fprintf(w, "traced time %s; hook cost %d ns an event, %s\n\n", duration(s.Time), s.HookCost, state)
}

// allRows is the value of --top if it is not given.
const allRows = math.MaxInt

// writeOmitted closes a table of that many rows, if --top has cut it.
func writeOmitted(w io.Writer, rows, top int) {
	if rows > top {
		fmt.Fprintf(w, "(%d more, left out by --top)\n", rows-top)
	}
}

// counterColumns has the self count of each counter, under a heading that is its name.
func counterColumns(r *report, cell func(counter string) string) string {
	var columns strings.Builder
	for _, name := range r.Summary.Counters {
		fmt.Fprintf(&columns, " %*s", max(len(name), 12), cell(name))
	}
	return columns.String()
}

func writeText(w io.Writer, r *report, top int) {
	writeHeading(w, r)
	const functionLine = "%10v %10v %10v %10v %10v %10v%v  %v\n"
	headings := counterColumns(r, func(name string) string { return name })
	fmt.Fprintf(w, functionLine, "calls", "inclusive", "self", "p50", "p99", "max", headings, "function")
	for _, f := range r.Functions[:min(len(r.Functions), top)] {
		counted := counterColumns(r, func(name string) string { return count(f.Counters[name].Self) })
		fmt.Fprintf(w, functionLine, f.Calls, duration(f.Inclusive), duration(f.Self), duration(f.P50), duration(f.P99), duration(f.Max), counted, f.place)
	}
	writeOmitted(w, len(r.Functions), top)
	const threadLine = "%10v %10v %10v %10v %10v %10v %10v  %v\n"
	fmt.Fprintf(w, "\n"+threadLine, "tid", "events", "calls", "time", "depth", "unmatched", "unclosed", "thread")
	for _, t := range r.Threads {
		fmt.Fprintf(w, threadLine, t.TID, t.Events, t.Calls, duration(t.Time), t.MaxDepth, t.Unmatched, t.Unclosed, t.Name)
	}
}

func writeCallers(w io.Writer, r *report, top int) {
	writeHeading(w, r)
	const line = "%10v %10v %10v  %v <- %v\n"
	fmt.Fprintf(w, line, "calls", "inclusive", "self", "function", "call site")
	for _, c := range r.Callers[:min(len(r.Callers), top)] {
		fmt.Fprintf(w, line, c.Calls, duration(c.Inclusive), duration(c.Self), c.Callee.Function, c.Caller)
	}
	writeOmitted(w, len(r.Callers), top)
}

// duration writes nanoseconds to three figures.
func duration(ns uint64) string {
	v := float64(ns)
	for unit := range strings.FieldsSeq("ns us ms") {
		if v < 999.5 {
			return fmt.Sprintf("%.3g %s", v, unit)
		}
		v /= 1000
	}
	return fmt.Sprintf("%.2f s", v)
}
