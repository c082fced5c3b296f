package main

import (
	"errors"
	"io"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

func TestInterruptedPipeWritesWhatWasRead(t *testing.T) {
	testenv.Host(t)
	if signal.Ignored(syscall.SIGINT) {
		t.Skip("in a background job, the command would ignore the interrupt too")
	}
	f := callsFixture(t)
	for _, writerEnds := range []bool{true, false} {
		cmd := testenv.Command(t, t.TempDir(), testenv.Unspool(t), "stack", "-q", "--format", "folded", "-", "--exe", f.Program)
		var stdout strings.Builder
		cmd.Stdout = &stdout
		stdin, err := cmd.StdinPipe()
		must(t, err, cmd.Start())
		// This is more than a pipe holds, so the command is reading by the end of it.
		_, err = io.WriteString(stdin, repeated(t, f, 2000))
		must(t, err, cmd.Process.Signal(syscall.SIGINT))
		if writerEnds {
			_, err = io.WriteString(stdin, repeated(t, f, 1000))
			must(t, err, stdin.Close())
		}
		want := map[bool]string{true: " 3000\n", false: " 2000\n"}[writerEnds]
		err = cmd.Wait()
		if !strings.HasSuffix(stdout.String(), want) {
			t.Errorf("got %q, want a count of %q", &stdout, want)
		}
		// If the input ends by itself, the command may be done before it takes the signal.
		exit, failed := errors.AsType[*exec.ExitError](err)
		diedOfIt := failed && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGINT
		if !diedOfIt && (failed || !writerEnds) {
			t.Errorf("it ended with %v", err)
		}
	}
}
