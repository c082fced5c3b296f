package ptrace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A thread in an uninterruptible sleep stops only when it wakes, which may
	// be never, and the others are kept waiting meanwhile.
	sleepPatience = 100 * time.Millisecond
	// Any other needs only to be scheduled.
	patience = 5 * time.Second

	maxThreads = 1 << 20
)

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
		t.self = unix.Gettid()
		done <- t.run(ctx, fn)
	})
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case err := <-done:
			t.awaitRelease()
			return err
		case <-tick:
			t.reap()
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
			onDisposableThread(fn) // while this goroutine keeps it off the main thread
			runtime.UnlockOSThread()
			close(locked)
			return
		}
		close(locked)
		fn()
	}()
	<-locked
}

type tracer struct {
	pid, self int
	leftover  bool // some thread could not be detached

	mu     sync.Mutex // orders changes to seized with reap
	seized map[int]*Thread
}

func (t *tracer) run(ctx context.Context, fn func([]Thread) error) error {
	defer t.detach()
	// Until a thread is stopped it can start others.
	for {
		fresh, err := t.seizeNew()
		if err == nil {
			err = t.await(ctx, fresh)
		}
		if err != nil {
			return err
		}
		if len(fresh) == 0 {
			break
		}
	}
	var threads []Thread
	for _, tid := range slices.Sorted(maps.Keys(t.seized)) {
		if th := t.seized[tid]; th.Stopped || Alive(t.pid, tid) {
			threads = append(threads, *th)
		}
	}
	if len(threads) == 0 {
		return ErrGone
	}
	return fn(threads)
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
		if err := unix.PtraceSeize(tid); err != nil {
			if errors.Is(err, unix.ESRCH) || !Alive(t.pid, tid) {
				continue
			}
			return nil, Refusal(tid, err)
		}
		th := &Thread{TID: tid}
		t.mu.Lock()
		t.seized[tid] = th
		t.mu.Unlock()
		_ = unix.PtraceInterrupt(tid) // fails only if it has exited, which await sees
		fresh = append(fresh, th)
	}
	return fresh, nil
}

// await polls until each thread has stopped or exited, or has had its time. It
// does not use wait4, whose reports go to any thread of this process that is
// waiting for a child, and which would take a child's exit status from it.
func (t *tracer) await(ctx context.Context, waiting []*Thread) error {
	start := time.Now()
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		waited := time.Since(start)
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(th *Thread) bool {
			if th.poll() || waited < time.Millisecond {
				return th.Stopped
			}
			state := threadState(t.pid, th.TID)
			return dead(state) || state == 'D' && waited > sleepPatience || waited > patience
		})
		if err := ctx.Err(); err != nil || len(waiting) == 0 {
			return err
		}
		time.Sleep(pause)
	}
}

// poll reports whether the thread has stopped, which is when its signal
// information can be read. See "Group-stop" and "PTRACE_EVENT stops" in ptrace(2).
func (th *Thread) poll() bool {
	if info, err := signalInfo(th.TID); err == nil {
		th.Stopped = true
		if info.Code != info.Signo|unix.PTRACE_EVENT_STOP<<8 {
			th.Signal = int(info.Signo)
		}
	}
	return th.Stopped
}

func (t *tracer) detach() {
	for _, th := range t.seized {
		if !th.Stopped && !th.poll() || detach(th.TID, th.Signal) != nil {
			t.leftover = true
		}
	}
}

// reap collects the threads that died while traced. A thread that calls execve
// waits for that, holding a lock that PTRACE_SEIZE needs, so it cannot be left
// to the tracing thread.
func (t *tracer) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for tid := range t.seized {
		if tid != t.pid && threadState(t.pid, tid) == 'Z' {
			_, _ = unix.Wait4(tid, nil, unix.WALL|unix.WNOHANG, nil)
		}
	}
}

// awaitRelease waits for the tracing thread to end, if it still holds anything.
func (t *tracer) awaitRelease() {
	for start := time.Now(); t.leftover && time.Since(start) < patience; time.Sleep(100 * time.Microsecond) {
		if _, err := os.Stat(taskPath(os.Getpid(), t.self, "")); errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}
