package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/source/postmortem"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// maxStackBytes bounds the copies of all stacks of one process together.
const maxStackBytes = 4 << 30

// A copier copies the threads of a running process.
type copier struct {
	in       *source.Input
	arch     machine.Arch
	pid      int
	follower source.Follower
	examiner postmortem.Examiner
	waits    postmortem.Waits // of the current copy
	leftOut  []error          // why threads are missing from the current copy

	languages languages
}

// Copy stops a process, copies its threads and resumes it. The ID may be that of
// any of its threads.
//
// The stop should be short, but unwinding a stack for the first time loads tables,
// which is slow. So the first stop copies only registers and stacks, and the
// unwinding that shows what other memory they need comes after it. Mostly that is
// none, or only code. If it is data, which may have changed since, the process is
// stopped again, and this time unwound while it is stopped.
//
// What a language's runtime holds must agree with the stacks. So if one is read, there
// is only a stop of the second kind.
func Copy(ctx context.Context, in *source.Input, id int) (source.Source, error) {
	arch, err := machine.ParseArch(runtime.GOARCH)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	c := &copier{in: in, arch: arch}
	var first []source.Sample
	var stale bool
	err = retryAcrossExec(ctx, id, func() (err error) {
		c.pid, err = processOf(id)
		if err != nil {
			return err
		}
		if c.pid == os.Getpid() {
			return errors.New("a process cannot stop itself (capture.Self gives its address space)")
		}
		first, stale, err = c.copy(ctx, followAfterStop)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !stale {
		return c.sourceOf(first), nil
	}
	second, _, err := c.copy(ctx, followDuringStop)
	switch {
	case err == nil:
		return c.sourceOf(second), nil
	case ctx.Err() != nil:
		return nil, err
	}
	// The process has probably exited, and the first copy is the best there is.
	return &sampleList{first}, nil
}

// followTime says when the memory that stacks lead to is read.
type followTime int

const (
	followAfterStop followTime = iota
	followDuringStop
)

// copy stops the process once. It reports as stale a copy that holds data which
// was read after the stop.
func (c *copier) copy(ctx context.Context, when followTime) (samples []source.Sample, stale bool, err error) {
	p, err := openProcess(c.in, c.pid)
	if err != nil {
		return nil, false, err
	}
	defer p.close()
	// The files are opened ahead, to keep the stop short and to have them even if
	// the process exits straight after it.
	if err := p.readMaps(); err != nil {
		return nil, false, err
	}
	p.openFiles()
	c.findRuntimes(p)
	if len(c.languages.found) > 0 {
		when = followDuringStop
	}
	if when == followDuringStop {
		p.readGeneratedCode()
	}

	err = ptrace.Stop(ctx, c.pid, func(threads []ptrace.Thread) (err error) {
		if err := p.refresh(); err != nil {
			return err
		}
		samples, err = c.copyThreads(p, threads)
		if err == nil && when == followDuringStop {
			c.readRuntimes(p, samples)
			_, err = c.follow(ctx, p, samples, when)
		}
		return err
	})
	if err == nil && when == followAfterStop {
		p.readGeneratedCode()
		stale, err = c.follow(ctx, p, samples, when)
	}
	if err != nil {
		return nil, false, err
	}

	// These are told only now: a failed copy is made again, and Warn may be slow.
	for _, warning := range slices.Concat(c.leftOut, c.languages.warnings) {
		c.in.Warn(warning)
	}
	for i := range samples {
		s := &samples[i]
		s.Name = ptrace.Name(c.pid, s.TID)
	}
	samples[0].Command = p.command()
	c.addWaits(p, samples)
	return samples, stale, nil
}

// copyThreads returns a sample for each thread, with the main thread's first.
func (c *copier) copyThreads(p *process, threads []ptrace.Thread) (samples []source.Sample, err error) {
	c.leftOut = nil
	c.waits = postmortem.Waits{}
	var copied uint64
	for _, thread := range threads {
		state, err := c.registers(thread)
		c.waits.Add(thread.TID, &state.Regs, p)
		if errors.Is(err, errors.ErrUnsupported) {
			return nil, err
		}
		if err != nil {
			if ptrace.Alive(c.pid, thread.TID) { // one that has exited is no loss
				c.leftOut = append(c.leftOut, fmt.Errorf("thread %d is left out: %w", thread.TID, err))
			}
			continue
		}
		stack := c.copyStack(p, state.Regs.SP())
		copied += uint64(len(stack.Data))
		if copied > maxStackBytes {
			return nil, fmt.Errorf("its stacks hold more than the limit of %d GiB", maxStackBytes>>30)
		}
		s := source.Sample{
			Thread: unwind.Thread{Regs: state.Regs, Space: p.space, Stack: stack, PACMask: state.PACMask},
			Arch:   c.arch,
			PID:    c.pid,
			TID:    thread.TID,
			Signal: thread.Signal,
		}
		if thread.TID == c.pid {
			samples = slices.Insert(samples, 0, s)
		} else {
			samples = append(samples, s)
		}
	}
	if len(samples) == 0 {
		return nil, ptrace.ErrGone
	}
	return samples, nil
}

// copyStack copies from the mapping at sp or, if the thread overflowed into a
// guard page or a gap, from the one above.
func (c *copier) copyStack(p *process, sp uint64) machine.Bytes {
	rows := p.rowsFrom(sp)
	for _, row := range rows[:min(len(rows), source.StackCandidates)] {
		isGuard := row.Perms[0] != 'r'
		if isGuard || source.TooFarAbove(row.Start, sp) {
			continue
		}
		limit := source.OtherStackBytes
		switch {
		case c.in.Options.StackBytes > 0:
			limit = c.in.Options.StackBytes
		case row.Path == "[stack]":
			limit = source.MainStackBytes
		}
		return source.CopyStack(nil, p, sp, row.Start, row.End, uint64(limit))
	}
	return machine.Bytes{}
}

// A sampleList is a Source whose samples are all in memory.
type sampleList struct{ rest []source.Sample }

func (l *sampleList) Next(s *source.Sample) error {
	if len(l.rest) == 0 {
		return io.EOF
	}
	*s = l.rest[0]
	l.rest = l.rest[1:]
	return nil
}

func (l *sampleList) Close() error { return nil }
