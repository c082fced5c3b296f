package perf

import (
	"slices"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
)

// noteFirstExit decides whether threads are kept after they exit, which the totals
// of "perf record --off-cpu" need. In a pipe, the events are not known much sooner.
func (p *replay) noteFirstExit() {
	if !p.sawExit {
		p.sawExit = true
		p.tasks.keepExited = slices.ContainsFunc(p.header.Events, (*perfdata.Event).IsOffCPU)
	}
}

// placeTotal adjusts the sample of an off-CPU total, which has no time. It reports
// whether the sample is sure to be of proc, and not of an earlier process with its ID.
func (p *replay) placeTotal(s *source.Sample, proc *process) bool {
	s.Time = 0
	if !proc.idReused {
		return true
	}
	s.Name = ""
	if !p.warnedOfReuse {
		p.warnedOfReuse = true
		p.in.Warnf("several processes had the ID %d, and off-CPU totals do not say which they are of: such stacks have no names", proc.pid)
	}
	return false
}
