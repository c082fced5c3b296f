package capture

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"

	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// maxLiveBytes bounds the copies of all stacks of one process together.
const maxLiveBytes = 4 << 30

// A copier copies the threads of a running process.
type copier struct {
	in       *input
	arch     machine.Arch
	pid      int
	follower follower
}

func copyProcess(ctx context.Context, in *input, pid int) ([]Sample, error) {
	arch, err := machine.ParseArch(runtime.GOARCH)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	c := &copier{in: in, arch: arch}
	if c.pid, err = strconv.Atoi(ptrace.Status(pid, "Tgid")); err != nil { // pid may be any of its threads
		return nil, ptrace.ErrGone
	}
	if c.pid == os.Getpid() {
		return nil, errors.New("a process cannot stop itself (capture.Self gives its address space)")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	samples, stale, err := c.copy(ctx, false)
	if err == nil && stale {
		// If the process has exited meanwhile, the first copy is the best there is.
		if again, _, err := c.copy(ctx, true); err == nil || ctx.Err() != nil {
			return again, err
		}
	}
	return samples, err
}

// copy stops the process once. The memory that its stacks lead to is read either
// during the stop or after it. In the second case, stale reports that some of it
// may have changed in between.
func (c *copier) copy(ctx context.Context, followStopped bool) (samples []Sample, stale bool, err error) {
	p, err := openProc(c.in, c.pid)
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
	err = ptrace.Stop(ctx, c.pid, func(threads []ptrace.Thread) (err error) {
		if err := p.refresh(); err != nil {
			return err
		}
		if samples, err = c.copyThreads(p, threads); err == nil && followStopped {
			_, err = c.follow(ctx, p, samples)
		}
		return err
	})
	if err == nil && !followStopped {
		stale, err = c.follow(ctx, p, samples)
	}
	if err != nil {
		return nil, false, err
	}
	space := p.withNames()
	for i := range samples {
		s := &samples[i]
		s.Thread.Space, s.Name = space, ptrace.Name(c.pid, s.TID)
	}
	return samples, stale, nil
}

func (c *copier) copyThreads(p *proc, threads []ptrace.Thread) (samples []Sample, err error) {
	total := 0
	for _, th := range threads {
		t, err := c.registers(th)
		if errors.Is(err, errors.ErrUnsupported) {
			return nil, err
		} else if err != nil {
			if ptrace.Alive(c.pid, th.TID) {
				c.in.warnf("thread %d is left out: %w", th.TID, err)
			}
			continue
		}
		stack := c.copyStack(p, t.Regs.SP())
		if total += len(stack.Data); uint64(total) > maxLiveBytes {
			return nil, fmt.Errorf("its stacks hold more than the limit of %d GiB", maxLiveBytes>>30)
		}
		s := Sample{
			Thread: unwind.Thread{Regs: t.Regs, Space: p.space, Stack: stack, PACMask: t.PACMask},
			Arch:   c.arch, PID: c.pid, TID: th.TID, Signal: th.Signal,
		}
		if samples = append(samples, s); th.TID == c.pid {
			samples = slices.Insert(samples[:len(samples)-1], 0, s)
		}
	}
	if len(samples) == 0 {
		return nil, ptrace.ErrGone
	}
	return samples, nil
}

func (c *copier) registers(th ptrace.Thread) (t corefile.Thread, err error) {
	if !th.Stopped {
		pc, sp, ok := ptrace.Asleep(c.pid, th.TID)
		if !ok {
			return t, errors.New("it did not stop")
		}
		t.Regs = machine.NewRegs(c.arch, pc, sp)
		return t, nil
	}
	set, err := th.RegisterSet(uint32(elf.NT_PRSTATUS), 512)
	if err != nil {
		return t, err
	}
	if t.Regs, err = machine.PtraceRegs(c.arch, set); err != nil {
		return t, fmt.Errorf("a 32-bit process: %w", errors.ErrUnsupported)
	}
	if c.arch == machine.ARM64 {
		for _, note := range []uint32{corefile.NTARMPACMask, corefile.NTARMSVE, corefile.NTARMSSVE} {
			set, _ := th.RegisterSet(note, 16) // the processor may lack the feature
			t.AddRegisterSet(note, set)
		}
	}
	return t, nil
}

func (c *copier) copyStack(p *proc, sp uint64) machine.Bytes {
	rows := p.from(sp)
	for _, row := range rows[:min(len(rows), 2)] {
		if row.Perms[0] != 'r' || row.Start > sp && row.Start-sp > overflowGap {
			continue
		}
		limit := otherStackBytes
		if row.Path == "[stack]" {
			limit = mainStackBytes
		}
		return copyStack(nil, p, sp, row.Start, row.End, uint64(cmp.Or(max(c.in.opts.StackBytes, 0), limit)))
	}
	return machine.Bytes{}
}

// follow gives each sample the other memory that unwinding it needs, and reports
// whether any of that is data, which a running process changes.
func (c *copier) follow(ctx context.Context, p *proc, samples []Sample) (data bool, err error) {
	for i := range samples {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		s := &samples[i]
		t := s.Thread
		watched := &watchedMemory{proc: p}
		if len(t.Stack.Data) > 0 {
			watched.stack = p.from(t.Stack.Addr)[0].Start
		}
		t.Memory = watched
		_, pages := c.follower.follow(t)
		if data = data || watched.sawData; len(pages) > 0 {
			s.Ranges = sortRanges(without(pages, t.Stack))
			s.Thread.Memory = &copiedMemory{sample: s.Ranges}
		}
	}
	return data, nil
}

// watchedMemory notes whether anything but code and constants is read.
type watchedMemory struct {
	proc    *proc
	stack   uint64 // the start of the mapping that the stack was copied from
	sawData bool
}

func (w *watchedMemory) ReadMemory(p []byte, addr uint64) (int, error) {
	if rows := w.proc.from(addr); len(rows) > 0 && rows[0].Start <= addr {
		isStack := rows[0].Start == w.stack
		if isStack && w.proc.in.opts.StackBytes > 0 {
			return 0, io.EOF
		}
		w.sawData = w.sawData || isStack || isData(rows[0])
	}
	return w.proc.ReadMemory(p, addr)
}
