package ptrace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stopTimeout is the wait for a thread that needs only to be scheduled.
	stopTimeout = 5 * time.Second
	// diskSleepTimeout is the wait for one in an uninterruptible sleep. It stops
	// only when it wakes, which may be never, and the others stand still meanwhile.
	diskSleepTimeout = 100 * time.Millisecond
	// reapInterval is how often the tracing thread is checked for being held up
	// by an execve.
	reapInterval = 5 * time.Millisecond

	maxThreads = 1 << 20
)

// ErrChanged reports that threads were lost while the process was being stopped,
// which happens when one of them calls execve or exit. Another attempt may succeed.
var ErrChanged = errors.New("it was starting another program, or exiting")

// A Thread is a thread of a process that is being stopped.
type Thread struct {
	TID     int
	Stopped bool // false if it could not be woken in time
	Signal  int  // the signal that it was about to take, and takes on resuming
}

// Stop calls fn while the threads of pid are stopped. Only that call of fn may
// ask for their registers.
//
// The tracing is done by an operating system thread that ends afterwards. That
// makes the kernel let go of whatever cannot be detached: a thread that never
// stopped, or one that died.
func Stop(ctx context.Context, pid int, fn func([]Thread) error) error {
	t := &tracer{pid: pid, seized: map[int]*Thread{}}
	done := make(chan error, 1)
	onDisposableThread(func() {
		t.tracingTID = unix.Gettid()
		done <- t.run(ctx, fn)
	})
	tick := time.Tick(reapInterval)
	var lastSeizing int64
	for {
		select {
		case err := <-done:
			t.awaitRelease()
			return err
		case <-tick:
			seizing := t.seizing.Load()
			if seizing != 0 && seizing == lastSeizing && t.isAsleep() {
				t.reap()
			}
			lastSeizing = seizing
		}
	}
}

// onDisposableThread runs fn on a thread that the runtime ends when fn returns,
// which it does to any locked thread but the main one.
func onDisposableThread(fn func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// While this goroutine holds the main thread, the next cannot get it.
			onDisposableThread(fn)
			runtime.UnlockOSThread()
			close(locked)
			return
		}
		close(locked)
		fn()
	}()
	<-locked
}

// A tracer is one attempt to stop a process. Its methods run on the tracing
// thread, except for isAsleep, reap and awaitRelease.
type tracer struct {
	pid           int
	tracingTID    int
	stillAttached bool         // some thread could not be detached
	witness       *Thread      // the first that stopped; see checkUnchanged
	seizing       atomic.Int64 // the thread for which PTRACE_SEIZE is under way, or 0

	mu     sync.Mutex // orders changes to seized with reap
	seized map[int]*Thread
}

func (t *tracer) run(ctx context.Context, fn func([]Thread) error) error {
	defer t.detach()
	if err := t.stopAll(ctx); err != nil {
		return err
	}
	var threads []Thread
	for _, tid := range slices.Sorted(maps.Keys(t.seized)) {
		th := t.seized[tid]
		th.poll() // It may have stopped since await gave up on it.
		if th.Stopped || Alive(t.pid, tid) {
			threads = append(threads, *th)
		}
	}
	if len(threads) == 0 {
		return ErrGone
	}
	err := fn(threads)
	return cmp.Or(t.checkUnchanged(), err)
}

// checkUnchanged returns ErrChanged if the threads have been killed. Nothing else
// ends a stop, and both execve and exit kill all threads but their own, so it is
// enough to look at one.
func (t *tracer) checkUnchanged() error {
	if t.witness == nil {
		return nil
	}
	if _, err := signalInfo(t.witness.TID); err != nil {
		return ErrChanged
	}
	return nil
}

// stopAll stops threads until it finds no new one, as a thread can start others
// until it is stopped.
func (t *tracer) stopAll(ctx context.Context) error {
	for {
		fresh, err := t.seizeNew()
		if err != nil {
			return err
		}
		if err := t.await(ctx, fresh); err != nil {
			return err
		}
		if len(fresh) == 0 {
			return nil
		}
	}
}

// seizeNew asks the threads that are not yet traced to stop. Unlike
// PTRACE_ATTACH, this sends no SIGSTOP that could be left behind.
func (t *tracer) seizeNew() (fresh []*Thread, err error) {
	tids, err := Threads(t.pid)
	if err != nil {
		return nil, err
	}
	for _, tid := range tids {
		if t.seized[tid] != nil {
			continue
		}
		if len(t.seized) == maxThreads {
			return nil, fmt.Errorf("more than the limit of %d threads", maxThreads)
		}
		th, err := t.seize(tid)
		if err != nil {
			return nil, err
		}
		if th != nil {
			fresh = append(fresh, th)
		}
	}
	// A seized thread still runs, so the pause starts only here.
	for _, th := range fresh {
		// This fails only if the thread has exited, which await sees.
		_ = unix.PtraceInterrupt(th.TID)
	}
	return fresh, nil
}

