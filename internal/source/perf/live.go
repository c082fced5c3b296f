package perf

import (
	"math"
	"runtime"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/module"
)

// ReplayLive returns the Source for records that the running kernel sends, with the
// times of CLOCK_MONOTONIC, which now reads. Closing the Source closes records.
func ReplayLive(in *source.Input, records Records, now func() uint64) (source.Source, error) {
	header := &perfdata.Header{Arch: runtime.GOARCH, Monotonic: true}
	header.Hostname, header.Release = thisMachine()
	p, err := newReplay(in, header, records, fileStatus{})
	if err != nil {
		return nil, err
	}
	p.files.liveClock = now
	// perf would make up records for the kernel and its modules. Their purpose is to
	// find the symbols later, and for the running kernel those are simply at hand.
	p.kernel.isRunning = true
	p.kernel.space = p.kernel.space.Map(module.Mapping{Start: kernelStart, End: math.MaxUint64, Name: kernelName})
	return p, nil
}

// isLive reports whether the records come straight from the running kernel.
func (f *files) isLive() bool { return f.liveClock != nil && !f.in.Options.Confine }

// openAtOnce is Input.Module for a live recording, during which a path may lead to one
// file after another. By the first sample in this one, it may have been deleted or replaced.
func (f *files) openAtOnce(ref objfile.Ref) *module.Module {
	m := bridge.ModuleOf(bridge.StoreOf(f.in.Store).Handle(ref))
	_, _ = source.BuildIDOf(m) // The module keeps the error, for a stack that needs it.
	return m
}

// wasWrittenAfter reports whether a file was written between a live record and now.
// A time in the future is of another machine's clock, and says nothing.
func (f *files) wasWrittenAfter(written time.Time, recorded uint64) bool {
	now := time.Now()
	age := time.Duration(f.liveClock() - recorded)
	return written.After(now.Add(-age)) && !written.After(now)
}
