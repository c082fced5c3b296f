package output

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"example.com/unspool/internal/base/plural"
)

// NewTop returns a Writer of a table of functions by their share of a profile.
func NewTop(w io.Writer) Writer { return &topWriter{w: w, stackTotals: newStackTotals()} }

type topWriter struct {
	w io.Writer
	stackTotals
}

// minTopShare keeps the table short. A function with a smaller total is only counted.
const minTopShare = 0.005

// A topRow is what one function adds up to.
type topRow struct {
	function
	self, total uint64
	// selfLines has the lines at which stacks stopped, and callLines those that they passed.
	selfLines, callLines lineWeights
	lastStack            string // the last that total counts, so that recursion counts once
}

func (t *topWriter) Flush() error {
	out := bufio.NewWriter(t.w) // It keeps its first error for Flush.
	if len(t.events) == 0 {
		fmt.Fprintln(out, "No samples.")
	}
	for i, event := range t.events {
		if i > 0 {
			fmt.Fprintln(out)
		}
		t.writeEvent(out, event)
	}
	return out.Flush()
}

func (t *topWriter) writeEvent(out io.Writer, event *eventTotals) {
	rows, cutShort := t.rowsOf(event)
	percent := func(weight uint64) float64 { return 100 * float64(weight) / float64(event.weight) }

	fmt.Fprintln(out, event.describe())
	if cutShort > 0 {
		fmt.Fprintf(out, "%.1f%% is in stacks that were cut short, whose outer functions TOTAL lacks.\n", percent(cutShort))
	}
	fmt.Fprintf(out, "\n%6s  %6s  %s\n", "SELF", "TOTAL", "FUNCTION")
	hidden := 0
	for _, row := range rows {
		if percent(row.total) < 100*minTopShare {
			hidden++
			continue
		}
		fmt.Fprintf(out, "%5.1f%%  %5.1f%%  %s%s\n", percent(row.self), percent(row.total), row.name, row.where())
	}
	if hidden > 0 {
		fmt.Fprintf(out, "\n%s under %g%% in total.\n", plural.Count(hidden, "more function"), 100*minTopShare)
	}
}

// describe returns a line such as "cpu-clock: 4,000 samples, 4s".
func (e *eventTotals) describe() string {
	text := plural.Count(int(e.samples), "sample")
	switch {
	case e.inNanoseconds:
		total := time.Duration(e.weight)
		if total > 10*time.Millisecond {
			total = total.Round(time.Millisecond)
		}
		text += ", " + total.String()
	case e.weight != e.samples:
		text += fmt.Sprintf(", weight %d", e.weight)
	}
	if e.name == "" {
		return text
	}
	return e.name + ": " + text
}

// rowsOf returns the event's functions, heaviest first, and the weight of the stacks
// that were cut short.
func (t *topWriter) rowsOf(event *eventTotals) (sorted []*topRow, cutShort uint64) {
	rows := map[function]*topRow{}
	for key, total := range event.stacks {
		var row *topRow
		var innermost *codeLine
		for line := range t.linesOf(key) {
			if line.class == cutShortFrame {
				cutShort += total.weight
			}
			if line.class == cutShortFrame || line.class == threadFrame {
				continue
			}
			innermost = line
			row = rowOf(rows, line.function)
			row.callLines[line] += total.weight
			if row.lastStack != key {
				row.lastStack = key
				row.total += total.weight
			}
		}
		if row != nil {
			row.self += total.weight
			row.selfLines[innermost] += total.weight
		}
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b *topRow) int {
		return cmp.Or(cmp.Compare(b.self, a.self), cmp.Compare(b.total, a.total), a.compare(b.function))
	}), cutShort
}

// rowOf gives a function one row, whether or not it was inlined.
func rowOf(rows map[function]*topRow, f function) *topRow {
	if f.class == inlinedFrame {
		f.class = nativeFrame
	}
	if rows[f] == nil {
		rows[f] = &topRow{function: f, selfLines: lineWeights{}, callLines: lineWeights{}}
	}
	return rows[f]
}

func (f function) compare(g function) int {
	return cmp.Or(cmp.Compare(f.name, g.name), cmp.Compare(f.module, g.module), cmp.Compare(f.class, g.class))
}

// where returns the function's heaviest line, or else its module.
func (r *topRow) where() string {
	line := cmp.Or(r.selfLines.heaviest(), r.callLines.heaviest())
	switch {
	case line.file != "" && line.line != 0:
		return fmt.Sprintf("  (%s:%d)", path.Base(line.file), line.line)
	case r.module != "":
		return "  (" + r.module + ")"
	}
	return ""
}
