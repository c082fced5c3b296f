//go:build unix

package main

import (
	"bufio"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

// The built command on a compiled program that waits under 100,000 frames.
func TestRunningProcess(t *testing.T) {
	const depth = 100_000
	dir := t.TempDir()
	program := filepath.Join(dir, "deep")
	testenv.Run(t, "testdata", testenv.Tool(t, "g++"), "-O2", "-g", "-o", program, "deep.cc")
	cmd := testenv.Command(t, dir, program, strconv.Itoa(depth))
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	must(t, err1, err2, cmd.Start())
	_, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	pid := strconv.Itoa(cmd.Process.Pid)
	unspool := func(args ...string) string {
		return testenv.Run(t, dir, append([]string{testenv.Unspool(t)}, args...)...)
	}
	if out, err := testenv.Command(t, dir, testenv.Unspool(t), "snapshot", "--pid", pid, "-o", "saved").CombinedOutput(); err != nil {
		if strings.Contains(string(out), "ptrace_scope") || strings.Contains(string(out), "CAP_SYS_PTRACE") {
			testenv.Missing(t, "permission to use ptrace")
		}
		t.Fatalf("%v: %s", err, out)
	}

	text := unspool("stack", "--pid", pid)
	folded := regexp.MustCompile(`in int game::ping<int>\(int\) at .*deep.cc:10\n.* in game::pong\(int\) at .*deep.cc:15\n` +
		` +\.\.\. .* repeat 49,998 more times\n.*ping.*\n.* in main at .*deep.cc:21\n`)
	if !folded.MatchString(text) || strings.Count(text, "\n") > 20 || strings.Contains(text, "Stack ends") {
		t.Errorf("got\n%.3000s", text)
	}

	for names, want := range map[string]string{"short": "game::pong", "mangled": "_ZN4game4pongEi"} {
		stack := decodeStacks(t, unspool("stack", "--format", "json", "--names", names, "saved"))[0]
		if n := len(slices.DeleteFunc(stack.functions(), func(name string) bool { return name != want })); n != depth/2 || stack.End != "complete" {
			t.Errorf("--names %s: %d frames of %s, ending %s", names, n, want, stack.End)
		}
	}

	report := unspool("doctor", "--pid", pid, "--stack-bytes", "4096")
	if !strings.Contains(report, "1. short-stack-copy broke 1 stack") || !regexp.MustCompile(`all +100% +100% +none +`+regexp.QuoteMeta(program)).MatchString(report) {
		t.Errorf("got\n%s", report)
	}

	// It has been resumed each time, and goes on to end by itself.
	must(t, stdin.Close(), cmd.Wait())
}
