package sampler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
)

// Python's frames are in the heap, which a sample does not copy, and a moment later they
// are others. So each event also sends its thread a signal as it takes a sample. The thread
// is traced, and so stops before it runs another instruction. Its frames are read and added
// to the sample, and the signal is discarded.

const (
	// sampleSignal does nothing by default, in case the tracing ends while one is pending.
	sampleSignal = unix.SIGURG
	// awaitStop is how long a sample waits for its thread to stop. One that is deep in a
	// system call, or blocks the signal, goes on without its Python frames.
	awaitStop = 500 * time.Millisecond
)

// A stopper is the part of a sampler that stops threads.
type stopper struct {
	*sampler
	watch        ptrace.Watch
	arch         machine.Arch
	eventsOf     map[int][]int // the descriptors of each thread's events
	interpreters interpreters
	failure      error // the first, of opening a thread's events
}

func newStopper(s *sampler) *stopper {
	// An inherited event would send its signal to the thread that it was opened on.
	s.attr.Bits &^= unix.PerfBitInherit
	st := &stopper{sampler: s, eventsOf: map[int][]int{}, interpreters: newInterpreters(s.in)}
	st.arch, _ = machine.ParseArch(runtime.GOARCH) // samplingAttr has refused any other.
	st.watch = ptrace.Watch{Signal: sampleSignal, Started: st.startThread, Ended: st.endThread, Marked: st.addFrames}
	s.drainer.onMapping = st.interpreters.noteNewCode
	return st
}

func (st *stopper) attachThread(tid int) error {
	if err := st.watch.Add(tid); err != nil && !errors.Is(err, ptrace.ErrGone) {
		return fmt.Errorf("for Python's frames it must be traced: %w", err)
	}
	return st.failure
}

func (st *stopper) startThread(tid int) {
	fds, err := st.openEvents(tid)
	st.eventsOf[tid] = fds
	for _, fd := range fds {
		err = errors.Join(err, signalOnSample(fd, tid), unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_ENABLE, 0))
	}
	if err != nil && !errors.Is(err, unix.ESRCH) && st.failure == nil {
		st.failure = explainAttachRefusal(err)
	}
}

// signalOnSample makes an event send sampleSignal to one thread.
func signalOnSample(fd, tid int) error {
	const ownerIsThread = 0 // F_OWNER_TID
	owner := struct{ kind, id int32 }{ownerIsThread, int32(tid)}
	if _, _, errno := unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&owner))); errno != 0 {
		return errno
	}
	_, signalErr := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(sampleSignal))
	_, asyncErr := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
	return errors.Join(signalErr, asyncErr)
}

func (st *stopper) endThread(tid int) {
	st.drainer.closeEvents(st.eventsOf[tid])
	delete(st.eventsOf, tid)
	st.interpreters.forget(tid)
}

// run takes the place of drainer.run.
func (st *stopper) run(ctx context.Context, pid int) {
	st.watch.Root = pid
	// A blocking wait could not be cancelled, so the kernel's SIGCHLD says when to look.
	stopped := make(chan os.Signal, 1)
	signal.Notify(stopped, unix.SIGCHLD)
	defer signal.Stop(stopped)
	tick := time.NewTicker(drainInterval)
	defer tick.Stop()

	for ctx.Err() == nil {
		served, exited := st.watch.Serve()
		if exited {
			break
		}
		if served {
			select { // A busy program must not keep its samples from ever being passed on.
			case <-tick.C:
				st.release()
			default:
			}
			continue
		}
		select {
		case <-stopped:
		case <-ctx.Done():
		case <-tick.C:
			st.release()
		}
	}
	st.stopSampling()
	if st.failure != nil {
		st.in.Warnf("some threads were not sampled: %w", st.failure)
	}
	if !st.interpreters.foundAny {
		st.in.Warnf("no sample was of a Python interpreter")
	}
	st.drainer.finish()
}

// release passes on the samples that have waited long enough.
func (st *stopper) release() {
	st.drainer.send(st.drainer.drain(monotonicNow() - uint64(awaitStop)))
}

// stopSampling takes the signals that are already on their way, so that the last samples
// have their frames too. Threads may have other reasons to keep stopping, hence the bound.
func (st *stopper) stopSampling() {
	st.drainer.disable()
	for range 2 * len(st.eventsOf) {
		if served, _ := st.watch.Serve(); !served {
			break
		}
	}
}

// addFrames gives a stopped thread's Python frames to its latest sample. A long system
// call may have had several, which all have the same user registers.
func (st *stopper) addFrames(tid int) {
	st.drainer.collect()
	var samples []*waitingRecord
	var latest *perfdata.Sample
	for i := range slices.Backward(st.drainer.waiting) {
		record := &st.drainer.waiting[i]
		s, ok := record.Record.(*perfdata.Sample)
		if !ok || s.TID != tid {
			continue
		}
		if record.isComplete {
			break
		}
		record.isComplete = true
		samples = append(samples, record)
		if latest == nil || s.Time > latest.Time {
			latest = s
		}
	}
	if latest == nil {
		return
	}
	sp, same := st.standsAt(latest)
	if !same {
		return // It had the signal blocked, and has run on since. Its frames may be others.
	}
	frames := st.interpreters.framesOf(latest.PID, tid, sp)
	for _, record := range samples {
		if slices.Equal(record.Record.(*perfdata.Sample).Regs, latest.Regs) {
			record.interpreted = frames
		}
	}
}

// standsAt reports whether a stopped thread is still where it was sampled.
func (st *stopper) standsAt(s *perfdata.Sample) (sp uint64, same bool) {
	sampled, sampleErr := machine.PerfRegs(st.arch, s.Event.RegsMask, s.Regs)
	set, readErr := ptrace.GeneralRegisters(s.TID)
	now, parseErr := machine.PtraceRegs(st.arch, set)
	if errors.Join(sampleErr, readErr, parseErr) != nil {
		return 0, false
	}
	// On arm64 and riscv64 the kernel has moved the PC back to a system call that it
	// is going to restart.
	const systemCallSize = 4
	samePC := now.PC() == sampled.PC() || (s.Mode == perfdata.Kernel && now.PC()+systemCallSize == sampled.PC())
	return now.SP(), samePC && now.SP() == sampled.SP()
}
