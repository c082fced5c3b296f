package e2e

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

func needSampling(t *testing.T) {
	t.Helper()
	testenv.Host(t)
	r, err := capture.Record(t.Context(), os.Getpid(), nil, nil)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		testenv.Missing(t, "the right to use perf_event_open")
	}
	if err != nil || r.Close() != nil {
		t.Fatal(err)
	}
}

// buildBusy returns a directory that holds the program busy and its library.
func buildBusy(t *testing.T) (dir string) {
	t.Helper()
	needSampling(t)
	dir, gcc := t.TempDir(), testenv.Tool(t, "gcc")
	source := filepath.Join(testenv.Root(t), "internal/testing/e2e/testdata/record/busy.c")
	testenv.Run(t, dir, gcc, "-O1", "-pthread", "-o", "busy", source, "-ldl")
	testenv.Run(t, dir, gcc, "-O1", "-shared", "-fPIC", "-DLIBRARY", "-o", "library.so", source)
	return dir
}

// startReady starts cmd, and returns its standard input once it has printed a line.
func startReady(t *testing.T, cmd *exec.Cmd) io.Closer {
	t.Helper()
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return stdin
}

func starter(cmd *exec.Cmd) func() (*os.Process, error) {
	return func() (*os.Process, error) {
		err := cmd.Start()
		return cmd.Process, err
	}
}

// sampleAll returns the stacks of a recording, and closes it.
func sampleAll(t *testing.T, r *capture.Reader) (all []unspool.Stack) {
	t.Helper()
	err := unspool.NewTracer(nil).TraceEach(t.Context(), r.Samples(), func(s *unspool.Stack) error {
		all = append(all, *s)
		all[len(all)-1].Frames = slices.Clone(s.Frames)
		return nil
	})
	if err := errors.Join(err, r.Close()); err != nil {
		t.Fatal(err)
	}
	return all
}

func calls(s *unspool.Stack, function string) bool {
	return slices.ContainsFunc(s.Frames, func(f unspool.Frame) bool { return f.Function == function })
}

// wantFamily checks the scene "family", each part of which takes 100 ms. On a busy
// virtual machine the kernel's sampling clock and the thread's own may differ by much,
// and samples may be lost. So this finds a part that is missing, and no small error.
func wantFamily(t *testing.T, r *capture.Reader) {
	all := sampleAll(t, r)
	if !slices.IsSortedFunc(all, func(a, b unspool.Stack) int { return int(a.Time - b.Time) }) {
		t.Error("the samples are not in time order")
	}
	for _, part := range []string{"in_old_thread", "in_new_thread", "in_old_child", "in_new_child", "in_depth", "in_library"} {
		var spent time.Duration
		for _, s := range all {
			if calls(&s, part) && s.End.Reason == unwind.Complete && s.Name == "busy" {
				spent += time.Duration(s.Weight)
			}
		}
		if spent+time.Duration(r.Lost())*2*time.Millisecond < 50*time.Millisecond {
			t.Errorf("whole stacks in %s took %v of 100 ms, and %d samples were lost", part, spent, r.Lost())
		}
	}
}

