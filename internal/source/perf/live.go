package perf

import (
	"math"
	"runtime"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/module"
)

// ReplayLive returns the Source for records that the running kernel sends, with the
// times of CLOCK_MONOTONIC. Closing the Source closes records.
func ReplayLive(in *source.Input, records Records) (source.Source, error) {
	header := &perfdata.Header{Arch: runtime.GOARCH, Monotonic: true}
	header.Hostname, header.Release = thisMachine()
	p, err := newReplay(in, header, records, fileStatus{})
	if err != nil {
		return nil, err
	}
	// perf would make up records for the kernel and its modules. Their purpose is to
	// find the symbols later, and for the running kernel those are simply at hand.
	p.kernel.isRunning = true
	p.kernel.space = p.kernel.space.Map(module.Mapping{Start: kernelStart, End: math.MaxUint64, Name: kernelName})
	return p, nil
}
