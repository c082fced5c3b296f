package perfdata

import "example.com/unspool/internal/base/binread"

// "perf record --off-cpu" measures with BPF how long threads do not run. When the
// recording ends, it writes a total for each thread and stack. A recent perf also
// has the kernel write a sample for each long wait, as that ends. The layouts are
// those of tools/perf/util/bpf_off_cpu.c, and of __set_offcpu_sample in evsel.c.

const (
	// offCPUName is OFFCPU_EVENT. Only its name tells the event from any other
	// PERF_COUNT_SW_BPF_OUTPUT.
	offCPUName = "offcpu-time"
	// offCPUTimestamp is OFF_CPU_TIMESTAMP, from which the times of the totals count
	// up so that they are sorted last.
	offCPUTimestamp = 1<<64 - 1<<32
)

// IsOffCPU reports whether the event is that of "perf record --off-cpu".
func (e *Event) IsOffCPU() bool { return e.Name == offCPUName }

// IsOffCPUTotal reports whether s adds up waits from all over the recording. Its
// Time means nothing, and its thread may have exited long before.
func (s *Sample) IsOffCPUTotal() bool { return s.Time >= offCPUTimestamp && s.Event.IsOffCPU() }

// parseOffCPU takes the thread, the duration and the callchain from a sample's raw
// data, and reports whether they are all there. The sample's own fields are zero, or
// describe the thread that was leaving the processor.
func (s *Sample) parseOffCPU(raw []byte) bool {
	r := binread.New(raw)
	s.PID = readPID(&r)
	s.TID = readPID(&r)
	s.Period = r.U64()
	count := r.U64()
	s.callchain = appendWords(s.callchain[:0], &r, count)
	s.IP = 0
	if len(s.callchain) > 1 {
		s.IP = s.callchain[1] // the first is PERF_CONTEXT_USER
	}
	return !r.Failed()
}
