package unspool_test

// These are the programs of docs/library.md. Each is run on a fixture.

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/module/debuginfod"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

const fixtures = "internal/testbins/"

func printCrash(ctx context.Context, core, program string) error {
	opts := &unspool.Options{Fetcher: debuginfod.FromEnv()}
	opts.Capture.Executable = program
	opts.Capture.Warn = func(err error) { log.Print(err) }

	for stack, err := range unspool.File(ctx, core, opts) {
		if err != nil {
			return err
		}
		if stack.Signal == 0 {
			continue // This thread did not crash.
		}
		for _, f := range stack.Frames {
			fmt.Printf("%s %s:%d\n", unspool.Escape(f.Function), unspool.Escape(f.File), f.Line)
		}
		if stack.End.Reason != unwind.Complete {
			fmt.Println("callers are missing:", stack.End)
		}
	}
	return nil
}

func Example_core() {
	err := printCrash(context.Background(), fixtures+"data/arm64/calls-gcc.core.gz", fixtures+"data/arm64/calls-gcc")
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// fault /src/calls.c:8
	// scale /src/calls.c:14
	// check /src/calls.c:19
	// middle /src/calls.c:27
	// outer /src/calls.c:35
	// main /src/calls.c:41
	// _start :0
}

func convert(ctx context.Context, out io.Writer, format unspool.Format, recording, event string) error {
	w, err := unspool.NewWriter(out, format, nil)
	if err != nil {
		return err
	}
	for stack, err := range unspool.File(ctx, recording, nil) {
		if err != nil {
			return err
		}
		if stack.Event != event {
			continue
		}
		if err := w.Write(stack); err != nil {
			return err
		}
	}
	return w.Close()
}

func Example_recording() {
	if err := convert(context.Background(), os.Stdout, unspool.Folded, fixtures+"perf/calls.data", "cpu-clock"); err != nil {
		log.Fatal(err)
	}
	// Output: calls-gcc;_start;main;outer;middle;check;scale;fault 6000000
}

// A profiler turns the samples of one process into a profile.
type profiler struct {
	space  *module.Space
	tracer *unspool.Tracer
	out    *unspool.Writer
	sample capture.Sample
	stack  unspool.Stack
}

// add takes the registers of a thread, and a copy of its stack from the stack pointer up.
func (p *profiler) add(ctx context.Context, regs machine.Regs, stack []byte) error {
	p.sample.Thread = unwind.Thread{
		Regs:  regs,
		Stack: machine.Bytes{Addr: regs.SP(), Data: stack},
		Space: p.space,
	}
	p.tracer.Trace(ctx, &p.stack, &p.sample)
	return p.out.Write(&p.stack)
}

func Example_ownSamples() {
	// A snapshot stands in for the ring buffer and for capture.SpaceOf.
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.Open(fixtures+"data/riscv64/calls-gcc.jsonl", store, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()

	out, _ := unspool.NewWriter(os.Stdout, unspool.Folded, nil)
	p := &profiler{tracer: unspool.NewTracer(nil), out: out}
	for s, err := range r.Samples() {
		if err != nil {
			log.Fatal(err)
		}
		p.space = s.Thread.Space
		copied := s.Thread.Stack.Data[s.Thread.Regs.SP()-s.Thread.Stack.Addr:]
		if err := p.add(context.Background(), s.Thread.Regs, copied); err != nil {
			log.Fatal(err)
		}
	}
	if err := out.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: _start;main;outer;middle;check;scale;fault 1
}

// A server names addresses for any number of goroutines.
type server struct {
	store      *module.Store
	symbolizer *symbol.Symbolizer
	fetcher    module.Fetcher
}

func (s *server) lookUp(ctx context.Context, id module.BuildID, fileOffset uint64) ([]symbol.Location, error) {
	m := s.store.Module(module.Ref{BuildID: id})
	// This returns at once if the module lacks nothing.
	if err := m.Fetch(ctx, s.fetcher); err != nil {
		return nil, err
	}
	return s.symbolizer.AppendOffset(nil, m, fileOffset)
}

// An archive has one file, whatever is asked for.
type archive string

func (path archive) Fetch(context.Context, module.BuildID, module.Artifact) (string, error) {
	return string(path), nil
}

func Example_symbolServer() {
	s := &server{store: module.NewStore(nil), symbolizer: symbol.New(nil), fetcher: archive(fixtures + "data/x86-64/calls-gcc")}
	defer func() { _ = s.store.Close() }()
	locations, err := s.lookUp(context.Background(), "7e0b32eedddd68acb5d6e91bdac08b6d8d7dd737", 0x21e)
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range locations {
		fmt.Println(l.Function, l.Line)
	}
	// Output:
	// scale 14
	// check 19
	// middle 27
}

func readUpload(ctx context.Context, dir string, use func(*unspool.Stack)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	opts := &unspool.Options{Capture: capture.Options{Root: dir, Confine: true, MaxBytes: 1 << 30}}
	for stack, err := range unspool.File(ctx, filepath.Join(dir, "capture"), opts) {
		if err != nil {
			return err
		}
		use(stack)
	}
	return nil
}

// The snapshot names its program by a relative path, which stays in the directory.
func Example_upload() {
	dir, _ := os.MkdirTemp("", "upload")
	defer func() { _ = os.RemoveAll(dir) }()
	for from, to := range map[string]string{"signals-gcc.jsonl": "capture", "signals-gcc": "signals-gcc"} {
		data, _ := os.ReadFile(fixtures + "data/x86-64/" + from)
		_ = os.WriteFile(filepath.Join(dir, to), data, 0o600)
	}
	err := readUpload(context.Background(), dir, func(s *unspool.Stack) { fmt.Println(s.Frames[0].Function) })
	if err != nil {
		log.Print(err)
	}
	// Output: fault
}
