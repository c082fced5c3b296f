package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

type printedStack struct {
	End    string
	Frames []printedFrame
}

type printedFrame struct {
	PC, Function, File string
	ELFAddress         string `json:"elf_address"`
	Line               int
	Inlined            bool
}

func decodeStacks(t *testing.T, lines string) (stacks []printedStack) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var s printedStack
		if err := json.Unmarshal([]byte(line), &s); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		stacks = append(stacks, s)
	}
	return stacks
}

func (s printedStack) functions() (names []string) {
	for _, f := range s.Frames {
		names = append(names, f.Function)
	}
	return names
}

// expectedFrames is what the sources of f say, less what the build or the flags leave out.
func expectedFrames(f testbins.Fixture, symbols, lines bool) (want []printedFrame) {
	symbols, lines = symbols && f.Symbols, lines && f.Lines
	for _, frame := range f.Frames {
		p := printedFrame{PC: fmt.Sprintf("%#x", frame.PC), ELFAddress: fmt.Sprintf("%#x", frame.PC-f.Bias)}
		if symbols {
			p.Function = frame.Function
		}
		if lines {
			p.File, p.Line, p.Inlined = frame.File, frame.Line, frame.Inlined
		}
		if lines || !frame.Inlined {
			want = append(want, p)
		}
	}
	return want
}

func TestStackOfEveryFixture(t *testing.T) {
	for _, f := range testbins.All(t) {
		if !strings.HasPrefix(f.Name, "calls-") {
			continue
		}
		for _, flag := range []string{"--quiet", "--no-lines", "--no-symbols"} {
			got := decodeStacks(t, succeed(t, "stack", f.Snapshot, "--format=json", flag))
			want := []printedStack{{"complete", expectedFrames(f, flag != "--no-symbols", flag == "--quiet")}}
			if got[0].End == "zero-link" && !f.Tables {
				want[0].End = "zero-link"
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%v %s: %s", f, flag, diff)
			}
		}
	}
}

func TestStackText(t *testing.T) {
	f := testbins.Get(t, machine.ARM64, "signals-gcc")
	got := invoke(t, "", "stack", f.Snapshot)
	lines := strings.Split(got.stdout, "\n")
	// The program's first signal is for the illegal instruction in its third frame from the end.
	first := len(f.Frames) - 3
	if want := fmt.Sprintf("Fault: SIGILL (ILL_ILLOPN) at %#x, in frame #%d", f.Frames[first].PC, first); lines[1] != want {
		t.Errorf("got %q, want %q", lines[1], want)
	}
	lines = append(lines[:1], lines[2:]...)
	if len(lines) != len(f.Frames)+2 || !strings.HasSuffix(lines[0], "signal SIGSEGV") || got.stderr != "unspool: 1 stack: 100% complete\n" {
		t.Fatalf("got %+v", got)
	}
	for i, frame := range f.Frames {
		want := fmt.Sprintf("#%-2d %#016x in %s", i, frame.PC, frame.Function)
		if frame.File != "" {
			want += fmt.Sprintf(" at %s:%d", frame.File, frame.Line)
		}
		line := lines[i+1]
		if !strings.HasPrefix(line, want) || strings.Contains(line, "<signal handler called>") != (frame.Function == "") {
			t.Errorf("got %q, want %q", line, want)
		}
	}

	f = testbins.Get(t, machine.RISCV64, "calls-stripped")
	got = invoke(t, "", "stack", "-q", "--max-frames", "1", f.Snapshot)
	want := fmt.Sprintf("in ?? (calls-stripped+%#x)\nStack ends early (frame-limit): ", f.Frames[0].PC-f.Bias)
	if !strings.Contains(got.stdout, want) || got.stderr != "" || got.status != exitOK {
		t.Errorf("want %q, got %+v", want, got)
	}
}

