package e2e

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
)

// These tests are of files and processes that change or go away while they are sampled.

func TestRecordKeepsALibraryThatIsDeletedBeforeItsFirstSample(t *testing.T) {
	dir, store := buildBusy(t), module.NewStore(nil)
	defer func() { _ = store.Close() }()
	cmd := testenv.Command(t, dir, "./busy", "late")
	stdin, pipeErr := cmd.StdinPipe()
	r, err := capture.RecordCommand(t.Context(), starter(cmd), store, &capture.Options{Frequency: 500})
	if err := errors.Join(pipeErr, err); err != nil {
		t.Fatal(err)
	}
	var deleted, named bool
	err = unspool.NewTracer(nil).TraceEach(t.Context(), r.Samples(), func(s *unspool.Stack) error {
		named = named || calls(s, "in_library")
		if deleted || !calls(s, "in_depth") {
			return nil
		}
		deleted = true
		return errors.Join(os.Remove(filepath.Join(dir, "library.so")), stdin.Close())
	})
	if err := errors.Join(err, r.Close(), cmd.Wait()); err != nil || !named {
		t.Errorf("named: %v, %v", named, err)
	}
}

func TestRecordTakesNoNamesFromAProgramThatWasWrittenOver(t *testing.T) {
	dir := buildBusy(t)
	path := filepath.Join(dir, "busy")
	program, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	cmd := testenv.Command(t, dir, "./busy", "child")
	r, err := capture.RecordCommand(t.Context(), starter(cmd), nil, &capture.Options{Frequency: 500})
	if err != nil {
		t.Fatal(err)
	}
	rebuilt := strings.ReplaceAll(string(program), "in_new_child", "never_called")
	if err := errors.Join(cmd.Wait(), os.WriteFile(path, []byte(rebuilt), 0o777)); err != nil {
		t.Fatal(err)
	}
	all := sampleAll(t, r)
	if len(all) == 0 || slices.ContainsFunc(all, func(s unspool.Stack) bool { return calls(&s, "never_called") }) {
		t.Errorf("of %d stacks, none or a wrong one", len(all))
	}
}

func TestRecordReadsADeletedProgramWithoutPrivilege(t *testing.T) {
	dir := buildBusyForAnotherUser(t)
	asNobody := []string{testenv.Tool(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"}
	target := testenv.Command(t, dir, append(asNobody, "./busy", "long")...)
	startReady(t, target)
	testenv.Run(t, dir, "rm", "busy")
	var out string
	testenv.Eventually(func() bool {
		out = testenv.Run(t, dir, append(asNobody, "./unspool", "record", "-F", "500", "--duration", "0.2", "-p", strconv.Itoa(target.Process.Pid))...)
		return strings.Contains(out, "SELF")
	})
	if !strings.Contains(out, "for_long") {
		t.Errorf("got\n%s", out)
	}
}

func TestRecordRecoversAMappingWhoseRecordWasLost(t *testing.T) {
	cmd := testenv.Command(t, buildBusy(t), testenv.Unspool(t), "record", "-F", "4000", "--format", "text", "./busy", "unheard")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	end := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	defer time.AfterFunc(30*time.Second, end).Stop()
	named := false
	for lines := bufio.NewScanner(stdout); !named && lines.Scan(); {
		named = strings.Contains(lines.Text(), "in_library")
	}
	end()
	_ = cmd.Wait()
	if !named {
		t.Error("no stack is of the library")
	}
}

func TestRecordRefusesAZombie(t *testing.T) {
	cmd := testenv.Command(t, buildBusy(t), "./busy", "nothing")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Wait() }()
	testenv.Eventually(func() bool { return ptrace.Exited(cmd.Process.Pid) })
	if _, err := capture.Record(t.Context(), cmd.Process.Pid, nil, nil); err == nil || !strings.Contains(err.Error(), "it has exited") {
		t.Errorf("got %v", err)
	}
}
