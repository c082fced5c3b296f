package main

import (
	"errors"
	"strings"
	"testing"

	"example.com/unspool"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/testing/testenv"
)

// Sampling may fail once the command has started, or its time may be up only just after the command's exit.
func TestCommandThatDidNotEndTheSampling(t *testing.T) {
	for script, want := range map[string]error{"exit 3": exitStatus(3), "exec sleep 1000": nil} {
		c := newChild(&environment{}, []string{testenv.Tool(t, "sh"), "-c", script})
		process, err := c.start()
		if err != nil {
			t.Fatal(err)
		}
		if want != nil {
			testenv.Eventually(func() bool { return ptrace.Exited(process.Pid) })
		}
		if got := c.finish(); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", script, got, want)
		}
	}
}

func TestRecordAdvisesOnlyFlagsThatItHas(t *testing.T) {
	if got := withAdvice(withRecordAdvice(unspool.ErrNoModule)); strings.Contains(got, "--exe") || !strings.Contains(got, "--files") {
		t.Error(got)
	}
}