func TestMethodsFlag(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-fp")
	for methods, frames := range map[string]int{"frame-pointer": len(f.PCs()), "cfi, signal": 1} {
		if got := decodeStacks(t, succeed(t, "stack", "--format", "json", "--methods", methods, f.Snapshot)); len(got[0].Frames) != frames {
			t.Errorf("--methods %s: want %d frames, got %+v", methods, frames, got)
		}
	}
}

// repeated returns the fixture's snapshot with its one sample n times.
func repeated(t *testing.T, f testbins.Fixture, n int) string {
	process, sample, _ := strings.Cut(contentOf(t, f.Snapshot), "\n")
	return process + "\n" + strings.Repeat(sample, n)
}

func TestBadModuleIsWarnedAboutOnce(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	other := testbins.Get(t, f.Arch, "calls-clang")
	// Two processes, each with two samples.
	snapshot := place(t, dir, "crash.jsonl", repeated(t, f, 2)+repeated(t, f, 2))
	check := func(want ...string) {
		t.Helper()
		got := invoke(t, "", "stack", "-q", snapshot)
		missing := slices.ContainsFunc(want, func(s string) bool { return !strings.Contains(got.stderr, s) })
		if missing || got.status != exitOK || strings.Count(got.stderr, "\n") != 1 || strings.Count(got.stdout, "#0 ") != 4 || strings.Contains(got.stdout, " at /src") {
			t.Errorf("want four unnamed stacks and one warning with %q, got %+v", want, got)
		}
	}
	check("warning: ", f.Name)
	place(t, dir, f.Name, contentOf(t, other.Program))
	check(f.Name, f.BuildID, other.BuildID)

	if got := invoke(t, "", "stack", "-q", "--exe", f.Program, snapshot); got.stderr != "" || strings.Count(got.stdout, " in main at ") != 4 {
		t.Errorf("with --exe: %+v", got)
	}
}

func TestDebugDirs(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-stripped")
	other, dir := testbins.Get(t, f.Arch, "calls-clang"), t.TempDir()
	folder := filepath.Join(dir, ".build-id", f.BuildID[:2])
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	place(t, folder, f.BuildID[2:]+".debug", contentOf(t, other.Program))
	got := invoke(t, "", "stack", "-q", "--debug-dir", t.TempDir(), "--debug-dir", dir, f.Snapshot)
	if strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, f.BuildID) || !strings.Contains(got.stderr, other.BuildID) || strings.Contains(got.stdout, "main") {
		t.Errorf("want the debug file refused with both build IDs, got %+v", got)
	}
}

func TestStacksBeforeDamageAreKept(t *testing.T) {
	f := callsFixture(t)
	for format, want := range map[string]string{"text": "in main", "json": `"main"`, "folded": ";fault 2\n"} {
		got := invoke(t, repeated(t, f, 2)+"{oops}\n", "stack", "--format", format, "--exe", f.Program, "-")
		if got.status != exitFailure || !strings.Contains(got.stdout, want) || !strings.Contains(got.stderr, "line 4") {
			t.Errorf("%s: %+v", format, got)
		}
	}
}

func TestSnapshotOfCore(t *testing.T) {
	for _, f := range testbins.All(t) {
		if f.Name != "calls-gcc" {
			continue
		}
		saved := filepath.Join(t.TempDir(), "saved.jsonl")
		if got := invoke(t, "", "snapshot", f.Core, "--exe", f.Program, "-o", saved); got != (outcome{stderr: "unspool: saved 1 sample\n"}) {
			t.Fatalf("%v: %+v", f, got)
		}
		got := decodeStacks(t, succeed(t, "stack", "--format", "json", saved))
		if diff := cmp.Diff([]printedStack{{"complete", expectedFrames(f, true, true)}}, got); diff != "" {
			t.Errorf("%v: %s", f, diff)
		}
	}
}

