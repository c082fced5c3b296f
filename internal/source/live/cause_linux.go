package live

import (
	"io"
	"os"
	"strconv"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/source/postmortem"
	"example.com/unspool/unwind"
)

// Layout makes a process a source.MappedMemory.
func (p *process) Layout() source.Layout {
	layout := make(source.Layout, len(p.rows))
	for i, row := range p.rows {
		layout[i] = source.Area{
			Start:   row.Start,
			End:     row.End,
			Read:    strings.Contains(row.Perms, "r"),
			Write:   strings.Contains(row.Perms, "w"),
			Execute: row.Executable(),
		}
	}
	return layout
}

// command returns the process's command line, or nil if it has exited.
func (p *process) command() []string {
	f, err := os.Open(p.path("cmdline"))
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	text, _ := io.ReadAll(io.LimitReader(f, source.MaxCommandBytes+1))
	return source.SplitCommand(text)
}

// explainCrash gives s its fault and message, if it is in a crash handler. What they
// are read from is not in the copy, so this cannot wait for a Tracer.
func (c *copier) explainCrash(p *process, s *source.Sample, frames []unwind.Frame) {
	if !postmortem.MayHaveCrashed(s, frames) {
		return
	}
	whole := *s
	whole.Thread.Memory = p
	s.Fault, s.Message = c.examiner.Explain(&whole, frames)
	if s.Fault != nil && s.Fault.Sender != 0 && s.Fault.Sender == innerID(c.pid) {
		fault := *s.Fault
		fault.Sender = c.pid
		s.Fault = &fault
	}
}

// addWaits says which of samples wait for a mutex, as that stood during the stop.
func (c *copier) addWaits(p *process, samples []source.Sample) {
	if !c.waits.Any() {
		return
	}
	var outerIDs map[int]int
	if innerID(c.pid) != c.pid {
		outerIDs = map[int]int{}
		for i := range samples {
			outerIDs[innerID(samples[i].TID)] = samples[i].TID
		}
	}
	waits := c.waits.Resolve(p.space, outerIDs)
	for i := range samples {
		samples[i].WaitsFor = waits[samples[i].TID]
	}
}

// innerID returns the ID by which a thread knows itself, which in a container is not ours for it.
func innerID(tid int) int {
	ids := strings.Fields(ptrace.Status(tid, "NSpid"))
	if len(ids) == 0 {
		return tid
	}
	inner, err := strconv.Atoi(ids[len(ids)-1])
	if err != nil {
		return tid
	}
	return inner
}
