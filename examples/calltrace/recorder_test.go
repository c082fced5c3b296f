package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// A build is testdata/workload.c, compiled with the recorder.
type build struct {
	target   testenv.Target
	dir, exe string
	env      []string // settings of the recorder
}

func source(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "examples/calltrace/testdata", name)
}

func compile(t *testing.T, target testenv.Target, compiler string, flags ...string) build {
	dir := t.TempDir()
	b := build{target: target, dir: dir, exe: filepath.Join(dir, "workload")}
	argv := []string{compiler, "-g", "-Wall", "-Werror", "-finstrument-functions", "-pthread", "-o", b.exe, source(t, "workload.c"), source(t, "calltrace.c")}
	testenv.Run(t, dir, append(argv, flags...)...)
	return b
}

func compileForHost(t *testing.T, flags ...string) build {
	return compile(t, testenv.Targets[0], testenv.Tool(t, "gcc"), flags...)
}

// record runs the program, and returns its trace.
func (b build) record(t *testing.T, budget string, args ...string) string {
	path := filepath.Join(t.TempDir(), "trace")
	argv := append([]string{b.exe}, args...)
	if b.target.QEMU != "" {
		argv = append([]string{testenv.Tool(t, b.target.QEMU), "-L", b.target.Sysroot}, argv...)
	}
	cmd := testenv.Command(t, b.dir, argv...)
	cmd.Env = append(cmd.Env, "CALLTRACE_FILE="+path, "CALLTRACE_BUDGET="+budget)
	cmd.Env = append(cmd.Env, b.env...)
	out, err := cmd.CombinedOutput()
	failed := err != nil && !slices.Contains(args, "kill")
	if failed || len(out) > 0 {
		t.Fatalf("%v: %v\n%s", argv, err, out)
	}
	return path
}

// calltrace runs the command and returns all that it writes.
func calltrace(t *testing.T, wantStatus int, args ...string) string {
	t.Helper()
	var out strings.Builder
	if status := run(args, &out, &out); status != wantStatus {
		t.Fatalf("calltrace %v: status %d, want %d\n%s", args, status, wantStatus, &out)
	}
	return out.String()
}

func jsonReport(t *testing.T, args ...string) *report {
	t.Helper()
	r := new(report)
	if err := json.Unmarshal([]byte(calltrace(t, 0, append(args, "--format", "json")...)), r); err != nil {
		t.Fatal(err)
	}
	return r
}

