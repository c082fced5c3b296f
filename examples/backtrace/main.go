// Command backtrace prints the stacks of three small crashes, one each from
// x86-64, arm64 and riscv64, which are built into it with their programs. Given
// files, it prints the stacks of those instead.
//
//	go run ./examples/backtrace [CORE | SNAPSHOT | PERF.DATA ...]
package main

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"example.com/unspool"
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
	for _, path := range paths {
		for stack, err := range unspool.File(context.Background(), path, nil) {
			if err != nil {
				return err
			}
			fmt.Fprintf(w, "%v, thread %d\n", stack.Arch, stack.TID)
			for _, f := range stack.Frames {
				fmt.Fprintf(w, "  %#x %s\n", f.PC, describe(f))
			}
			fmt.Fprintf(w, "  end: %v (%v)\n", stack.End.Reason, stack.End)
		}
	}
	return nil
}

func describe(f unspool.Frame) string {
	text := cmp.Or(f.Function, "??")
	if f.File != "" {
		text += fmt.Sprintf(" at %s:%d", f.File, f.Line)
	}
	if f.Kind == unspool.Inlined {
		text += " (inlined)"
	}
	// Names come from the program's files, which may hold anything.
	return unspool.Escape(text)
}
