package main

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

var modes = []string{"CALLTRACE_MODE=events", "CALLTRACE_MODE=summary"}

func (b build) with(env ...string) build {
	b.env = append(slices.Clone(b.env), env...)
	return b
}

// recordWithMessages is record for a run in which the recorder may have something to say.
func (b build) recordWithMessages(t *testing.T, args ...string) (trace, messages string) {
	trace = filepath.Join(t.TempDir(), "trace")
	cmd := testenv.Command(t, b.dir, append([]string{b.exe}, args...)...)
	cmd.Env = append(append(cmd.Env, "CALLTRACE_FILE="+trace), b.env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return trace, string(out)
}

func rowOf(t *testing.T, r *report, function string) functionRow {
	t.Helper()
	i := slices.IndexFunc(r.Functions, func(f functionRow) bool { return f.Function == function })
	if i < 0 {
		t.Fatalf("no %s in %+v", function, r.Functions)
	}
	return r.Functions[i]
}

func wantWithin(t *testing.T, what string, got, least, most uint64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %d, want %d to %d", what, got, least, most)
	}
}

func contentOf(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestCountedProgram(t *testing.T) {
	b := build{dir: t.TempDir()}
	b.exe = filepath.Join(b.dir, "counted")
	testenv.Run(t, b.dir, testenv.Tool(t, "gcc"), "-g", "-finstrument-functions", "-pthread", "-o", b.exe, source(t, "counted.c"), source(t, "calltrace.c"))
	t.Run("summary", func(t *testing.T) { testSummary(t, b.with("CALLTRACE_MODE=summary")) })
	for _, mode := range modes {
		t.Run("page faults "+mode, func(t *testing.T) { testPageFaults(t, b.with(mode)) })
		t.Run("perf counters "+mode, func(t *testing.T) { testPerfCounters(t, b.with(mode)) })
	}
	t.Run("mistakes", func(t *testing.T) {
		for _, setting := range []string{
			"CALLTRACE_MODE=totals", "CALLTRACE_COUNTERS=faults", "CALLTRACE_COUNTERS=cycles,cycles",
			"CALLTRACE_COUNTERS=page-faults,task-clock,cycles,branches,instructions", "CALLTRACE_EXCLUDE=" + strings.Repeat("f,", 65),
		} {
			trace, messages := b.with(setting).recordWithMessages(t, "1", "1", "0")
			name, _, _ := strings.Cut(setting, "=")
			wantText(t, messages, "not recording: "+name)
			if _, err := os.Stat(trace); err == nil {
				t.Errorf("%s left a trace", setting)
			}
		}
	})
}

func testSummary(t *testing.T, b build) {
	few, many := b.record(t, "4K", "1", "1", "1"), b.record(t, "4K", "1", "300000", "21", "exit")
	data := contentOf(t, many)
	wantEqual(t, "growth for 20 more threads", len(data)-len(contentOf(t, few)), 20*120)
	// The first release takes only its own magic, and would find no events in this.
	wantEqual(t, "magic", string(data[:8]), "CALLTRC2")

	r := jsonReport(t, many)
	wantEqual(t, "notices", r.Notices, []string{})
	wantEqual(t, "calls", callCounts(r), map[string]uint64{
		"main": 1, "fill": 1, "touch": 1, "tick": 300021, "visitor": 21, "nest": 1000, "nap": 1, "spin": 1,
	})
	wantEqual(t, "threads, depth and open calls", []int{r.Summary.Threads, r.Summary.MaxDepth, int(r.Summary.Unclosed)}, []int{22, 1001, 22})
	main, nap, tick := rowOf(t, r, "main"), rowOf(t, r, "nap"), rowOf(t, r, "tick")
	wantEqual(t, "main, which never returned", []uint64{main.Inclusive, main.Max}, []uint64{r.Threads[0].Time, r.Threads[0].Time})
	wantWithin(t, "nap", nap.P50, 30e6, main.Inclusive)
	// No more than half of any values exceed twice their mean.
	wantWithin(t, "the median tick", tick.P50, 1, 3*tick.Self/tick.Calls)

	for _, flag := range []string{"--format=folded", "--format=flamegraph", "--format=chrome", "--subtract-overhead"} {
		wantText(t, calltrace(t, exitFailure, flag, many), "this is a summary")
	}
	wantText(t, calltrace(t, exitFailure, save(t, data[:len(data)-8])), "cut short")
	for i := range 1500 {
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x83
		if trace, err := openTrace(bytes.NewReader(damaged)); err == nil {
			if r, err := reportOfSummary(trace, newIndex(imagined), &options{}); err == nil {
				writeText(io.Discard, r, allRows)
			}
		}
	}
}

func testPageFaults(t *testing.T, b build) {
	plain := b.record(t, "", "1", "1", "0")
	b = b.with("CALLTRACE_COUNTERS=page-faults")
	base, next := b.record(t, "", "200", "20000", "0"), b.record(t, "", "300", "20000", "0")
	wantEqual(t, "magic", string(contentOf(t, base)[:8]), "CALLTRC2")
	r := jsonReport(t, base)
	// The code and the stack may take a few faults of their own.
	const slack = 10
	wantWithin(t, "touch", rowOf(t, r, "touch").Counters["page-faults"].Self, 200, 200+slack)
	wantWithin(t, "fill", rowOf(t, r, "fill").Counters["page-faults"].Self, 0, slack)
	wantWithin(t, "fill, inclusive", rowOf(t, r, "fill").Counters["page-faults"].Inclusive, 200, 200+2*slack)
	wantWithin(t, "tick, whose events fill 470 pages", rowOf(t, r, "tick").Counters["page-faults"].Self, 0, slack)
	nest := rowOf(t, r, "nest").Counters["page-faults"]
	wantEqual(t, "nest, inclusive", nest.Inclusive, nest.Self)
	wantText(t, calltrace(t, 0, base, "--sort=page-faults", "--top=1"), " page-faults  function\n", " touch (counted.c")

	saved := save(t, []byte(calltrace(t, 0, "--format=json", base)))
	gate := []string{"diff", "--min-count=100", "--fail-over=30"}
	wantText(t, calltrace(t, exitRegression, append(gate, "--key=page-faults", saved, next)...), "touch (counted.c)")
	wantText(t, calltrace(t, exitRegression, append(gate, "--key=inclusive-page-faults", saved, next)...), "fill (counted.c)")
	calltrace(t, 0, append(gate, "--key=page-faults", next, saved)...)
	wantText(t, calltrace(t, exitFailure, append(gate, "--key=page-faults", saved, plain)...), "has no count of page-faults")
}

// testPerfCounters holds on any machine: a counter is either right or said to be missing.
func testPerfCounters(t *testing.T, b build) {
	trace, messages := b.with("CALLTRACE_COUNTERS=instructions, task-clock,page-faults").recordWithMessages(t, "200", "1000", "2")
	r := jsonReport(t, trace)
	wantWithin(t, "touch", rowOf(t, r, "touch").Counters["page-faults"].Self, 200, 210)
	for _, counter := range []string{"instructions", "task-clock"} {
		if !slices.Contains(r.Summary.Counters, counter) {
			t.Logf("this machine does not count %s", counter)
			wantText(t, messages, "not counting "+counter)
			wantText(t, calltrace(t, exitFailure, "diff", "--key", counter, trace, trace), counter+" could not be counted", "has no count")
		}
	}
	if slices.Contains(r.Summary.Counters, "instructions") {
		wantWithin(t, "the instructions of 1,002 ticks", rowOf(t, r, "tick").Counters["instructions"].Self, 3000, 3000_000)
	}
	if slices.Contains(r.Summary.Counters, "task-clock") {
		spin, nap := rowOf(t, r, "spin"), rowOf(t, r, "nap")
		wantWithin(t, "spin on the CPU", spin.Counters["task-clock"].Self, 9e6, spin.Self+1e6)
		wantWithin(t, "nap on the CPU", nap.Counters["task-clock"].Self, 0, nap.Self-20e6)
		// The program aborts if the recorder reads from a descriptor that is no longer its own.
		_, messages = b.with("CALLTRACE_COUNTERS=task-clock").recordWithMessages(t, "1", "1", "0", "close")
		wantText(t, messages, "the program closed its descriptor")
	}
}

func TestExclude(t *testing.T) {
	b := compileForHost(t, "-rdynamic")
	want := maps.Clone(workloadCalls)
	for _, name := range []string{"nap", "fib", "inlined", "interrupted"} {
		delete(want, name)
	}
	for _, mode := range modes {
		trace := b.with(mode, "CALLTRACE_EXCLUDE=nap,fib, in*ed,lea").record(t, "")
		r := jsonReport(t, trace)
		wantEqual(t, "calls", callCounts(r), want)
		wantWithin(t, "main, which has taken nap's time", rowOf(t, r, "main").Self, 20e6, r.Summary.Time)
		wantText(t, calltrace(t, 0, trace), "lea in CALLTRACE_EXCLUDE matched no symbol", "callers: nap, fib, in*ed\n", "unmatched exits 0")
	}

	library := filepath.Join(b.dir, "plugin.so")
	testenv.Run(t, b.dir, testenv.Tool(t, "g++"), "-finstrument-functions", "-shared", "-fPIC", "-o", library, source(t, "plugin.cc"))
	r := jsonReport(t, b.with("CALLTRACE_EXCLUDE=*shop*order*").record(t, "", library))
	wantEqual(t, "calls in a library", callCounts(r), map[string]uint64{"main": 1, "plugin": 1, "shop::fail(int)": 3})

	killed := jsonReport(t, b.with("CALLTRACE_MODE=summary").record(t, "", "kill"))
	wantEqual(t, "a summary's calls before SIGKILL", callCounts(killed), map[string]uint64{"main": 1, "leaf": 1})
	wantEqual(t, "the magic of a plain trace", string(contentOf(t, b.record(t, ""))[:8]), "CALLTRC1")
}