func callCounts(r *report) map[string]uint64 {
	counts := map[string]uint64{}
	for _, f := range r.Functions {
		counts[f.Function] += f.Calls
	}
	return counts
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(functionRow{}, callerRow{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// lineOf returns the line of workload.c that has the mark.
func lineOf(t *testing.T, mark string) int {
	text, _ := os.ReadFile(source(t, "workload.c"))
	before, _, ok := strings.Cut(string(text), "at:"+mark+" ")
	if !ok {
		t.Fatalf("no mark %s", mark)
	}
	return 1 + strings.Count(before, "\n")
}

var workloadCalls = map[string]uint64{
	"main": 1, "fib": 177, "worker": 3, "inlined": 3, "leaf": 3*101 + 1 + 2, "retry": 1, "dive": 16,
	"large": 2, "descend": 6, "nap": 1, "interrupted": 1, "handler": 1,
}

// workloadStacks counts the calls of each stack, but for those of fib.
var workloadStacks = map[string]int{
	"worker": 3, "worker;leaf": 300, "worker;inlined": 3, "worker;inlined;leaf": 3,
	"main": 1, "main;nap": 1, "main;interrupted": 1, "main;interrupted;handler": 1, "main;interrupted;large": 1,
	"main;retry": 1, "main;retry;leaf": 1, "main;retry;large": 1, "main;retry;dive": 4, "main;retry;dive;dive": 4,
	"main;retry;dive;dive;dive": 4, "main;retry;dive;dive;dive;dive": 4,
	"main;descend": 1, "main;descend;leaf": 1, "main;descend;descend": 1, "main;descend;descend;leaf": 1,
	"main;descend;descend;descend": 1, "main;descend;descend;descend;descend": 1,
	"main;descend;descend;descend;descend;descend": 1, "main;descend;descend;descend;descend;descend;descend": 1,
}

// chromeStacks replays the chrome format as a viewer would.
func chromeStacks(t *testing.T, trace string) map[string]int {
	var file struct {
		TraceEvents []struct {
			Ph, Name string
			TID      int
			TS       float64
		}
	}
	if err := json.Unmarshal([]byte(calltrace(t, 0, "--format=chrome", trace)), &file); err != nil {
		t.Fatal(err)
	}
	stacks, open, clock := map[string]int{}, map[int][]string{}, map[int]float64{}
	for _, e := range file.TraceEvents {
		switch stack := open[e.TID]; {
		case e.Ph == "M":
			continue
		case e.Ph == "B" && e.TS >= clock[e.TID]:
			open[e.TID] = append(stack, e.Name)
		case e.Ph == "E" && e.TS >= clock[e.TID] && len(stack) > 0 && stack[len(stack)-1] == e.Name:
			stacks[strings.Join(stack, ";")]++
			open[e.TID] = stack[:len(stack)-1]
		default:
			t.Fatalf("%+v at time %v in %v", e, clock[e.TID], stack)
		}
		clock[e.TID] = e.TS
	}
	return stacks
}

func foldedTotal(t *testing.T, folded string) (total uint64) {
	for line := range strings.Lines(folded) {
		n, err := strconv.ParseUint(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		total += n
	}
	return total
}

func TestKnownCounts(t *testing.T) {
	for _, target := range testenv.Targets {
		variants := []string{"gcc -O0", "gcc -O2"}
		if target.Arch == machine.AMD64 {
			variants = append(variants, "gcc -O3 -static", "clang-19 -O2")
		}
		for _, variant := range variants {
			t.Run(target.Arch.String()+" "+variant, func(t *testing.T) {
				compiler, flags := strings.Fields(variant)[0], strings.Fields(variant)[1:]
				if compiler == "gcc" {
					compiler = target.Triple + "-gcc"
				}
				b := compile(t, target, testenv.Tool(t, compiler), flags...)
				checkWorkload(t, b.record(t, ""))
				checkTotals(t, b.with("CALLTRACE_MODE=summary").record(t, ""))
			})
		}
	}
}

// checkTotals checks what both events and a summary hold.
func checkTotals(t *testing.T, trace string) *report {
	const calls, unclosed = 518, 16 + 3
	r := jsonReport(t, trace)
	wantEqual(t, "calls", callCounts(r), workloadCalls)
	wantText(t, calltrace(t, 0, trace),
		fmt.Sprintf("events %d, threads 4, unmatched exits 0, unclosed entries %d\n", 2*calls-unclosed, unclosed),
		fmt.Sprintf(" leaf (workload.c:%d)\n", lineOf(t, "leaf")))
	wantEqual(t, "notices", r.Notices, []string{})

	sites := map[string]uint64{}
	for _, c := range r.Callers {
		if c.Callee.Function == "leaf" || c.Callee.Function == "inlined" {
			sites[fmt.Sprint(c.Caller.Function, "-", c.Callee.Function, ":", c.Caller.Line)] = c.Calls
		}
	}
	wantSites := map[string]uint64{}
	for mark, n := range map[string]uint64{"worker-leaf": 300, "worker-inlined": 3, "inlined-leaf": 3, "retry-leaf": 1, "descend-leaf": 2} {
		wantSites[fmt.Sprint(mark, ":", lineOf(t, mark))] = n
	}
	wantEqual(t, "call sites", sites, wantSites)

	var self uint64
	for _, f := range r.Functions {
		self += f.Self
		napTooShort := f.Function == "nap" && f.Self < 20e6
		recursionCountedTwice := f.Function == "fib" && (f.Inclusive != f.Self || f.Max != f.Self)
		if napTooShort || recursionCountedTwice {
			t.Errorf("times of %+v", f)
		}
	}
	wantEqual(t, "the sum of self time", self, r.Summary.Time)
	return r
}

func checkWorkload(t *testing.T, trace string) {
	r := checkTotals(t, trace)
	stacks := chromeStacks(t, trace)
	fibAtDepth := []int{1, 2, 4, 8, 16, 32, 52, 44, 16, 2}
	want := maps.Clone(workloadStacks)
	for i, n := range fibAtDepth {
		want["main"+strings.Repeat(";fib", i+1)] = n
	}
	wantEqual(t, "stacks", stacks, want)

	self := r.Summary.Time
	wantEqual(t, "folded total", foldedTotal(t, calltrace(t, 0, "--format=folded", trace)), self)
	if less := jsonReport(t, trace, "--subtract-overhead"); r.Summary.HookCost == 0 || less.Summary.Time >= self {
		t.Errorf("%d ns less hooks of %d ns is %d ns", self, r.Summary.HookCost, less.Summary.Time)
	}
}

func TestStoppedEarly(t *testing.T) {
	b := compileForHost(t)
	small := b.record(t, "8K")
	if info, err := os.Stat(small); err != nil || info.Size() > 8<<10 {
		t.Errorf("the trace is over its budget: %v, %v", info, err)
	}
	killed := b.record(t, "", "kill")
	wantEqual(t, "calls before SIGKILL", callCounts(jsonReport(t, killed)), map[string]uint64{"main": 1, "leaf": 1})
	for trace, want := range map[string]string{small: "budget of 8192 bytes", killed: "was killed"} {
		for _, format := range formats {
			out := strings.TrimPrefix(calltrace(t, 0, "--format", format, trace), "{\n  \"notices\": [\n")
			first, _, _ := strings.Cut(out, "\n")
			wantText(t, first, "the capture stopped early", want)
		}
	}
}

func TestLibraryWithExceptions(t *testing.T) {
	b := compileForHost(t, "-rdynamic")
	library := filepath.Join(b.dir, "plugin.so")
	testenv.Run(t, b.dir, testenv.Tool(t, "g++"), "-g", "-O1", "-finstrument-functions", "-shared", "-fPIC", "-o", library, source(t, "plugin.cc"))
	trace := b.record(t, "", library)
	wantEqual(t, "stacks", chromeStacks(t, trace), map[string]int{
		"main": 1, "main;plugin": 1, "main;plugin;shop::order(int)": 3, "main;plugin;shop::order(int);shop::fail(int)": 3,
	})
	if err := os.Remove(library); err != nil {
		t.Fatal(err)
	}
	wantText(t, calltrace(t, exitFailure, trace), "plugin.so", "cannot read the binary that was traced")
}

func TestRebuiltBinary(t *testing.T) {
	for _, id := range []string{"sha1", "none"} {
		t.Run("build ID "+id, func(t *testing.T) {
			base, next := compileForHost(t, "-Wl,--build-id="+id), compileForHost(t, "-Wl,--build-id="+id, "-DLEAVES=150")
			baseTrace, nextTrace := base.record(t, ""), next.record(t, "")
			moved := base.exe + ".old"
			testenv.Run(t, "", "mv", base.exe, moved)
			testenv.Run(t, "", "cp", next.exe, base.exe)

			refusal := calltrace(t, exitFailure, "--format=chrome", baseTrace)
			wantText(t, refusal, base.exe+" is not the binary that was traced", "--exe")
			if strings.Count(refusal, "\n") != 1 {
				t.Errorf("more than the refusal:\n%s", refusal)
			}
			wantEqual(t, "calls", callCounts(jsonReport(t, "--exe", moved, baseTrace)), workloadCalls)

			wantText(t, calltrace(t, exitFailure, "diff", baseTrace, nextTrace), "--base-exe")
			out := calltrace(t, exitRegression, "diff", baseTrace, nextTrace, "--base-exe", moved, "--key=calls", "--fail-over=40")
			wantText(t, out, "306        456     +49.0%  leaf (workload.c)\n")
		})
	}
}

func TestStrippedBinary(t *testing.T) {
	r := jsonReport(t, compileForHost(t, "-O2", "-s").record(t, ""))
	for _, f := range r.Functions {
		wantText(t, f.Function, "workload+0x")
	}
	wantEqual(t, "calls", slices.Sorted(maps.Values(callCounts(r))), slices.Sorted(maps.Values(workloadCalls)))
	wantEqual(t, "unmatched and unclosed", [2]uint64{r.Summary.Unmatched, r.Summary.Unclosed}, [2]uint64{0, 19})
}
