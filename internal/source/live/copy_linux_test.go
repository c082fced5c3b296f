package live_test

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"example.com/unspool/capture"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
)

// startThreads runs testdata/threads.c, and returns its process ID.
func startThreads(t *testing.T, args ...string) int {
	testenv.Host(t)
	program := filepath.Join(t.TempDir(), "threads")
	testenv.Run(t, "testdata", testenv.Tool(t, "gcc"), "-pthread", "-o", program, "threads.c")
	cmd := testenv.Command(t, "", append([]string{program}, args...)...)
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return cmd.Process.Pid
}

// readCalls returns how many read calls this process has made.
func readCalls(t *testing.T) int {
	counters, _ := os.ReadFile("/proc/self/io")
	match := regexp.MustCompile(`syscr: (\d+)`).FindSubmatch(counters)
	if match == nil {
		t.Skip("the kernel keeps no /proc/self/io")
	}
	n, _ := strconv.Atoi(string(match[1]))
	return n
}

// The sleep stands for a busy host, on which everything takes longer.
func TestALongStopReadsNoMoreOfProc(t *testing.T) {
	const idle = 500
	pid := startThreads(t, strconv.Itoa(idle))
	stopped := 0
	before := readCalls(t)
	err := ptrace.Stop(t.Context(), pid, func(threads []ptrace.Thread) error {
		stopped = len(threads)
		time.Sleep(300 * time.Millisecond)
		return nil
	})
	reads := readCalls(t) - before
	if err != nil || stopped != idle+1 || reads > 6*idle {
		t.Errorf("%d reads for %d threads: %v", reads, stopped, err)
	}
}

func TestExecDuringTheAttachIsRetried(t *testing.T) {
	pid := startThreads(t, "8", "again")
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	for i := range 150 {
		r, err := capture.Process(t.Context(), pid, store, nil)
		if err != nil {
			t.Fatalf("attach %d: %v", i, err)
		}
		_ = r.Close()
		// Let it get on, so that each attach meets it at another point.
		time.Sleep(time.Duration(i%30) * 100 * time.Microsecond)
	}
}

// The kernel refuses a main thread that an execve has killed, and by then its ID is
// that of the new program, which could be traced.
func TestAnExecIsNotTakenForARefusal(t *testing.T) {
	pid := startThreads(t, "8", "again")
	for i := range 300 {
		err := ptrace.Stop(t.Context(), pid, func([]ptrace.Thread) error { return nil })
		if errors.Is(err, fs.ErrPermission) {
			t.Fatalf("attach %d: %v", i, err)
		}
		time.Sleep(time.Duration(i%30) * 100 * time.Microsecond)
	}
}
