package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/cause"
	"example.com/unspool/internal/testing/testenv"
)

func TestHungProcess(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -pthread locks.c")
	c := w.start("./prog")
	stacks := collectStacks(t, unspool.Process(t.Context(), c.pid, reportOptions(t)))
	w.wantWaits(stacks)

	var grouper unspool.Grouper
	for _, s := range stacks {
		grouper.Add(s)
	}
	var counts []int
	for _, s := range grouper.Stacks() {
		counts = append(counts, s.Group.Count)
	}
	// Five threads are idle and three are in the ring. How the others fold depends on libc.
	if !slices.IsSorted(counts) || !slices.Equal(counts[len(counts)-2:], []int{3, 5}) {
		t.Errorf("got groups of %v", counts)
	}

	stack := func(args ...string) string {
		return testenv.Run(t, w.dir, append([]string{testenv.Unspool(t), "stack", "--pid", fmt.Sprint(c.pid)}, args...)...)
	}
	if text := stack("--group"); strings.Count(text, "Deadlock: ") != 4 || !strings.Contains(text, "5 threads: ") {
		t.Errorf("--group gives\n%s", text)
	}
	text := stack("--thread", "idle", "--thread", fmt.Sprint(stacks[1].TID))
	if strings.Count(text, "Thread ") != 6 || strings.Count(text, "Command: ./prog\n") != 1 {
		t.Errorf("--thread gives\n%s", text)
	}
	if text := stack("--crashed"); text != "" {
		t.Errorf("--crashed gives\n%s", text)
	}
}

func TestProcessThatHangsInItsCrashHandler(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -pthread causes.c")
	for _, d := range []death{
		{"read-only hangs", 11, "SEGV_ACCERR", cause.ReadOnly, "", inStore},
		{"assert hangs", 6, "SI_TKILL", "", asserted, inCheck},
	} {
		c := w.start(strings.Fields("./prog " + d.args)...)
		// The thread must have stopped moving, as it is copied twice.
		c.await("State", "S")
		opts := reportOptions(t)
		opts.OnlyCrashed = true
		stacks := collectStacks(t, unspool.Process(t.Context(), c.pid, opts))
		if len(stacks) != 1 {
			t.Fatalf("%s: %d threads have crashed", d.args, len(stacks))
		}
		d.check(t, stacks[0], w.announced())
		c.await("State", "S")
		r, err := capture.Process(t.Context(), c.pid, opts.Store, nil)
		w.wantSameReportFromSnapshot(stacks, r, err)
	}
}

// A mutex has its owner's ID in the container, and the report has the host's.
func TestDeadlockInAPIDNamespace(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -pthread locks.c")
	unshare := []string{testenv.Tool(t, "unshare"), "--map-root-user", "--pid", "--mount-proc", "--kill-child"}
	if err := testenv.Command(t, w.dir, append(unshare, "true")...).Run(); err != nil {
		testenv.Missing(t, "permission to make a PID namespace")
	}
	parent := w.start(append(unshare, "./prog")...).pid
	pid, err := strconv.Atoi(strings.TrimSpace(w.run(fmt.Sprint("pgrep -P ", parent))))
	if err != nil {
		t.Fatal(err)
	}
	deadlocked, behindMain := 0, 0
	for _, s := range collectStacks(t, unspool.Process(t.Context(), pid, reportOptions(t))) {
		switch {
		case s.WaitsFor == nil:
		case s.WaitsFor.Deadlock:
			deadlocked++
		case s.WaitsFor.Owner == pid:
			behindMain++
		}
	}
	if deadlocked != 4 || behindMain != 3 {
		t.Errorf("%d threads are deadlocked and %d wait for the main thread, want 4 and 3", deadlocked, behindMain)
	}
}
