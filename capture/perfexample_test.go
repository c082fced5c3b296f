package capture_test

import (
	"fmt"
	"log"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A recording is read like any capture. This adds up the CPU time spent in each
// function and its callees.
func ExampleOpen_recording() {
	r, err := capture.Open("../internal/testbins/perf/calls.data", module.NewStore(nil), &capture.Options{
		Warn: func(err error) { log.Print(err) }, // lost events, a cut-off file
	})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()

	unwinder, symbolizer := unwind.New(nil), symbol.New(&symbol.Options{NoLines: true})
	nanoseconds := map[string]uint64{}
	var frames []unwind.Frame
	for s, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		if s.Event != "cpu-clock" {
			continue
		}
		frames, _ = unwinder.Append(frames[:0], &s.Thread)
		for _, f := range frames {
			locations, _ := symbolizer.AppendProcess(nil, s.Thread.Space, f.Addr())
			nanoseconds[locations[0].Function] += s.Weight
		}
	}
	fmt.Println(nanoseconds["main"])
	// Output: 6000000
}