func TestRecordCommandFollowsThreadsChildrenAndLibraries(t *testing.T) {
	cmd, store := testenv.Command(t, buildBusy(t), "./busy", "family"), module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.RecordCommand(t.Context(), starter(cmd), store, &capture.Options{Frequency: 500})
	if err != nil {
		t.Fatal(err)
	}
	wantFamily(t, r)
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

func TestRecordTakesInWhatAProcessAlreadyHas(t *testing.T) {
	cmd, store := testenv.Command(t, buildBusy(t), "./busy", "family"), module.NewStore(nil)
	defer func() { _ = store.Close() }()
	stdin := startReady(t, cmd)
	r, err := capture.Record(t.Context(), cmd.Process.Pid, store, &capture.Options{Frequency: 500})
	if err := errors.Join(err, stdin.Close()); err != nil {
		t.Fatal(err)
	}
	wantFamily(t, r)
}

func TestRecordNamesKernelFramesWhereItMay(t *testing.T) {
	cmd := testenv.Command(t, buildBusy(t), "./busy", "kernel")
	var warnings []error
	opts := &capture.Options{Frequency: 500, Warn: func(err error) { warnings = append(warnings, err) }}
	r, err := capture.RecordCommand(t.Context(), starter(cmd), nil, opts)
	if err != nil {
		t.Fatal(err)
	}
	all := sampleAll(t, r)
	_ = cmd.Wait()
	if len(all) == 0 || all[0].Event == "cpu-clock:u" || len(warnings) > 0 {
		t.Skipf("this user may not see the kernel: %v", warnings)
	}
	if !slices.ContainsFunc(all, func(s unspool.Stack) bool { return calls(&s, "vfs_read") && calls(&s, "main") }) {
		t.Errorf("no stack leads from main to vfs_read, such as\n%v", &all[len(all)/2])
	}
}

func TestSamplesThatAreNotReadAreCountedAsLost(t *testing.T) {
	cmd := testenv.Command(t, buildBusy(t), "./busy", "long")
	cmd.Env = append(cmd.Env, "BALLAST="+strings.Repeat("x", 60<<10)) // It makes each stack copy large.
	startReady(t, cmd)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var warning string
	r, err := capture.Record(ctx, cmd.Process.Pid, nil, &capture.Options{Frequency: 5000, Warn: func(err error) { warning += err.Error() }})
	if err != nil {
		t.Fatal(err)
	}
	lostSome := testenv.Eventually(func() bool { return r.Lost() > 0 })
	cancel()
	if all := sampleAll(t, r); !lostSome || len(all) == 0 || !strings.Contains(warning, "were lost") {
		t.Errorf("%d samples, %d lost, and the warning %q", len(all), r.Lost(), warning)
	}
}

func TestRecordLeavesTheCommandItsStreamsAndStatus(t *testing.T) {
	dir := buildBusy(t)
	// Under an ignored SIGPIPE, yes would complain of its closed pipe.
	cmd := testenv.Command(t, dir, testenv.Unspool(t), "record", "-q", "-F", "500", "sh", "-c", "cat; yes | head -1; exec ./busy child 7")
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader("in\n"), &stderr
	out, _ := cmd.Output()
	if cmd.ProcessState.ExitCode() != 7 || !strings.HasPrefix(string(out), "in\ny\ncpu-clock") || !strings.Contains(string(out), "%  in_new_child") || strings.Contains(stderr.String(), "yes") {
		t.Errorf("%v\n%s%s", cmd.ProcessState, out, &stderr)
	}
}

func TestRecordExplainsAFailedOrShortCommand(t *testing.T) {
	dir := buildBusy(t)
	for args, want := range map[string]struct {
		status  int
		message string
	}{
		"-o kept.html ./absent":      {1, "./absent: cannot start it: no such file or directory"},
		"-o kept.html absent":        {1, "absent: cannot start it: executable file not found"},
		"-o kept.html --pid 4194305": {1, "process 4194305: no such process"},
		"-o kept.svg ./busy":         {2, "does not tell the format"},
		"-F 1 ./busy nothing 3":      {3, "no samples"},
	} {
		kept := filepath.Join(dir, "kept.html")
		if err := os.WriteFile(kept, []byte("old"), 0o666); err != nil {
			t.Fatal(err)
		}
		cmd := testenv.Command(t, dir, append([]string{testenv.Unspool(t), "record"}, strings.Fields(args)...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		_ = cmd.Run()
		content, _ := os.ReadFile(kept)
		if got := stderr.String(); cmd.ProcessState.ExitCode() != want.status || !strings.Contains(got, want.message) || strings.Count(got, "\n") != 1 || string(content) != "old" {
			t.Errorf("%s: %v, %q, and the file holds %.20q", args, cmd.ProcessState, got, content)
		}
	}
}

func TestInterruptWritesTheProfileAndEndsTheCommand(t *testing.T) {
	dir := buildBusy(t)
	cmd := testenv.Command(t, dir, testenv.Unspool(t), "record", "-F", "500", "-o", "cpu.pprof", "./busy", "long")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	start := time.Now()
	startReady(t, cmd)
	if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGINT); err != nil { // as a terminal does
		t.Fatal(err)
	}
	_ = cmd.Wait()
	data, err := os.ReadFile(filepath.Join(dir, "cpu.pprof"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := profile.ParseData(data)
	if err != nil || !strings.Contains(p.String(), "in_depth") || p.Period != 2e6 || p.TimeNanos < start.UnixNano() || cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("%v, %v:\n%v", cmd.ProcessState, err, p)
	}
}

func TestProcessRunsOnAfterRecordEndsOrIsKilled(t *testing.T) {
	dir := buildBusy(t)
	target := testenv.Command(t, dir, "./busy", "long")
	startReady(t, target)
	pid := strconv.Itoa(target.Process.Pid)

	sampled := testenv.Eventually(func() bool {
		return strings.Contains(testenv.Run(t, dir, testenv.Unspool(t), "record", "-F", "500", "--duration", "0.2", "--pid", pid), "for_long")
	})
	killed := testenv.Command(t, dir, testenv.Unspool(t), "record", "-F", "2000", "--format", "json", "--pid", pid)
	startReady(t, killed)
	_, _ = killed.Process.Kill(), killed.Wait()
	if state := ptrace.Status(target.Process.Pid, "State"); !sampled || !strings.HasPrefix(state, "R") {
		t.Errorf("sampled: %v; its state is %s", sampled, state)
	}
}

// buildBusyForAnotherUser returns a directory in which any user can run busy and unspool.
func buildBusyForAnotherUser(t *testing.T) string {
	t.Helper()
	dir := buildBusy(t)
	paranoid, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	if os.Geteuid() != 0 || string(paranoid) != "2\n" {
		t.Skip("needs root, to become another user, and kernel.perf_event_paranoid=2")
	}
	// The other user must be able to reach both programs.
	testenv.Run(t, dir, "cp", testenv.Unspool(t), "unspool")
	testenv.Run(t, dir, "chmod", "a+rx", "..", ".", "unspool", "busy")
	return dir
}

func TestRecordNeedsNoPrivilege(t *testing.T) {
	dir := buildBusyForAnotherUser(t)
	cmd := testenv.Command(t, dir, testenv.Tool(t, "prlimit"), "--memlock=65536", testenv.Tool(t, "setpriv"), "--reuid=65534", "--regid=65534",
		"--clear-groups", "./unspool", "record", "-F", "200", "--format", "folded", "./busy", "child")
	forbidden := filepath.Join(dir, "cache")
	if err := os.Mkdir(forbidden, 0o700); err != nil {
		t.Fatal(err)
	}
	cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+forbidden)
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), ";main;in_new_child") || strings.Contains(string(out), "permission denied") {
		t.Errorf("%v\n%s", err, out)
	}
}
