package perf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/jit"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// Records is a sequence of perf's records. A perfdata.Reader is one.
type Records interface {
	// Next returns the next record in time order, or io.EOF. A sample need be
	// valid only until the next call.
	Next() (perfdata.Record, error)
	// Consumed returns how many bytes have been read, to show progress.
	Consumed() int64
	Close()
}

// A replay follows the processes' address spaces through the records, and makes
// a source.Sample of each sample record.
type replay struct {
	in      *source.Input
	header  *perfdata.Header
	records Records
	arch    machine.Arch // zero until the first sample

	files  *files
	kernel kernel
	tasks  tasks

	frames       []unwind.Frame   // the current sample's recorded frames
	leafUnwinder *unwind.Unwinder // see addLeafCaller

	// One event may sample for a group, and then its record holds the counters of all.
	groupSample source.Sample
	groupCounts []perfdata.Count // those of groupSample that are still to be yielded
	totals      counterTotals    // of the counters that all threads share

	lost          perfdata.Lost
	sawExit       bool
	warnedOfReuse bool
	warnedOf32Bit bool
	warnedOfClock bool
}

// counterTotals holds the last value of each counter, by its ID.
type counterTotals map[uint64]uint64

// newReplay returns the Source for records, whose header may be filled in as they are
// read. Recording is the status of their file, or zero for a stream.
func newReplay(in *source.Input, header *perfdata.Header, records Records, recording fileStatus) (*replay, error) {
	// It is read only at the first kernel frame, but a mistyped path should fail now.
	if in.Options.Kallsyms != "" {
		if _, err := os.Stat(in.Options.Kallsyms); err != nil {
			return nil, fmt.Errorf("the kernel's symbols: %w", err)
		}
	}
	files := newFiles(in, header, recording)
	return &replay{
		in:      in,
		header:  header,
		records: records,
		files:   files,
		kernel:  kernel{in: in, files: files},
		totals:  counterTotals{},
	}, nil
}

func (p *replay) Close() error {
	p.records.Close()
	for _, proc := range p.tasks.processes {
		proc.closeDump()
	}
	return nil
}

func (p *replay) Next(s *source.Sample) error {
	for !p.nextOfGroup(s) {
		record, err := p.nextSampleRecord()
		if err != nil {
			return err
		}
		if err := p.fill(s, record); err != nil {
			return err
		}
		if len(record.Counts) == 0 {
			return nil
		}
		p.groupSample, p.groupCounts = *s, record.Counts
	}
	return nil
}

// nextOfGroup fills s for the next counter of the current group that has advanced
// since its last sample. It reports whether there was one.
func (p *replay) nextOfGroup(s *source.Sample) bool {
	for len(p.groupCounts) > 0 {
		count := p.groupCounts[0]
		p.groupCounts = p.groupCounts[1:]

		totals := p.totals
		if count.Event.Inherited() {
			totals = p.tasks.thread(p.groupSample.PID, p.groupSample.TID).ownTotals()
		}
		last := totals[count.ID]
		totals[count.ID] = count.Value
		if count.Value > last {
			*s = p.groupSample
			s.Event = count.Event.Name
			s.Weight = count.Value - last
			return true
		}
	}
	return false
}

// nextSampleRecord applies the records up to the next sample, and returns that.
func (p *replay) nextSampleRecord() (*perfdata.Sample, error) {
	for {
		record, err := p.records.Next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				p.warnOfLoss()
			}
			return nil, err
		}
		if sample, ok := record.(*perfdata.Sample); ok {
			p.reportProgress()
			return sample, nil
		}
		p.apply(record)
		if p.tasks.limitErr != nil {
			return nil, p.tasks.limitErr
		}
	}
}

func (p *replay) reportProgress() {
	readsStream := p.in.Whole == nil && p.in.Stream != nil // which counts its own bytes
	if !readsStream {
		p.in.Done.Store(p.records.Consumed())
	}
}

// apply takes in any record but a sample. Those of a virtual machine's guest are
// dropped, because its addresses and paths are not the host's.
func (p *replay) apply(record perfdata.Record) {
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
		p.catchUpBeforeFork(r)
		p.tasks.fork(r)
	case *perfdata.Exit:
		p.noteFirstExit()
		p.tasks.exit(r)
	case *perfdata.Ksymbol:
		p.kernel.ksymbol(r)
	case *perfdata.BuildID:
		if !r.Mode.Guest() {
			p.files.addListedID(r.Path, r.ID)
		}
	case *perfdata.Lost:
		p.lost.Records += r.Records
		p.lost.Samples += r.Samples
	}
}

func (p *replay) warnOfLoss() {
	// The two counts overlap, so they are not added.
	if n := max(p.lost.Records, p.lost.Samples); n > 0 {
		p.in.Warnf("%d events were lost while recording, so samples and mappings may be missing: "+
			"record with a larger buffer (-m) or a lower frequency (-F)", n)
	}
}

// fill overwrites s with a sample record, whose storage it borrows.
func (p *replay) fill(s *source.Sample, r *perfdata.Sample) (err error) {
	thread := p.tasks.thread(r.PID, r.TID)
	if p.arch == 0 {
		p.arch, err = p.findArch(r.Event)
		if err != nil {
			return err
		}
	}
	*s = source.Sample{
		Arch:   p.arch,
		PID:    r.PID,
		TID:    r.TID,
		Name:   thread.name,
		Time:   time.Duration(r.Time),
		Event:  r.Event.Name,
		Weight: r.Period,
	}
	t := &s.Thread

	var kernelFrames int
	p.frames, kernelFrames = recordedFrames(p.frames, r)
	if regs, ok := p.userRegs(r, len(p.frames)-kernelFrames); ok {
		t.Regs = regs
		t.Executed = p.hasExecuted(r, regs.PC())
		t.Stack = machine.Bytes{Addr: regs.SP(), Data: r.Stack}
		p.frames = p.frames[:kernelFrames] // unwinding will find the user frames
	}
	if r.Mode.Guest() {
		t.Recorded = p.frames
		return nil // it has no Space, for the addresses are not the host's
	}

	proc := thread.process
	if r.IsOffCPUTotal() && !p.placeTotal(s, proc) {
		t.Recorded = p.frames
		return nil
	}
	p.updateSpace(proc, p.frames[:kernelFrames], r.Time)
	if p.arch == linkRegisterArch {
		p.addLeafCaller(r, kernelFrames, proc.space)
	}
	t.Recorded = p.frames
	t.Space = proc.space
	if proc.hasDumpedCode {
		t.Memory = jit.CodeIn(proc.space)
	}
	p.tasks.checkMappingLimit(proc)
	return p.tasks.limitErr
}

// updateSpace gives a process's space what a sample needs and its own records do not
// bring: the kernel's mappings, build IDs that were listed late, and its jitdump's code.
func (p *replay) updateSpace(proc *process, kernelFrames []unwind.Frame, now uint64) {
	for _, f := range kernelFrames {
		proc.space = p.kernel.withMappingOf(proc.space, f.Addr())
	}
	if proc.revision != p.files.revision {
		proc.space = p.files.revise(proc.space)
		proc.revision = p.files.revision
	}
	if proc.hasAnonymousCode {
		p.watchPerfMap(proc)
	}
	if proc.dump != nil {
		p.replayDump(proc, now)
	}
}
