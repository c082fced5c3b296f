package unspool_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/module"
)

// This prints every stack of a core, perf.data or snapshot.
func Example() {
	ctx, path := context.Background(), "internal/testbins/data/arm64/calls-gcc.jsonl"

	for stack, err := range unspool.File(ctx, path, nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(stack)
	}
	// Output:
	// Thread 100 "calls-gcc", signal SIGSEGV
	// #0  0x00000000004001f0 in fault at /src/calls.c:8
	// #1  0x0000000000400234 in scale at /src/calls.c:14 [inlined]
	// #2  0x0000000000400234 in check at /src/calls.c:19 [inlined]
	// #3  0x0000000000400234 in middle at /src/calls.c:27
	// #4  0x0000000000400280 in outer at /src/calls.c:35
	// #5  0x00000000004001ac in main at /src/calls.c:41
	// #6  0x00000000004002a4 in _start+0x14 (calls-gcc)
}

// A core names its program by the path that it had on the machine that crashed.
func ExampleFile() {
	opts := &unspool.Options{Capture: capture.Options{Executable: "internal/testbins/data/x86-64/calls-gcc"}}
	for stack, err := range unspool.File(context.Background(), "internal/testbins/data/x86-64/calls-gcc.core.gz", opts) {
		if err != nil {
			log.Fatal(err)
		}
		for _, f := range stack.Frames[:4] {
			fmt.Printf("%s %s:%d (%v)\n", f.Function, f.File, f.Line, f.Kind)
		}
		fmt.Println(stack.End.Reason)
	}
	// Output:
	// fault /src/calls.c:8 (call)
	// scale /src/calls.c:14 (inlined)
	// check /src/calls.c:19 (inlined)
	// middle /src/calls.c:27 (call)
	// complete
}

// A Tracer takes samples from any source, here a stream, and reuses one Stack.
func ExampleTracer() {
	stream, err := os.Open("internal/testbins/data/riscv64/calls-gcc.core.gz")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = stream.Close() }()
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	reader, err := capture.NewReader(stream, store, &capture.Options{Executable: "internal/testbins/data/riscv64/calls-gcc"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = reader.Close() }()

	tracer := unspool.NewTracer(nil)
	var stack unspool.Stack
	for sample, err := range reader.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		tracer.Trace(context.Background(), &stack, sample)
		fmt.Println(stack.Arch, "died in", stack.Frames[0].Function)
	}
	// Output: riscv64 died in fault
}

func ExampleWriter() {
	w, err := unspool.NewWriter(os.Stdout, unspool.Folded, nil)
	if err != nil {
		log.Fatal(err)
	}
	var summary unspool.Summary
	for stack, err := range unspool.File(context.Background(), "internal/testbins/data/x86-64/calls-gcc.jsonl", nil) {
		if err != nil {
			log.Fatal(err)
		}
		summary.Add(stack)
		if err := w.Write(stack); err != nil {
			log.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary)
	// Output:
	// calls-gcc;_start;main;outer;middle;check;scale;fault 1
	// 1 stack: 100% complete
}
