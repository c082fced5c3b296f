package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// childGrace is how long the command gets to exit, after Ctrl-C and again after SIGTERM.
const childGrace = 2 * time.Second

// collectTime is enough to collect a command that has already exited.
const collectTime = 100 * time.Millisecond

// A child is the command that record runs.
type child struct {
	env *environment
	cmd *exec.Cmd
	// endedSampling says that the command's exit is known to have ended the sampling,
	// and interrupted that a signal came.
	endedSampling, interrupted bool
}

// An exitStatus ends the command with that status, and with no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func newChild(env *environment, argv []string) *child {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = env.stdin, env.stdout, env.stderr
	return &child{env: env, cmd: cmd}
}

func (c *child) start() (*os.Process, error) {
	// We ignore SIGPIPE, and a child would inherit that. It does not inherit a handler.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := c.cmd.Start()
	if notFound, ok := errors.AsType[*exec.Error](err); ok {
		err = notFound.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start it: %w", cause(err))
	}
	return c.cmd.Process, nil
}

// finish waits for the child, ends it if it has outlived the sampling, and returns
// how it exited. A child that we ended counts as a success.
func (c *child) finish() error {
	if c.cmd.Process == nil {
		return nil
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = c.cmd.Wait() // ProcessState has the result.
	}()
	exitsWithin := func(limit time.Duration) bool {
		select {
		case <-exited:
			return true
		case <-time.After(limit):
			return false
		}
	}
	switch {
	case c.endedSampling:
		<-exited
	case c.interrupted && exitsWithin(childGrace):
		// The terminal has sent it Ctrl-C too.
	case exitsWithin(collectTime):
		// It exited by itself, and --duration passed while its last stacks were being named.
	default:
		_ = c.cmd.Process.Signal(syscall.SIGTERM) // It may have exited just now.
		if !exitsWithin(childGrace) {
			c.env.warnf("process %d has not ended at SIGTERM, and runs on", c.cmd.Process.Pid)
		}
		return nil
	}
	return statusOf(c.cmd.ProcessState)
}

// statusOf follows the shell, for which a death by signal n is the status 128+n.
func statusOf(state *os.ProcessState) error {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	if state.Success() {
		return nil
	}
	return exitStatus(state.ExitCode())
}
