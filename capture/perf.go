package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// A perfSource replays a recording: it follows the processes' address spaces
// through the records, and makes a Sample of each sample.
type perfSource struct {
	in      *input
	records *perfdata.Reader
	files   *perfFiles
	kernel  *perfKernel
	tasks   perfTasks
	arch    machine.Arch // zero until the first sample

	frames  []unwind.Frame
	leaves  *unwind.Unwinder // see addLeafCaller
	current Sample
	counts  []perfdata.Count  // of current, and not yet yielded
	totals  map[uint64]uint64 // each counter's last value

	lost         perfdata.Lost
	warnedCompat bool
	warnedClock  bool
}

// newPerfSource takes the status of the recording's file, if it has one.
func newPerfSource(in *input, records *perfdata.Reader, status fileStatus) (source, error) {
	if in.opts.Kallsyms != "" {
		if _, err := os.Stat(in.opts.Kallsyms); err != nil {
			return nil, fmt.Errorf("the kernel's symbols: %w", err)
		}
	}
	files := newPerfFiles(in, &records.Header, status)
	return &perfSource{in: in, records: records, files: files, kernel: &perfKernel{files: files}, totals: map[uint64]uint64{}}, nil
}

func (p *perfSource) next(s *Sample) error {
	for !p.nextCount(s) {
		record, err := p.records.Next()
		if errors.Is(err, io.EOF) {
			p.warnOfLoss()
		}
		if err != nil {
			return err
		}
		sample, ok := record.(*perfdata.Sample)
		if !ok {
			if p.apply(record); p.tasks.err != nil {
				return p.tasks.err
			}
			continue
		}
		if p.in.file != nil || p.in.stream == nil { // a stream counts for itself
			p.in.done.Store(p.records.Consumed())
		}
		if err := p.convert(s, sample); err != nil || len(sample.Counts) == 0 {
			return err
		}
		p.current, p.counts = *s, sample.Counts
	}
	return nil
}

// nextCount yields a group's sample once for each counter that has advanced.
func (p *perfSource) nextCount(s *Sample) bool {
	for len(p.counts) > 0 {
		c := p.counts[0]
		totals := p.totals
		if c.Event.Inherited() {
			totals = p.tasks.thread(p.current.PID, p.current.TID).counters()
		}
		last := totals[c.ID]
		p.counts, totals[c.ID] = p.counts[1:], c.Value
		if c.Value > last {
			*s = p.current
			s.Event, s.Weight = c.Event.Name, c.Value-last
			return true
		}
	}
	return false
}

// apply takes in any record but a sample.
func (p *perfSource) apply(record perfdata.Record) {
	switch r := record.(type) {
	case *perfdata.Mmap:
		if r.Mode == perfdata.Kernel {
			p.kernel.mmap(r)
		} else if !r.Mode.Guest() {
			p.mmap(p.tasks.thread(r.PID, r.PID).process, r)
		}
	case *perfdata.Comm:
		p.tasks.comm(r)
	case *perfdata.Fork:
		p.tasks.fork(r)
	case *perfdata.Exit:
		p.tasks.exit(r)
	case *perfdata.Ksymbol:
		p.kernel.ksymbol(r)
	case *perfdata.BuildID:
		if !r.Mode.Guest() {
			p.files.list(r)
		}
	case *perfdata.Lost:
		p.lost.Records += r.Records
		p.lost.Samples += r.Samples
	}
}

func (p *perfSource) warnOfLoss() {
	if n := max(p.lost.Records, p.lost.Samples); n > 0 {
		p.in.warnf("%d events were lost while recording, so samples and mappings may be missing: "+
			"record with a larger buffer (-m) or a lower frequency (-F)", n)
	}
}

// convert fills s from a sample record, whose storage it borrows.
func (p *perfSource) convert(s *Sample, r *perfdata.Sample) error {
	thread := p.tasks.thread(r.PID, r.TID)
	process := thread.process
	if err := p.findArch(r.Event); err != nil {
		return err
	}
	*s = Sample{Arch: p.arch, PID: r.PID, TID: r.TID, Name: thread.name, Time: time.Duration(r.Time), Event: r.Event.Name, Weight: r.Period}
	t := &s.Thread
	var kernelFrames int
	p.frames, kernelFrames = appendRecorded(p.frames[:0], r)
	if regs, ok := p.userRegs(r, len(p.frames)-kernelFrames); ok {
		t.Regs, t.Stack, p.frames = regs, machine.Bytes{Addr: regs.SP(), Data: r.Stack}, p.frames[:kernelFrames]
	}
	if r.Mode.Guest() {
		t.Recorded = p.frames
		return nil // the addresses are not the host's
	}
	for _, f := range p.frames[:kernelFrames] {
		process.space = p.kernel.cover(process.space, f.Addr())
	}
	p.catchUp(process, r.Time)
	p.addLeafCaller(r, kernelFrames, process.space)
	if t.Recorded, t.Space = p.frames, process.space; process.hasCode {
		t.Memory = (*jitMemory)(t.Space)
	}
	p.tasks.check(process)
	return p.tasks.err
}

// findArch settles the architecture. A recording that was cut off has lost its
// name, but perf's choice of registers shows it, and so do the files.
func (p *perfSource) findArch(e *perfdata.Event) (err error) {
	const x86Mask, riscvMask, arm64Mask = 0xff0fff, 1<<32 - 1, 1<<33 - 1
	switch {
	case p.arch != 0:
	case p.records.Arch != "":
		if p.arch, err = machine.ParseArch(p.records.Arch); err != nil {
			return fmt.Errorf("recorded on %q: only x86-64, arm64 and riscv64 are supported", p.records.Arch)
		}
	case e.RegsMask == x86Mask:
		p.arch = machine.AMD64
	case e.RegsMask == riscvMask:
		p.arch = machine.RISCV64
	case e.RegsMask&arm64Mask == arm64Mask:
		p.arch = machine.ARM64
	default:
		host, _ := machine.ParseArch(runtime.GOARCH)
		p.arch = cmp.Or(p.files.arch(), host, machine.AMD64)
	}
	return nil
}

func (p *perfSource) close() error {
	p.records.Close()
	for _, process := range p.tasks.processes {
		process.closeDump()
	}
	return nil
}