// seize starts to trace a thread. It returns nil, nil for one that has exited.
func (t *tracer) seize(tid int) (*Thread, error) {
	t.seizing.Store(int64(tid))
	var before *image
	if tid == t.pid {
		before = openImage(tid)
		defer before.close()
	}
	err := unix.PtraceSeize(tid)
	t.seizing.Store(0)
	switch {
	case err == nil:
	case errors.Is(err, unix.ESRCH) || !Alive(t.pid, tid):
		return nil, nil
	case Status(tid, "TracerPid") == strconv.Itoa(t.tracingTID):
		// A thread that we hold has called execve, and so taken the main thread's ID.
		t.stillAttached = true
		return nil, ErrChanged
	case before != nil && before.wasReplaced():
		// The request waited for an execve, and was refused because that had killed the
		// main thread. The thread that is alive under its ID now is another.
		return nil, ErrChanged
	default:
		return nil, Refusal(tid, err)
	}
	th := &Thread{TID: tid}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seized[tid] = th
	return th, nil
}

// await polls until each thread has stopped or exited, or has had its time. It
// does not use wait4, whose reports go to any thread of this process that is
// waiting for a child, and which would take a child's exit status from it.
//
// It waits for one thread at a time, while the others stop too. Going over them
// all in rounds would cost threads times rounds, and take the processor from them.
func (t *tracer) await(ctx context.Context, threads []*Thread) error {
	start := time.Now()
	for _, th := range threads {
		if err := t.awaitOne(ctx, th, start); err != nil {
			return err
		}
		if th.Stopped && t.witness == nil {
			t.witness = th
		}
	}
	return ctx.Err()
}

// awaitOne waits for a thread that was asked to stop at the time start.
func (t *tracer) awaitOne(ctx context.Context, th *Thread, start time.Time) error {
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		th.poll()
		if th.Stopped {
			return nil
		}
		if err := cmp.Or(ctx.Err(), t.checkUnchanged()); err != nil {
			return err
		}
		// Nearly every thread stops sooner than its state could be read.
		if waited := time.Since(start); waited > time.Millisecond {
			state := threadState(t.pid, th.TID)
			if state.exited() || waited > patienceFor(state) {
				return nil
			}
			// After an execve the ID is another thread's, which we do not trace.
			if unix.PtraceInterrupt(th.TID) != nil {
				return ErrChanged
			}
		}
		time.Sleep(pause)
	}
}

// patienceFor returns how long a thread that has not stopped is worth waiting for.
func patienceFor(s state) time.Duration {
	if s == stateDiskSleep {
		return diskSleepTimeout
	}
	return stopTimeout
}

// poll sets Stopped and Signal if the thread has stopped, which is when its signal
// information can be read. See "Group-stop" and "PTRACE_EVENT stops" in ptrace(2).
func (th *Thread) poll() {
	if th.Stopped {
		return
	}
	info, err := signalInfo(th.TID)
	if err != nil {
		return
	}
	th.Stopped = true
	// Any other stop is for a signal on its way, which detaching must pass on.
	isEventStop := info.Code == info.Signo|unix.PTRACE_EVENT_STOP<<8
	if !isEventStop {
		th.Signal = int(info.Signo)
	}
}

// detach resumes every thread that it can. Only a stopped one can be detached.
func (t *tracer) detach() {
	for _, th := range t.seized {
		th.poll()
		if !th.Stopped {
			t.stillAttached = true
			continue
		}
		if err := detach(th.TID, th.Signal); err != nil {
			t.stillAttached = true
		}
	}
}

// isAsleep tells a tracing thread that is blocked from one that only waits for a
// processor, for whose sake reap would read /proc over and over on a busy host.
func (t *tracer) isAsleep() bool { return threadState(os.Getpid(), t.tracingTID) != stateRunning }

// reap collects the threads that died while traced. A thread that calls execve
// waits for that, holding a lock that PTRACE_SEIZE needs, so it cannot be left
// to the tracing thread.
func (t *tracer) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for tid := range t.seized {
		if tid != t.pid && threadState(t.pid, tid) == stateZombie {
			_, _ = unix.Wait4(tid, nil, unix.WALL|unix.WNOHANG, nil)
		}
	}
}

// awaitRelease waits for the tracing thread to end, if it still holds anything.
func (t *tracer) awaitRelease() {
	if !t.stillAttached {
		return
	}
	task := taskPath(os.Getpid(), t.tracingTID, "")
	for start := time.Now(); time.Since(start) < stopTimeout; {
		if _, err := os.Stat(task); errors.Is(err, fs.ErrNotExist) {
			return
		}
		time.Sleep(100 * time.Microsecond)
	}
}
