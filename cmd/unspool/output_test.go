//go:build unix

package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/unspool/internal/testing/testenv"
)

func filesIn(t *testing.T, dir string) int {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	return len(entries)
}

func TestOutputReplacesAFile(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	out := place(t, dir, "out", strings.Repeat("old\n", 1000))
	must(t, os.Chmod(out, 0o660))
	if got := succeed(t, "stack", f.Snapshot, "-o", out); got != "" {
		t.Errorf("standard output has %q", got)
	}
	info, err := os.Stat(out)
	must(t, err)
	if contentOf(t, out) != succeed(t, "stack", f.Snapshot, "-o", "-") || info.Mode().Perm() != 0o660 || filesIn(t, dir) != 1 {
		t.Errorf("mode %v, %d files, content\n%s", info.Mode(), filesIn(t, dir), contentOf(t, out))
	}
}

func TestOutputGoesThroughLinks(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	want := succeed(t, "stack", f.Snapshot)
	// The ".." in the second link is relative to where the first one leads.
	must(t, os.MkdirAll(filepath.Join(dir, "a", "b"), 0o755),
		os.Symlink("a/b", filepath.Join(dir, "short")),
		os.Symlink("../target", filepath.Join(dir, "a", "b", "link")))
	link := filepath.Join(dir, "short", "link")
	for _, state := range []string{"dangling", "existing"} {
		succeed(t, "stack", f.Snapshot, "-o", link)
		if _, err := os.Readlink(link); err != nil || contentOf(t, filepath.Join(dir, "a", "target")) != want {
			t.Errorf("%s link: %v", state, err)
		}
	}
}

func TestOutputIsNeverTheInput(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	snapshot, program := place(t, dir, "in", contentOf(t, f.Snapshot)), place(t, dir, "prog", contentOf(t, f.Program))
	soft, hard := filepath.Join(dir, "soft"), filepath.Join(dir, "hard")
	must(t, os.Symlink("in", soft), os.Link(snapshot, hard))
	for _, command := range []string{"stack", "snapshot", "doctor"} {
		for _, out := range []string{snapshot, soft, hard, program} {
			if got := invoke(t, "", command, snapshot, "--exe", program, "-o", out); got.status != exitUsage || !strings.Contains(got.stderr, "overwrite the input") {
				t.Errorf("%s -o %s: %+v", command, out, got)
			}
		}
	}
	if got := invoke(t, "", "doctor", program, "-o", program); got.status != exitUsage {
		t.Errorf("doctor of a binary: %+v", got)
	}
	stdin, err := os.Open(snapshot)
	must(t, err)
	if status := run(&environment{stdin, io.Discard, io.Discard}, []string{"unspool", "stack", "-", "-o", snapshot}); status != exitUsage {
		t.Errorf("onto standard input: status %d", status)
	}
	must(t, stdin.Close())
	if contentOf(t, snapshot) != contentOf(t, f.Snapshot) || contentOf(t, program) != contentOf(t, f.Program) {
		t.Error("an input was changed")
	}
}

func TestDamagedInputLeavesTheOutput(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	out := place(t, dir, "out", "old")
	for _, command := range []string{"stack", "snapshot", "doctor"} {
		got := invoke(t, repeated(t, f, 500)+"{oops}\n", command, "-", "--exe", f.Program, "-o", out)
		if got.status != exitFailure || contentOf(t, out) != "old" || filesIn(t, dir) != 1 {
			t.Errorf("%s: %+v, %d files", command, got, filesIn(t, dir))
		}
	}
}

// shell runs a script in dir, with the built command as $0 and the fixture's snapshot as $1.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	return testenv.Run(t, dir, testenv.Tool(t, "sh"), "-c", script, testenv.Unspool(t), callsFixture(t).Snapshot)
}

func TestOutputToSpecialFiles(t *testing.T) {
	want := succeed(t, "stack", callsFixture(t).Snapshot)
	for script, want := range map[string]string{
		`"$0" stack "$1" -o /dev/stdout | cat`:                                     want,
		`{ echo a; "$0" stack "$1" -o /dev/stdout; echo b; } >log; cat log`:        "a\n" + want + "b\n",
		`echo a >log; "$0" stack "$1" -o /dev/fd/3 3>>log; cat log`:                "a\n" + want,
		`mkfifo fifo; "$0" stack "$1" -o fifo & cat fifo; wait; test -p fifo`:      want,
		`"$0" stack "$1" >/dev/full 2>log; echo $?; cat log`:                       "1\nunspool: cannot write standard output: no space left on device\n",
		`umask 022; "$0" stack "$1" -o a; "$0" snapshot "$1" -o b; stat -c %a a b`: "644\n600\n",
		// The limit on file size stands in for a full disk.
		`echo old >out; (trap '' XFSZ; ulimit -f 0; "$0" stack "$1" -o out 2>&1); ls -A; cat out`: "unspool: cannot write out: file too large\nout\nold\n",
	} {
		if got := shell(t, t.TempDir(), script); got != want {
			t.Errorf("%s\ngot %q\nwant %q", script, got, want)
		}
	}
	// Only once a FIFO has been seen to survive is a device put to the test.
	if !t.Failed() {
		shell(t, t.TempDir(), `"$0" stack "$1" -o /dev/null && test -c /dev/null`)
	}
}

func TestInterruptLeavesTheOutput(t *testing.T) {
	testenv.Host(t)
	f := callsFixture(t)
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if signal.Ignored(sig) { // in a background job; the command would inherit that
			continue
		}
		dir := t.TempDir()
		out := place(t, dir, "out", "old")
		cmd := testenv.Command(t, dir, testenv.Unspool(t), "stack", "-", "--exe", f.Program, "-o", "out")
		stdin, err := cmd.StdinPipe()
		must(t, err, cmd.Start())
		_, err = io.WriteString(stdin, repeated(t, f, 2000))
		must(t, err)
		for deadline := time.Now().Add(time.Minute); filesIn(t, dir) < 2; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the command never began to write")
			}
		}
		must(t, cmd.Process.Signal(sig))
		exit, ok := errors.AsType[*exec.ExitError](cmd.Wait())
		if !ok || exit.Sys().(syscall.WaitStatus).Signal() != sig || contentOf(t, out) != "old" || filesIn(t, dir) != 1 {
			t.Errorf("%v: ended with %v, leaving %d files", sig, exit, filesIn(t, dir))
		}
	}
}

func TestClosedPipeEndsQuietly(t *testing.T) {
	testenv.Host(t)
	f := callsFixture(t)
	for _, command := range []string{"stack", "snapshot"} {
		cmd := testenv.Command(t, t.TempDir(), testenv.Unspool(t), command, "-", "--exe", f.Program)
		var stderr strings.Builder
		cmd.Stdin, cmd.Stderr = strings.NewReader(repeated(t, f, 5000)), &stderr
		stdout, err := cmd.StdoutPipe()
		must(t, err, cmd.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n')
		must(t, err, stdout.Close())
		if err := cmd.Wait(); err != nil || stderr.Len() != 0 {
			t.Errorf("%s: %v, %q", command, err, &stderr)
		}
	}
}
