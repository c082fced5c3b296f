package main

import (
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// An outcome is what a user sees of one run.
type outcome struct {
	stdout, stderr string
	status         int
}

// invoke runs the command in this process, which works on any host.
func invoke(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	t.Setenv("DEBUGINFOD_URLS", "")
	var stdout, stderr strings.Builder
	status := run(&environment{strings.NewReader(stdin), &stdout, &stderr}, append([]string{"unspool"}, args...))
	return outcome{stdout.String(), stderr.String(), status}
}

// succeed returns the output of a run that must succeed.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	got := invoke(t, "", args...)
	if got.status != exitOK {
		t.Fatalf("unspool %q: %+v", args, got)
	}
	return got.stdout
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// place writes a file in dir and returns its path.
func place(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func callsFixture(t *testing.T) testbins.Fixture { return testbins.Get(t, machine.AMD64, "calls-gcc") }

func TestHelpAndVersion(t *testing.T) {
	for _, arg := range []string{"--help", "-h", "help"} {
		got := succeed(t, arg)
		for _, name := range []string{"stack", "snapshot", "doctor", "addr2line", "cfi"} {
			if !strings.Contains(got, "\n  "+name+" ") {
				t.Errorf("%s does not list %s:\n%s", arg, name, got)
			}
		}
	}
	for _, c := range commands {
		got := succeed(t, c.name, "--help")
		if !strings.Contains(got, "unspool "+c.name) || got != succeed(t, "help", c.name) {
			t.Errorf("the help of %s is\n%s", c.name, got)
		}
	}
	if got := succeed(t, "--version"); !strings.HasPrefix(got, "unspool ") || strings.Count(got, "\n") != 1 {
		t.Errorf("--version prints %q", got)
	}
	if got := invoke(t, ""); got.status != exitUsage || got.stdout != "" || !strings.Contains(got.stderr, "Usage:") {
		t.Errorf("with no arguments: %+v", got)
	}
}

// The reference lists exactly the flags that there are.
func TestFlagsAreDocumented(t *testing.T) {
	flagsIn := func(text, linePrefix string) (flags []string) {
		for line := range strings.Lines(text) {
			if _, rest, ok := strings.Cut(line, "--"); ok && strings.HasPrefix(strings.TrimSpace(line), linePrefix) {
				flags = append(flags, strings.FieldsFunc(rest, func(r rune) bool { return r == ' ' || r == '`' })[0])
			}
		}
		slices.Sort(flags)
		return slices.Compact(flags)
	}
	help := succeed(t, "stack", "--help") + succeed(t, "snapshot", "--help") + succeed(t, "doctor", "--help")
	manual := contentOf(t, filepath.Join(testenv.Root(t), "docs", "command.md"))
	if have, documented := flagsIn(help, "-"), flagsIn(manual, "| `-"); !slices.Equal(have, documented) {
		t.Errorf("the flags are\n%v, and docs/command.md has\n%v", have, documented)
	}
}

func TestErrorsAreOneLine(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	program := contentOf(t, f.Program)
	var packed strings.Builder
	zw := gzip.NewWriter(&packed)
	if _, err := zw.Write([]byte(program)); err != nil || zw.Close() != nil {
		t.Fatal("cannot compress the fixture")
	}
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"stak"}, exitUsage, `unknown command "stak"`},
		{[]string{"--pid", "1", "stack"}, exitUsage, "a command must come before --pid"},
		{[]string{f.Snapshot}, exitUsage, "must come before the file"},
		{[]string{"cfi", place(t, dir, "calls.o", program[:16]+"\x01"+program[17:])}, exitFailure, "an object file"},
		{[]string{"cfi", f.Program, "0"}, exitFailure, "no call frame information covers"},
		{[]string{"doctor", place(t, dir, "calls.gz", packed.String())}, exitFailure, "uncompressed"},
		{[]string{"stack"}, exitUsage, "nothing to read"},
		{[]string{"stack", f.Program, f.Snapshot}, exitUsage, "--exe"},
		{[]string{"stack", f.Snapshot, "--pid", "1"}, exitUsage, "not both"},
		{[]string{"stack", "--pid", "0"}, exitUsage, "not a process ID"},
		{[]string{"stack", "--pid", "me"}, exitUsage, "--pid"},
		{[]string{"stack", "--bogus", f.Snapshot}, exitUsage, "--bogus (see 'unspool stack --help')"},
		{[]string{"stack", "--format", "xml", f.Snapshot}, exitUsage, "text, json, folded, pprof, top or flamegraph"},
		{[]string{"doctor", "--format", "folded", f.Snapshot}, exitUsage, "text or json"},
		{[]string{"stack", "--methods", "cfi,guess", f.Snapshot}, exitUsage, `"guess" is not`},
		{[]string{"stack", "--methods", "", f.Snapshot}, exitUsage, "frame-pointer"},
		{[]string{"stack", "--max-frames", "0", f.Snapshot}, exitUsage, "at least 1"},
		{[]string{"snapshot", "--stack-bytes", "9", f.Snapshot}, exitUsage, "goes with --pid"},
		{[]string{"stack", filepath.Join(dir, "no\x1b[2Jne")}, exitFailure, `no\x1b[2Jne`},
		{[]string{"stack", f.Program}, exitFailure, f.Program},
		{[]string{"stack", dir}, exitFailure, dir},
		{[]string{"stack", "-"}, exitFailure, "standard input: empty"},
		{[]string{"doctor", place(t, dir, "notes", "hello\n")}, exitFailure, "notes"},
		{[]string{"doctor", place(t, dir, "cut", program[:70])}, exitFailure, "cut"},
		{[]string{"stack", "--exe", filepath.Join(dir, "gone"), f.Snapshot}, exitFailure, "gone"},
		{[]string{"stack", "--sysroot", f.Program, f.Snapshot}, exitFailure, "not a folder"},
		{[]string{"stack", "-o", filepath.Join(dir, "no", "out"), f.Snapshot}, exitFailure, "cannot write " + filepath.Join(dir, "no", "out")},
		{[]string{"stack", "-o", place(t, dir, "app", program), f.Snapshot}, exitUsage, "would overwrite an ELF file"},
		{[]string{"stack", "-o", dir, f.Snapshot}, exitFailure, "cannot write " + dir},
	} {
		got := invoke(t, "", c.args...)
		if got.status != c.status || got.stdout != "" || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, c.want) {
			t.Errorf("%q: want status %d and one line with %q, got %+v", c.args, c.status, c.want, got)
		}
	}
}

func TestMistypedDebugDirIsAWarning(t *testing.T) {
	gone := filepath.Join(t.TempDir(), "gone")
	got := invoke(t, "", "stack", "-q", "--debug-dir", gone, callsFixture(t).Snapshot)
	if got.status != exitOK || got.stdout == "" || !strings.HasPrefix(got.stderr, "unspool: warning: --debug-dir "+gone) {
		t.Errorf("%+v", got)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
