package main

import (
	"encoding/json"
	"os"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
)

func TestReportsACoreOnStandardInput(t *testing.T) {
	testenv.Host(t)
	for _, target := range testenv.Targets {
		f := testbins.Get(t, target.Arch, "signals-gcc")
		core, err := os.Open(f.Core)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = core.Close() })
		cmd := testenv.Command(t, t.TempDir(), testenv.Program(t, "./examples/crashreport"), "-exe", f.Program, "-")
		cmd.Stdin = core
		out, err := cmd.Output()
		var got report
		if err != nil || json.Unmarshal(out, &got) != nil {
			t.Fatalf("%v: %v\n%s", f, err, out)
		}
		// The program dies of SIGSEGV in the handler of a signal that its handler of SIGILL sent.
		if got.Program != f.Name || got.Signal != 11 || got.Fault.Signal != 4 || got.Signature != "illegal < main < _start" || len(got.Threads) != 1 {
			t.Fatalf("%v: got %s", f, out)
		}
		crashed := got.Threads[0]
		if crashed.End != "complete" || len(crashed.Frames) != len(f.Frames) || string(got.Modules[crashed.Frames[0].Module]) != f.BuildID {
			t.Fatalf("%v: got %s", f, out)
		}
		for i, want := range f.Frames {
			if got := crashed.Frames[i]; want.Function != "" && got.Function != want.Function || got.File != want.File || got.Line != want.Line {
				t.Errorf("%v: frame %d is %+v, want %+v", f, i, got, want)
			}
		}
	}
}
