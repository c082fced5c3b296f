package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/testing/testenv"
)

func alternate(t *testing.T, args ...string) *exec.Cmd {
	needSampling(t)
	script := filepath.Join(testenv.Root(t), "internal/testing/e2e/testdata/record/alternate.py")
	python := testenv.File(t, "/usr/bin/python3.11", "python3.11")
	// The shell makes sure that an exec is followed.
	return testenv.Command(t, t.TempDir(), append([]string{"sh", "-c", `sleep 0.1; exec "$@"`, "sh", python, script}, args...)...)
}

func TestRecordGivesThePythonCallersOfTheMoment(t *testing.T) {
	cmd := alternate(t)
	r, err := capture.RecordCommand(t.Context(), starter(cmd), nil, &capture.Options{Frequency: 500, Python: true})
	if err != nil {
		t.Fatal(err)
	}
	right := map[string]int{}
	for _, s := range sampleAll(t, r) {
		for native, caller := range map[string]string{"crc32": "in_a", "adler32": "in_b"} {
			inZlib := slices.ContainsFunc(s.Frames, func(f unspool.Frame) bool { return strings.HasPrefix(f.Function, native) })
			first := slices.IndexFunc(s.Frames, func(f unspool.Frame) bool { return f.Kind == unspool.Interpreted })
			if !inZlib || first < 0 {
				continue
			}
			if s.Frames[first].Function != caller {
				t.Fatalf("%s has the wrong caller:\n%v", native, &s)
			}
			right[s.Frames[first+slices.IndexFunc(s.Frames[first:], func(f unspool.Frame) bool {
				return f.Function == "in_thread" || f.Function == "in_child"
			})].Function]++
		}
	}
	if right["in_thread"] < 20 || right["in_child"] < 20 {
		t.Errorf("of about 100 samples each, these have their Python callers: %v", right)
	}
	// The child's status is 5, and one SIGURG adds 10.
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 15 {
		t.Errorf("got %v, want 15", cmd.ProcessState)
	}
}

func TestTracedProcessKeepsJobControlAndOutlivesTheRecorder(t *testing.T) {
	target := alternate(t, "long")
	startReady(t, target)
	pid := target.Process.Pid
	recorder := testenv.Command(t, "", testenv.Unspool(t), "record", "--python", "-F", "1000", "--format", "json", "--pid", strconv.Itoa(pid))
	startReady(t, recorder)

	// Being stopped at a sample is the same state, but then the thread's time goes on.
	standsStill := func() bool {
		before := testenv.Run(t, "", "cat", "/proc/"+strconv.Itoa(pid)+"/schedstat")
		testenv.Run(t, "", "sleep", "0.2")
		return before == testenv.Run(t, "", "cat", "/proc/"+strconv.Itoa(pid)+"/schedstat")
	}
	_ = target.Process.Signal(syscall.SIGSTOP)
	if !testenv.Eventually(standsStill) {
		t.Error("SIGSTOP does not stop it")
	}
	_ = target.Process.Signal(syscall.SIGCONT)
	if !testenv.Eventually(func() bool { return !standsStill() }) {
		t.Error("SIGCONT does not start it again")
	}

	_, _ = recorder.Process.Kill(), recorder.Wait()
	runsFree := func() bool {
		return strings.HasPrefix(ptrace.Status(pid, "State"), "R") && ptrace.Status(pid, "TracerPid") == "0"
	}
	if !testenv.Eventually(runsFree) {
		t.Errorf("its state is %s", ptrace.Status(pid, "State"))
	}
}
