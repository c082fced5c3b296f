package output

import "github.com/google/pprof/profile"

// A countKey names the samples of one event that have one stack.
type countKey struct {
	sample     *profile.Sample
	sampleType int
}

// addCounts gives each event that has weights a second sample type, with the number
// of samples. They come last, so that the events keep their places. It also sets the
// period, which is the mean weight of a sample of the first event.
func (p *pprofWriter) addCounts() {
	prof := &p.profile
	events := len(prof.SampleType)
	counts := make([]int64, events)
	for key, n := range p.counts {
		counts[key.sampleType] += n
	}
	for event, count := range counts {
		if count == 0 {
			continue
		}
		name := "samples"
		if events > 1 || prof.SampleType[event].Type == name {
			name = prof.SampleType[event].Type + "-samples"
		}
		prof.SampleType = append(prof.SampleType, &profile.ValueType{Type: name, Unit: "count"})
		var total float64
		for _, s := range prof.Sample {
			total += float64(s.Value[event])
			s.Value = append(s.Value, p.counts[countKey{s, event}])
		}
		if event == 0 {
			prof.Period = int64(total/float64(count) + 0.5)
		}
	}
}
