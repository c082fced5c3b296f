package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
)

func TestDoctorChecksABuild(t *testing.T) {
	// calls-fp keeps frame pointers and has no tables, and calls-gcc is the reverse.
	fp, gcc := testbins.Get(t, machine.AMD64, "calls-fp").Program, callsFixture(t)
	dist, damaged, empty, recording := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	place(t, dist, "app", contentOf(t, fp))
	place(t, dist, "data", "not a recording")
	place(t, damaged, "cut", contentOf(t, fp)[:70])
	place(t, recording, "data", "PERFILE2")
	place(t, recording, "app", contentOf(t, fp))
	for _, c := range []struct {
		args           []string
		status         int
		stdout, stderr string
	}{
		{[]string{dist}, exitOK, "1 module examined, 1 with findings; 0 not checked, 0 skipped, 1 other file", ""},
		{[]string{dist, "--fail-on", "no-frame-pointers"}, exitOK, "100%", ""},
		{[]string{dist, "--fail-on", "no-frame-pointers, no-unwind-tables"}, exitFound, "100%", "app: no-unwind-tables"},
		{[]string{dist, gcc.Program, "--fail-on", "no-frame-pointers", "--fail-on", "no-symbols"}, exitFound, "2 modules", "calls-gcc: no-frame-pointers"},
		{[]string{fp, "--fail-on", "no-unwind-tables"}, exitFound, succeed(t, "doctor", fp), "1 finding"},
		{[]string{fp, "--fail-on", "no-frame-pointers"}, exitOK, succeed(t, "doctor", fp), ""},
		{[]string{gcc.Snapshot, "--fail-on", "no-frame-pointers"}, exitFound, "No weak link", "calls-gcc: no-frame-pointers"},
		{[]string{gcc.Snapshot, "--fail-on", "frame-limit", "--max-frames", "2"}, exitFound, "Weakest", "frame-limit"},
		{[]string{gcc.Snapshot, "--fail-on", "frame-limit"}, exitOK, "No weak link", ""},
		{[]string{dist, "--fail-on", "no-frame-pointer"}, exitUsage, "", "no-frame-pointers"},
		{[]string{dist, "--fail-on", ""}, exitUsage, "", "no-frame-pointers"},
		{[]string{dist, damaged, "--fail-on", "no-unwind-tables"}, exitFailure, "1 not checked", "cut short"},
		{[]string{dist, damaged, "--fail-on", "bad-file"}, exitFound, "1 not checked", "cut short"},
		{[]string{empty}, exitFailure, "", "holds no ELF program or library"},
		{[]string{recording}, exitFailure, "", recording},
		{[]string{recording, dist}, exitUsage, "", "is a capture"},
	} {
		got := invoke(t, "", append([]string{"doctor"}, c.args...)...)
		has := func(text, want string) bool { return strings.Contains(text, want) && (text == "") == (want == "") }
		if got.status != c.status || !has(got.stdout, c.stdout) || !has(got.stderr, c.stderr) {
			t.Errorf("want %+v, got %+v", c, got)
		}
	}

	if r := decodeReport(t, dist, gcc.Program); len(r.Modules) != 2 {
		t.Errorf("the JSON has %+v", r)
	}
	report := filepath.Join(t.TempDir(), "report")
	invoke(t, "", "doctor", dist, "--fail-on", "no-unwind-tables", "--format", "json", "-o", report)
	if got := contentOf(t, report); !strings.HasSuffix(got, `"skipped":[],"other_files":1}`+"\n") {
		t.Errorf("a failed check wrote %s", got)
	}
	for _, path := range []string{dist, fp} {
		env := &environment{stdout: goneReader{}, stderr: new(strings.Builder)}
		if status := run(env, []string{"unspool", "doctor", path, "--fail-on", "no-unwind-tables"}); status == exitOK {
			t.Errorf("%s passes if nothing reads the report", path)
		}
	}
}

// A goneReader is a pipe whose reader has exited.
type goneReader struct{}

func (goneReader) Write([]byte) (int, error) { return 0, os.NewSyscallError("write", syscall.EPIPE) }
