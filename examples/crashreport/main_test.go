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
		if got.Program != f.Name || got.Signal != 11 || got.Signature != "fault < record < on_user" || len(got.Threads) != 1 {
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

func TestSignatureTellsAbortsApart(t *testing.T) {
	abort := []frame{{Module: "/lib/libc.so.6", Offset: 0x10}, {Function: "abort", Module: "/lib/libc.so.6"}}
	for want, frames := range map[string][]frame{
		"check < main":                append(abort, frame{Function: "check"}, frame{Function: "main"}),
		"app::pick":                   append(abort, frame{Function: "core::panicking::panic_fmt"}, frame{Function: "app::pick"}),
		"/lib/libc.so.6+0x10 < abort": abort,
	} {
		if got := signature(frames); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
