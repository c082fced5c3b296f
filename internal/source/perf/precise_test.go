package perf_test

import (
	"bytes"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/machine"
)

func TestWhichSamplesHaveExecuted(t *testing.T) {
	const exactIP = 1 << 14 // PERF_RECORD_MISC_EXACT_IP
	for _, c := range []struct {
		arch machine.Arch
		misc uint16
		want bool
	}{
		{machine.AMD64, perftest.User | exactIP, true},
		{machine.AMD64, perftest.User, false},
		{machine.AMD64, perftest.Kernel | exactIP, false},
		{machine.ARM64, perftest.User | exactIP, false},
	} {
		p := newPerfProgram(t, testbins.Get(t, c.arch, "calls-gcc"))
		p.sample.Mode = c.misc
		recording := p.recording()
		sample := readPerf(t, recording.File(), capture.Options{}).samples[0]

		var snapshot bytes.Buffer
		if err := capture.NewWriter(&snapshot).Write(sample); err != nil {
			t.Fatal(err)
		}
		saved := readPerf(t, snapshot.Bytes(), capture.Options{}).samples[0]
		if sample.Thread.Executed != c.want || saved.Thread.Executed != c.want {
			t.Errorf("%+v: got %v, and %v from a snapshot", c, sample.Thread.Executed, saved.Thread.Executed)
		}
	}
}
