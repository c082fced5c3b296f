// Profiler is the inner loop of a sampling profiler: register and stack dumps
// go in, and a count for each distinct stack comes out, as flame graph tools
// read it.
//
//	go run ./examples/profiler perf.data
//
// The dumps come from a recording or a snapshot here. An agent that reads the
// kernel's ring buffer would fill an unwind.Thread itself, with Regs from
// machine.PerfRegs, Stack from the sample and Space from capture.SpaceOf.
package main

import (
	"context"
	"io"
	"log"
	"os"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A profile counts stacks.
type profile struct {
	tracer *unspool.Tracer
	out    *unspool.Writer
	sample capture.Sample // reused by each add, as is stack
	stack  unspool.Stack
	// reasons has a made-up place for each way in which a stack can end early.
	reasons map[unwind.Reason]*unspool.Place
}

func newProfile(w io.Writer) (*profile, error) {
	out, err := unspool.NewWriter(w, unspool.Folded, nil)
	return &profile{tracer: unspool.NewTracer(nil), out: out, reasons: map[unwind.Reason]*unspool.Place{}}, err
}

// add allocates nothing for a stack that it has seen before.
func (p *profile) add(t *unwind.Thread) error {
	p.sample.Thread = *t
	p.tracer.Trace(context.Background(), &p.stack, &p.sample)

	// The outermost frame of a stack that ended early is no root, so the reason takes that place.
	if reason := p.stack.End.Reason; reason != unwind.Complete {
		if p.reasons[reason] == nil {
			p.reasons[reason] = &unspool.Place{Function: "[" + reason.String() + "]"}
		}
		p.stack.Frames = append(p.stack.Frames, unspool.Frame{Place: p.reasons[reason]})
	}
	return p.out.Write(&p.stack)
}

func run(w io.Writer, path string) error {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.Open(path, store, nil)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()

	p, err := newProfile(w)
	if err != nil {
		return err
	}
	for sample, err := range r.Samples() {
		if err != nil {
			return err
		}
		if err := p.add(&sample.Thread); err != nil {
			return err
		}
	}
	return p.out.Close()
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: profiler RECORDING")
	}
	if err := run(os.Stdout, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
