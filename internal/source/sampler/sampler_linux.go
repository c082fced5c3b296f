package sampler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/source/perf"
)

// A sampler is the Source of a program that is running.
type sampler struct {
	source.Source // the replay of the drainer's records
	in            *source.Input
	attr          attr
	drainer       *drainer
	stopper       *stopper // nil unless Python's frames are wanted
	cancel        context.CancelFunc
	done          chan struct{} // closed once every descriptor is
}

// Launch samples the process that start starts, from its execve on.
func Launch(ctx context.Context, in *source.Input, start func() (*os.Process, error)) (Source, error) {
	return begin(ctx, in, func(s *sampler) (int, error) {
		if s.stopper != nil {
			return s.launchAndAttach(start)
		}
		// Go cannot run code between fork and exec. So the events are opened on our
		// own thread, where they stay off. The child inherits them, and its exec
		// turns its copies on.
		s.attr.Bits |= unix.PerfBitEnableOnExec
		if _, err := s.openEvents(callingThread); err != nil {
			return 0, explainRefusal(err)
		}
		process, err := start()
		if err != nil {
			return 0, err
		}
		return process.Pid, nil
	})
}

// launchAndAttach is for a stopper, whose events are not inherited. It misses the
// program's first moments, which are the dynamic loader's.
func (s *sampler) launchAndAttach(start func() (*os.Process, error)) (pid int, err error) {
	process, err := start()
	if err != nil {
		return 0, err
	}
	return process.Pid, s.attachFamily(process.Pid)
}

// Attach samples a running process and its descendants.
func Attach(ctx context.Context, in *source.Input, pid int) (Source, error) {
	if group, err := strconv.Atoi(ptrace.Status(pid, "Tgid")); err == nil {
		pid = group // It may be the ID of any of the threads.
	}
	if strings.HasPrefix(ptrace.Status(pid, "State"), "Z") && ptrace.Exited(pid) {
		return nil, errors.New("it has exited, and is only waiting for its parent to collect it")
	}
	return begin(ctx, in, func(s *sampler) (int, error) { return pid, s.attachFamily(pid) })
}

func (s *sampler) attachFamily(pid int) error {
	if err := s.attachProcess(pid); err != nil {
		return err
	}
	for _, child := range descendantsOf(pid) {
		s.mayCountTwice() // It may have been forked just now.
		err := s.attachProcess(child)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.in.Warnf("its descendant %d is not sampled: %w", child, err)
		}
	}
	return nil
}

// begin starts the goroutine that calls open and then drains the rings. Open opens the
// events, and returns the process with which sampling ends.
func begin(ctx context.Context, in *source.Input, open func(*sampler) (pid int, err error)) (Source, error) {
	attr, err := samplingAttr(&in.Options)
	if err != nil {
		return nil, err
	}
	s := &sampler{in: in, attr: attr, drainer: newDrainer(), done: make(chan struct{})}
	if in.Options.Python {
		s.stopper = newStopper(s)
	}
	if s.Source, err = perf.ReplayLive(in, s.drainer, monotonicNow); err != nil {
		return nil, err
	}
	ctx, s.cancel = context.WithCancel(ctx)

	opened := make(chan error)
	// The events belong to this thread, so no other program may ever be started from it.
	ptrace.OnDisposableThread(func() {
		defer close(s.done)
		defer s.closeEvents()
		pid, err := s.setUp(open)
		opened <- err
		switch {
		case err != nil:
		case s.stopper != nil:
			s.stopper.run(ctx, pid)
		default:
			// Waking a goroutine that is locked to its thread takes a second thread.
			var draining sync.WaitGroup
			draining.Go(func() { s.drainer.run(ctx, pid) })
			draining.Wait()
		}
	})
	if err := <-opened; err != nil {
		s.cancel()
		<-s.done
		return nil, err
	}
	return s, nil
}

func (s *sampler) setUp(open func(*sampler) (pid int, err error)) (pid int, err error) {
	if err := s.attr.settle(); err != nil {
		return 0, err
	}
	s.drainer.event = s.attr.event()
	if s.drainer.rings, err = openRings(&s.attr); err != nil {
		return 0, err
	}
	return open(s)
}

// maxListings bounds the search for threads, in a process that starts them without pause.
// Those that it misses were started by threads that are sampled, and so are sampled too.
const maxListings = 8

// attachProcess opens events on each thread. A thread that starts meanwhile may or may
// not inherit its creator's, so the threads are listed until no new one appears.
func (s *sampler) attachProcess(pid int) error {
	attached := map[int]bool{}
	for listing, foundNew := 0, true; foundNew && listing < maxListings; listing++ {
		tids, err := ptrace.Threads(pid)
		if err != nil {
			return err
		}
		foundNew = false
		for _, tid := range tids {
			if attached[tid] {
				continue
			}
			attached[tid], foundNew = true, true
			if listing > 0 {
				s.mayCountTwice()
			}
			if err := s.attachThread(tid); err != nil {
				return err
			}
		}
	}
	// This comes last, so that no mapping falls between it and the kernel's records.
	records, err := describeExisting(pid)
	s.drainer.waiting = append(s.drainer.waiting, records...)
	return err
}

func (s *sampler) mayCountTwice() {
	if s.drainer.counterOf == nil && s.stopper == nil {
		s.drainer.counterOf = map[threadOnCPU]uint64{}
	}
}

// attachThread succeeds for a thread that has just exited.
func (s *sampler) attachThread(tid int) error {
	if s.stopper != nil {
		return s.stopper.attachThread(tid)
	}
	fds, err := s.openEvents(tid)
	for _, fd := range fds {
		err = errors.Join(err, unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_ENABLE, 0))
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return explainAttachRefusal(err)
	}
	return nil
}

// openEvents opens a disabled event for a thread on each CPU, which writes to that CPU's ring.
func (s *sampler) openEvents(tid int) (fds []int, err error) {
	for _, r := range s.drainer.rings {
		fd, err := s.attr.open(tid, r.cpu)
		if err != nil {
			return fds, err
		}
		fds = append(fds, fd)
		s.drainer.events[fd] = true
		if err := unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_OUTPUT, r.fd); err != nil {
			return fds, fmt.Errorf("redirecting an event: %w", err)
		}
	}
	return fds, nil
}

func (s *sampler) closeEvents() {
	s.drainer.closeEvents(slices.Collect(maps.Keys(s.drainer.events)))
	closeRings(s.drainer.rings)
}

func (s *sampler) Next(sample *source.Sample) error {
	err := s.Source.Next(sample)
	sample.Interpreted = s.drainer.interpreted
	if lost := s.Lost(); errors.Is(err, io.EOF) && lost > 0 {
		s.in.Warnf("%s came faster than they could be read, and were lost: sample at a lower frequency",
			plural.Count(int(lost), "sample"))
	}
	return err
}

func (s *sampler) Lost() uint64 { return s.drainer.lost() }

func (s *sampler) Close() error {
	s.cancel()
	for range s.drainer.batches {
		// The drainer may be waiting to send.
	}
	<-s.done
	return s.Source.Close()
}
