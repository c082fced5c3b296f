// Command backtrace prints the stacks of three small crashes, one each from
// x86-64, arm64 and riscv64, which are built into it with their programs. Given
// files, it prints the stacks of those instead.
//
//	go run ./examples/backtrace [CORE | SNAPSHOT | PERF.DATA ...]
package main

import (
	"embed"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

//go:embed captures
var captures embed.FS

func main() {
	log.SetFlags(0)
	if err := run(os.Stdout, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(w io.Writer, paths []string) error {
	if len(paths) == 0 {
		dir, err := os.MkdirTemp("", "backtrace")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if err := os.CopyFS(dir, captures); err != nil {
			return err
		}
		for _, arch := range []string{"x86-64", "arm64", "riscv64"} {
			paths = append(paths, filepath.Join(dir, "captures", arch, "calls-gcc.jsonl"))
		}
	}
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	for _, path := range paths {
		if err := printStacks(w, path, store); err != nil {
			return err
		}
	}
	return nil
}

// One of each serves every process and architecture.
var (
	unwinder   = unwind.New(nil)
	symbolizer = symbol.New(nil)
)

func printStacks(w io.Writer, path string, store *module.Store) error {
	r, err := capture.Open(path, store, nil)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	for s, err := range r.Samples() {
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%v, thread %d\n", s.Arch, s.TID)
		frames, end := unwinder.Append(nil, &s.Thread)
		for _, f := range frames {
			// A frame is several locations if calls were inlined into it. Even
			// with an error there is one, holding whatever is known.
			locations, _ := symbolizer.AppendProcess(nil, s.Thread.Space, f.Addr())
			for _, l := range locations {
				fmt.Fprintf(w, "  %#x %s\n", f.PC, describe(l))
			}
		}
		fmt.Fprintf(w, "  end: %v (%v)\n", end.Reason, end)
	}
	return nil
}

func describe(l symbol.Location) string {
	text := l.Function
	if text == "" {
		text = "??"
	}
	if l.File != "" {
		text += fmt.Sprintf(" at %s:%d", l.File, l.Line)
	}
	if l.Inlined {
		text += " (inlined)"
	}
	return text
}
