package main

import (
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
)

// The arm64 cores come from qemu, which lists no files.
func TestCoreWithoutItsProgramNamesTheFlag(t *testing.T) {
	core := testbins.Get(t, machine.ARM64, "calls-gcc").Core
	got := invoke(t, "", "stack", place(t, t.TempDir(), "core", contentOf(t, core)))
	if want := "without the program that ran (give it with --exe): "; !strings.Contains(got.stderr, want) {
		t.Errorf("got %q, want it to contain %q", got.stderr, want)
	}
}
