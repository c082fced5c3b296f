// Command crashreport turns a core into the JSON that a crash service would
// store: every thread's stack, the build IDs with which to name its frames
// again later, and a signature that is the same for the same crash.
//
//	crashreport [-exe FILE] [-sysroot DIR] CORE
//
// With "-" it reads standard input, as a kernel.core_pattern handler must.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

type report struct {
	Program   string                    `json:"program"`
	Signal    int                       `json:"signal"`
	Signature string                    `json:"signature"`
	Fault     *fault                    `json:"fault,omitempty"`
	Message   string                    `json:"message,omitempty"`
	Command   []string                  `json:"command,omitempty"`
	Warnings  []string                  `json:"warnings,omitempty"`
	Threads   []thread                  `json:"threads"`
	Modules   map[string]module.BuildID `json:"modules"`
}

// A fault is the first signal, where report.Signal is the one that ended the process.
type fault struct {
	Signal int    `json:"signal"`
	Code   string `json:"code,omitempty"`
	Region string `json:"region,omitempty"`
}

type thread struct {
	TID    int     `json:"tid"`
	Frames []frame `json:"frames"`
	End    string  `json:"end"`
}

type frame struct {
	Function string `json:"function,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Module   string `json:"module,omitempty"`
	Offset   uint64 `json:"offset,omitempty"` // in the module's file
}

func main() {
	log.SetFlags(0)
	rep := &report{Modules: map[string]module.BuildID{}}
	opts := &capture.Options{Warn: func(err error) { rep.Warnings = append(rep.Warnings, err.Error()) }}
	flag.StringVar(&opts.Executable, "exe", "", "the program, if it has moved")
	flag.StringVar(&opts.Root, "sysroot", "", "where the core's paths are found")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: crashreport [-exe FILE] [-sysroot DIR] CORE")
	}
	if err := rep.read(flag.Arg(0), opts); err != nil {
		log.Fatal(err)
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	if err := out.Encode(rep); err != nil {
		log.Fatal(err)
	}
}

func (rep *report) read(path string, opts *capture.Options) (err error) {
	var r *capture.Reader
	if path == "-" {
		r, err = capture.NewReader(os.Stdin, module.NewStore(nil), opts)
	} else {
		r, err = capture.Open(path, module.NewStore(nil), opts)
	}
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()

	tracer := unspool.NewTracer(&unspool.Options{
		Unwind:  unwind.Options{MaxFrames: 200}, // enough of a stack overflow
		Symbols: symbol.Options{Names: symbol.Short},
	})
	var stack unspool.Stack
	for s, err := range r.Samples() {
		if err != nil {
			return err
		}
		tracer.Trace(context.Background(), &stack, s)
		if len(rep.Threads) == 0 { // the thread that crashed
			rep.Program, rep.Signal, rep.Signature = s.Name, s.Signal, stack.Signature()
			rep.Command, rep.Message = stack.Command, stack.Message
			if f := stack.Fault; f != nil {
				rep.Fault = &fault{Signal: f.Signal, Code: f.Code, Region: string(f.Region)}
			}
		}
		rep.Threads = append(rep.Threads, rep.thread(&stack))
	}
	return nil
}

func (rep *report) thread(stack *unspool.Stack) thread {
	t := thread{TID: stack.TID, End: stack.End.Reason.String()}
	for _, f := range stack.Frames {
		entry := frame{Function: f.Function, File: f.File, Line: f.Line}
		if f.HasFileOffset {
			rep.Modules[f.Module] = f.BuildID // For a missing file, this is what the core recorded.
			entry.Module = f.Module
			entry.Offset = f.FileOffset
			if !f.Exact {
				entry.Offset-- // A return address is looked up by the call before it.
			}
		}
		t.Frames = append(t.Frames, entry)
	}
	return t
}
