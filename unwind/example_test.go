package unwind_test

import (
	"fmt"
	"log"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

func ExampleUnwinder_Append() {
	r, err := capture.Open("../internal/testbins/data/arm64/calls-gcc.core.gz", module.NewStore(nil),
		&capture.Options{Executable: "../internal/testbins/data/arm64/calls-gcc"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()

	u, frames := unwind.New(nil), make([]unwind.Frame, 0, 256)
	for s, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		frames, end := u.Append(frames[:0], &s.Thread)
		fmt.Println(frames[0].Method, "and then", frames[1].Method)
		fmt.Println(end.Reason, "-", end)
	}
	// Output:
	// registers and then cfi
	// complete - the thread's outermost frame was reached
}

func ExampleCursor() {
	r, err := capture.Open("../internal/testbins/data/riscv64/calls-gcc.jsonl", module.NewStore(nil), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()

	u, names := unwind.New(nil), symbol.New(nil)
	for s, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		var c unwind.Cursor
		for c.Reset(u, &s.Thread); c.Next(); {
			locs, _ := names.AppendProcess(nil, s.Thread.Space, c.Frame().Addr())
			fmt.Println(locs[len(locs)-1].Function)
		}
		fmt.Println(c.End().Reason)
	}
	// Output:
	// fault
	// middle
	// outer
	// main
	// _start
	// complete
}
