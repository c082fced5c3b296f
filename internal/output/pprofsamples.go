package output

import (
	"encoding/binary"
	"math"

	"github.com/google/pprof/profile"

	"example.com/unspool/internal/stacks"
)

// Nearly every sample of a large program has a stack of its own, so the samples are what
// grows while a profile is taken. Until the end each is only a key and an amount, which
// take a quarter of the memory that a profile.Sample does. A key is a run of varints: the
// index of the sample type, the ID of the labels, and the ID of each location.

// addSample adds st to the amount of its key.
func (p *pprofWriter) addSample(st *stacks.Stack) {
	p.key = binary.AppendUvarint(p.key[:0], uint64(p.sampleTypeOf(st)))
	p.key = binary.AppendUvarint(p.key, p.labelsOf(st).id)
	for chain := range stacks.Chains(st.Frames) {
		p.key = binary.AppendUvarint(p.key, p.cache.get(chain, p.locationOf).ID)
	}
	index, known := p.samples[string(p.key)]
	if !known {
		index = len(p.amounts)
		p.samples[string(p.key)] = index
		p.amounts = append(p.amounts, amount{})
	}
	added := amount{weight: weight(st)}
	if p.opts.Counts && st.Weight != 0 { // With no weight, the value is a count already.
		added.samples = sampleCount(st)
	}
	p.amounts[index].add(added)
}

// buildSamples makes the profile's samples, in order of appearance. One stack is one
// sample, with a value for each sample type.
func (p *pprofWriter) buildSamples() {
	keys := make([]string, len(p.amounts))
	for key, index := range p.samples {
		keys[index] = key
	}
	labels := make([]*labelSet, len(p.labelSets))
	for _, set := range p.labelSets {
		labels[set.id] = set
	}
	countIndexes := p.addCountTypes(keys)

	byStack := map[string]*profile.Sample{}
	for i, key := range keys {
		event, stack := cutVarint(key)
		sample := byStack[stack]
		if sample == nil {
			sample = p.newSample(stack, labels)
			byStack[stack] = sample
			p.profile.Sample = append(p.profile.Sample, sample)
		}
		sample.Value[event] = int64(min(p.amounts[i].weight, math.MaxInt64))
		if count := p.amounts[i].samples; count > 0 {
			sample.Value[countIndexes[event]] = int64(count)
		}
	}
}

// newSample decodes a key that has lost its sample type.
func (p *pprofWriter) newSample(stack string, labels []*labelSet) *profile.Sample {
	id, stack := cutVarint(stack)
	sample := &profile.Sample{Label: labels[id].strings, NumLabel: labels[id].numbers, Value: make([]int64, len(p.profile.SampleType))}
	for stack != "" {
		id, stack = cutVarint(stack)
		sample.Location = append(sample.Location, p.profile.Location[id-1])
	}
	return sample
}

func cutVarint(key string) (value uint64, rest string) {
	value, n := binary.Uvarint([]byte(key[:min(len(key), binary.MaxVarintLen64)]))
	return value, key[n:]
}

// addCountTypes gives each event whose samples were counted a second sample type, and
// returns the index of each. They come last, so that the events keep their places. It also
// sets the period, which is the mean weight of a sample of the first event.
func (p *pprofWriter) addCountTypes(keys []string) (indexes []int) {
	prof := &p.profile
	totals := make([]amount, len(prof.SampleType))
	for i, key := range keys {
		event, _ := cutVarint(key)
		totals[event].add(p.amounts[i])
	}
	indexes = make([]int, len(totals))
	for event, total := range totals {
		if total.samples == 0 {
			continue
		}
		name := "samples"
		if len(totals) > 1 || prof.SampleType[event].Type == name {
			name = prof.SampleType[event].Type + "-samples"
		}
		indexes[event] = len(prof.SampleType)
		prof.SampleType = append(prof.SampleType, &profile.ValueType{Type: name, Unit: "count"})
	}
	if first := totals[0]; first.samples > 0 {
		prof.Period = int64(min(first.weight/first.samples, math.MaxInt64))
	}
	return indexes
}