func TestGoToolPprofReadsTheProfile(t *testing.T) {
	testenv.Host(t)
	f, dir := testbins.Get(t, machine.ARM64, "calls-gcc"), t.TempDir()
	process, sample, _ := strings.Cut(contentOf(t, f.Snapshot), "\n")
	clock := `{"event":"cpu-clock","weight":10000000,` + sample[1:]
	faults := `{"event":"page-faults","weight":7,` + sample[1:]
	snapshot := place(t, dir, "profile.jsonl", process+"\n"+clock+faults+clock+clock)
	succeed(t, "stack", "--format", "pprof", "--exe", f.Program, "-o", filepath.Join(dir, "out.pprof"), snapshot)

	pprof := func(args ...string) string {
		out := testenv.Run(t, dir, slices.Concat([]string{"go", "tool", "pprof"}, args, []string{"out.pprof"})...)
		return strings.Join(strings.Fields(out), " ")
	}
	for _, c := range []struct{ args, want string }{
		{"-traces", "Build ID: " + f.BuildID + " Type: cpu-clock"},
		{"-traces", "30ms fault scale (inline) check (inline) middle outer main _start"},
		{"-top -lines -sample_index=page-faults", fmt.Sprintf("7 100%% 100%% 7 100%% fault %s:%d", f.Frames[0].File, f.Frames[0].Line)},
		{"-raw", fmt.Sprintf("scale %s:%d:", f.Frames[1].File, f.Frames[1].Line)},
		{"-raw", fmt.Sprintf(" s=%d check", f.Frames[1].Line-2)}, // scale is declared two lines above its call
		{"-raw", f.BuildID + " [FN][FL][LN][IN]"},
	} {
		if got := pprof(strings.Fields(c.args)...); !strings.Contains(got, c.want) {
			t.Errorf("pprof %s: want %q in\n%s", c.args, c.want, got)
		}
	}
}

func TestStackFetchesAMissingProgram(t *testing.T) {
	f := callsFixture(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/buildid/"+f.BuildID+"/executable" {
			http.NotFound(w, r)
			return
		}
		http.ServeFile(w, r, f.Program)
	}))
	defer server.Close()
	t.Setenv("DEBUGINFOD_URLS", server.URL)
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	for args, want := range map[string]string{"stack --format folded": ";main;outer;middle;check;scale;fault 1\n", "doctor": "No weak link"} {
		var stdout, stderr strings.Builder
		run(&environment{strings.NewReader(contentOf(t, f.Snapshot)), &stdout, &stderr}, strings.Fields("unspool "+args+" -q -"))
		if !strings.Contains(stdout.String(), want) || stderr.Len() != 0 {
			t.Errorf("%s: got %q, %q", args, &stdout, &stderr)
		}
	}
}

func TestOutputIsTheSameOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var mixed strings.Builder
	for _, f := range testbins.All(t) {
		path, _ := json.Marshal(f.Program)
		mixed.WriteString(strings.ReplaceAll(contentOf(t, f.Snapshot), `"path":"`+f.Name+`"`, `"path":`+string(path)))
	}
	for _, args := range []string{"stack", "stack --format=json", "stack --format=folded", "stack --format=pprof", "doctor --methods=frame-pointer"} {
		var runs []outcome
		for _, cores := range []int{1, 8} {
			runtime.GOMAXPROCS(cores)
			runs = append(runs, invoke(t, mixed.String(), append(strings.Fields(args), "-q", "-")...))
		}
		if runs[0] != runs[1] || runs[0].stdout == "" || runs[0].stderr != "" {
			t.Errorf("%s: %s%s", args, runs[0].stderr, cmp.Diff(runs[0].stdout, runs[1].stdout))
		}
	}
}

func TestWarningsAreLimited(t *testing.T) {
	var stderr strings.Builder
	s := newStatus(&environment{stderr: &stderr})
	for i := range 10 * maxCaptureWarnings {
		s.warn(fmt.Errorf("module %d is missing", i/2))
	}
	if got := stderr.String(); strings.Count(got, "\n") != maxCaptureWarnings+1 || !strings.HasSuffix(got, "warnings are shown\n") {
		t.Errorf("got\n%s", got)
	}
}
