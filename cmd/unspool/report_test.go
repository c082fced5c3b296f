package main

import (
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
)

func TestReportFlagsAreNotDroppedInSilence(t *testing.T) {
	f := testbins.Get(t, machine.RISCV64, "calls-gcc")
	for _, c := range []struct {
		flags  string
		status int
		says   string
	}{
		{"--group --format folded", 2, "--group goes with"},
		{"--registers --format top", 2, "--registers goes with"},
		{"--source 0", 2, "at least 1"},
		{"--source 2 --no-lines", 2, "needs lines"},
		{"--thread=", 2, "needs an ID"},
		{"--thread nobody", 0, "no thread has the ID or name nobody"},
		{"--source 2 --sysroot " + t.TempDir() + " --exe " + f.Program, 0, "no frame's source file"},
	} {
		got := invoke(t, "", append([]string{"stack", f.Snapshot}, strings.Fields(c.flags)...)...)
		if got.status != c.status || !strings.Contains(got.stderr, c.says) {
			t.Errorf("%s: got %+v", c.flags, got)
		}
	}
}

// The first release ignored the key "cause", so a writer may have had its own use for it.
func TestCauseInASnapshot(t *testing.T) {
	const start = `{"snapshot":1,"arch":"arm64"}{"regs":{"pc":1,"sp":2},"signal":11,"cause":`
	for value, want := range map[string]string{
		`"watchdog"`: "signal SIGSEGV\n#0",
		`{"fault":{"signal":11,"code":"SEGV_MAPERR","address":"0x8"}}`: "Fault: SIGSEGV (SEGV_MAPERR) at 0x8, near null\n",
		`{"message":"m","command":["a b"],"waits_for":{"mutex":16}}`:   "Command: 'a b'\nMessage: m\nBlocked: thread 0 waits for mutex 0x10\n",
	} {
		if got := invoke(t, start+value+"}", "stack", "-"); got.status != 0 || !strings.Contains(got.stdout, want) {
			t.Errorf("%s: got %+v", value, got)
		}
	}
}
