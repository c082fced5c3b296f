package unspool_test

import (
	"fmt"
	"log"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// This prints every stack of a core, perf.data or snapshot.
func Example() {
	path := "internal/testbins/data/arm64/calls-gcc.jsonl"
	r, err := capture.Open(path, module.NewStore(nil), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()

	unwinder, symbolizer := unwind.New(nil), symbol.New(nil)
	for sample, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		frames, end := unwinder.Append(nil, &sample.Thread)
		for _, frame := range frames {
			locations, _ := symbolizer.AppendProcess(nil, sample.Thread.Space, frame.Addr())
			for _, l := range locations { // one for each inlined call
				fmt.Printf("%s %s:%d\n", l.Function, l.File, l.Line)
			}
		}
		fmt.Println(end.Reason) // "complete", or why not
	}
	// Output:
	// fault /src/calls.c:8
	// scale /src/calls.c:14
	// check /src/calls.c:19
	// middle /src/calls.c:27
	// outer /src/calls.c:35
	// main /src/calls.c:41
	// _start :0
	// complete
}
