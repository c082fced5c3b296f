package sampler

import (
	"time"

	"example.com/unspool/internal/source/perf/perfdata"
)

// A full ring drops whatever comes, and the kernel says only how many records that was.
// If one told of a dlopen, a fork or an exec, no later stack of that process could be
// unwound. So after a loss, each process that is sampled has its mappings read again.

// restateInterval keeps that from adding much to a load that is already too high.
const restateInterval = time.Second

// A restater knows which processes may lack the record of a mapping.
type restater struct {
	lastLoss   uint64         // zero if there has been none
	restatedAt map[int]uint64 // by process
}

// recordsAfter returns the records of the mappings of a sample's process, if they are due.
func (r *restater) recordsAfter(s *perfdata.Sample) (records []waitingRecord) {
	last, wasRestated := r.restatedAt[s.PID]
	if last >= r.lastLoss {
		return nil
	}
	now := monotonicNow()
	if wasRestated && now-last < uint64(restateInterval) {
		return nil
	}
	mappings, _ := describeCode(s.PID, s.TID)
	if len(mappings) == 0 {
		return nil // The thread has exited.
	}
	if r.restatedAt == nil {
		r.restatedAt = map[int]uint64{}
	}
	r.restatedAt[s.PID] = now
	for _, m := range mappings {
		m.Restated = true
		// They hold from now on. An earlier sample may be from before an exec.
		records = append(records, waitingRecord{Decoded: perfdata.Decoded{Record: m, Time: now}})
	}
	return records
}
