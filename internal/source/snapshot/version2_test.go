package snapshot_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

func TestFrozenVersion2(t *testing.T) {
	o := capturetest.ReadPath(t, "../../testbins/frozen/x86-64/version2.jsonl", capture.Options{})
	var got []string
	for _, s := range o.Samples {
		line := fmt.Sprint(s.PID)
		frames, _ := capturetest.Unwinder.Append(nil, &s.Thread)
		for _, f := range frames {
			locations, _ := symbol.New(nil).AppendProcess(nil, s.Thread.Space, f.Addr())
			line += ";" + locations[0].Function
		}
		got = append(got, line)
	}
	want := []string{"100;main;_start", "101;generated;_start", "101;generated;", "100;main;_start"}
	if !slices.Equal(got, want) || o.Err != nil {
		t.Errorf("got %q, %v", got, o.Err)
	}
}

func TestVersion1IgnoresTheKeysOfVersion2(t *testing.T) {
	const text = `{"based_on":7,"snapshot":1,"arch":"x86-64","keep_as":"mine"} {"recorded":[]}`
	capturetest.ReadStream(t, []byte(text), capture.Options{}).Only(t)
}

// changingSamples returns samples of processes that take turns, and map and unmap
// code between them. Now and then one is replaced by its child.
func changingSamples(n int) (samples []*capture.Sample) {
	spaces := make([]*module.Space, 3)
	pids := []int{1, 2, 3}
	for i := range n {
		turn, addr := i%len(spaces), uint64(0x1000+32*i)
		spaces[turn] = spaces[turn].Map(module.Mapping{Start: addr, End: addr + 16, Name: fmt.Sprint("code ", i)})
		if i%7 == 0 {
			spaces[turn] = spaces[turn].Unmap(addr-200, addr-90)
		}
		if i%10 == 0 {
			pids[turn] = 10 + i
		}
		s := &capture.Sample{Arch: machine.AMD64, PID: pids[turn]}
		s.Thread.Space = spaces[turn]
		samples = append(samples, s)
	}
	return samples
}

func layoutOf(s *capture.Sample) (layout []module.Mapping) {
	for m := range s.Thread.Space.All() {
		layout = append(layout, m)
	}
	return layout
}

func TestSnapshotGrowsInStepWithItsSamples(t *testing.T) {
	if small := capturetest.SnapshotOf(t, changingSamples(100)...); bytes.Contains(small, []byte(`"snapshot":2`)) {
		t.Error("a small snapshot is not of version 1")
	}
	samples := changingSamples(2000)
	half, whole := capturetest.SnapshotOf(t, samples[:1000]...), capturetest.SnapshotOf(t, samples...)
	if perSample := (len(whole) - len(half)) / 1000; perSample > 400 {
		t.Errorf("each later sample takes %d bytes", perSample)
	}
	// Snapshots can be joined, although their slots have the same numbers.
	samples = slices.Concat(samples[:1000], samples)
	back := capturetest.ReadStream(t, slices.Concat(half, whole), capture.Options{})
	if back.Err != nil || len(back.Samples) != len(samples) {
		t.Fatalf("read %d samples: %v", len(back.Samples), back.Err)
	}
	for i, s := range back.Samples {
		if s.PID != samples[i].PID || !slices.Equal(layoutOf(s), layoutOf(samples[i])) {
			t.Fatalf("sample %d has changed", i)
		}
	}
}
