package capture_test

import (
	"bytes"
	"fmt"
	"log"
	"strings"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// The stack of a riscv64 core, on any host.
func ExampleOpen() {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.Open("../internal/testbins/data/riscv64/calls-gcc.core.gz", store, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()

	unwinder, symbolizer := unwind.New(nil), symbol.New(nil)
	for s, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		frames, end := unwinder.Append(nil, &s.Thread)
		fmt.Printf("%s took signal %d; its stack is %v\n", s.Name, s.Signal, end.Reason)
		for _, f := range frames {
			locations, _ := symbolizer.AppendProcess(nil, s.Thread.Space, f.Addr())
			for _, l := range locations {
				fmt.Println(l.Function, l.Line)
			}
		}
	}
	// Output:
	// calls-gcc took signal 11; its stack is complete
	// fault 8
	// scale 14
	// check 19
	// middle 27
	// outer 35
	// main 41
	// _start 0
}

// Samples that are kept past the next one must be cloned.
func ExampleNewReader() {
	const snapshot = `
		{"snapshot":1,"arch":"x86-64","pid":7}
		{"tid":7,"regs":{"rip":"0x401136","rsp":"0x7ffc2e10"}}
		{"tid":8,"recorded":["0x401136","0x401200"]}`
	r, err := capture.NewReader(strings.NewReader(snapshot), module.NewStore(nil), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	var kept []*capture.Sample
	for s, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		kept = append(kept, s.Clone())
	}
	fmt.Printf("%d at %#x, %d with %d recorded frames\n", kept[0].TID, kept[0].Thread.Regs.PC(), kept[1].TID, len(kept[1].Thread.Recorded))
	// Output: 7 at 0x401136, 8 with 2 recorded frames
}

// A snapshot of a core has the same stacks, and only the memory that they need.
func ExampleWriter() {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	core, err := capture.Open("../internal/testbins/data/x86-64/signals-gcc.core.gz", store, nil)
	if err != nil {
		log.Fatal(err)
	}
	var saved bytes.Buffer
	w := capture.NewWriter(&saved)
	for s, err := range core.Samples() {
		if err == nil {
			err = w.Write(s)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	_ = core.Close()

	r, err := capture.NewReader(&saved, store, nil)
	if err != nil {
		log.Fatal(err)
	}
	for s, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		frames, end := unwind.New(nil).Append(nil, &s.Thread)
		fmt.Println(len(frames), "frames,", end.Reason)
	}
	// Output: 9 frames, complete
}
