package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
)

type printedReport struct {
	Stacks, Frames, Unnamed int
	Ends                    map[string]int
	Weakest                 []printedFinding
	Modules                 []printedModule
}

type printedModule struct {
	Module, Arch, Symbols string
	BuildID               string `json:"build_id"`
	Frames                int
	Findings              []printedFinding
}

type printedFinding struct {
	Problem, Module string
	Stacks, Frames  int
}

func decodeReport(t *testing.T, args ...string) (r printedReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(succeed(t, append([]string{"doctor", "--format", "json"}, args...)...)), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestDoctorJSON(t *testing.T) {
	f := testbins.Get(t, machine.RISCV64, "calls-stripped")
	module := func(name string, frames int) []printedModule {
		return []printedModule{{name, "riscv64", "none", f.BuildID, frames, []printedFinding{
			{Problem: "no-symbols", Module: name}, {Problem: "no-lines", Module: name}, {Problem: "no-frame-pointers", Module: name},
		}}}
	}
	if diff := cmp.Diff(printedReport{Modules: module(f.Program, 0)}, decodeReport(t, f.Program)); diff != "" {
		t.Errorf("of the binary: %s", diff)
	}
	n := len(f.PCs())
	want := printedReport{1, n, n, map[string]int{"complete": 1}, []printedFinding{{"no-symbols", f.Name, 0, n}}, module(f.Name, n)}
	if diff := cmp.Diff(want, decodeReport(t, f.Snapshot)); diff != "" {
		t.Errorf("of the capture: %s", diff)
	}
}

func TestDoctorText(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	other := testbins.Get(t, f.Arch, "calls-fp")
	snapshot := place(t, dir, "crash.jsonl", contentOf(t, f.Snapshot))
	place(t, dir, f.Name, contentOf(t, other.Program))
	for path, want := range map[string][]string{
		snapshot:      {"1. calls-gcc broke 1 stack (100%)", "This is not the binary that ran", f.BuildID, other.BuildID, "--exe", "calls-gcc (wrong-file)"},
		other.Program: {"symbols         all", "unwind tables   none", "frame pointers  100%", "-fasynchronous-unwind-tables"},
		f.Snapshot:    {"1 stack: 100% complete", "No weak link"},
	} {
		got := succeed(t, "doctor", path)
		for _, want := range want {
			if !strings.Contains(got, want) {
				t.Errorf("%s: want %q in\n%s", filepath.Base(path), want, got)
			}
		}
	}
}

// A path reaches warnings, end reasons and remedies by way of error messages.
func TestPathsCannotSteerATerminal(t *testing.T) {
	f := callsFixture(t)
	snapshot := strings.ReplaceAll(contentOf(t, f.Snapshot), `"calls-gcc"`, `"a\u001b[2J\u009b\u202e\rb"`)
	for _, args := range []string{"stack", "stack --format=json", "stack --format=folded", "snapshot", "doctor", "doctor --format=json"} {
		got := invoke(t, snapshot, append(strings.Fields(args), "-")...)
		if got.status != exitOK || !strings.Contains(got.stdout, "[2J") || strings.ContainsAny(got.stdout+got.stderr, "\x1b\u009b\u202e\r") {
			t.Errorf("%s: %#v", args, got)
		}
	}
}
