package output

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"time"

	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/stacks"
)

// NewTop returns a Writer of a table of functions by their share of a profile.
func NewTop(w io.Writer) Writer {
	return &topWriter{w: w, stackTotals: newStackTotals(), tables: map[*eventTotals]*topTable{}}
}

type topWriter struct {
	w io.Writer
	stackTotals
	tables map[*eventTotals]*topTable
}

// A topTable is what the functions of one event add up to so far.
type topTable struct {
	rows     map[function]*topRow
	cutShort uint64 // the weight of the stacks that were
	stacks   int    // how many have been added
}

// maxPendingStacks is how many distinct stacks wait to be added to a table. They are
// then forgotten, so that memory does not grow however long a profile is.
const maxPendingStacks = 1 << 12

func (t *topWriter) Write(st *stacks.Stack) error {
	err := t.stackTotals.Write(st)
	if event := t.eventOf(st); len(event.stacks) >= maxPendingStacks {
		t.tableOf(event)
	}
	return err
}

// minTopShare keeps the table short. A function with a smaller total is only counted.
const minTopShare = 0.005

// A topRow is what one function adds up to.
type topRow struct {
	function
	self, total uint64
	// selfLines has the lines at which stacks stopped, and callLines those that they passed.
	selfLines, callLines lineWeights
	lastStack            int // the last that total counts, so that recursion counts once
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
	table := t.tableOf(event)
	rows := slices.SortedFunc(maps.Values(table.rows), func(a, b *topRow) int {
		return cmp.Or(cmp.Compare(b.self, a.self), cmp.Compare(b.total, a.total), a.compare(b.function))
	})
	percent := func(weight uint64) float64 { return 100 * float64(weight) / float64(event.weight) }

	fmt.Fprintln(out, event.describe())
	if table.cutShort > 0 {
		fmt.Fprintf(out, "%.1f%% is in stacks that were cut short, whose outer functions TOTAL lacks.\n", percent(table.cutShort))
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

// tableOf moves the event's pending stacks into its table, and returns that.
func (t *topWriter) tableOf(event *eventTotals) *topTable {
	table := t.tables[event]
	if table == nil {
		table = &topTable{rows: map[function]*topRow{}}
		t.tables[event] = table
	}
	for key, total := range event.stacks {
		table.add(t.linesOf(key), total.weight)
	}
	clear(event.stacks)
	return table
}

// add adds one stack, whose lines come outermost first.
func (table *topTable) add(lines iter.Seq[*codeLine], weight uint64) {
	table.stacks++
	var row *topRow
	var innermost *codeLine
	for line := range lines {
		if line.class == cutShortFrame {
			table.cutShort += weight
		}
		if line.class == cutShortFrame || line.class == threadFrame {
			continue
		}
		innermost = line
		row = rowOf(table.rows, line.function)
		row.callLines[line] += weight
		if row.lastStack != table.stacks {
			row.lastStack = table.stacks
			row.total += weight
		}
	}
	if row != nil {
		row.self += weight
		row.selfLines[innermost] += weight
	}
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
