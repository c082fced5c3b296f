// Package lang is the interface to the runtimes of languages, which know things
// that native stacks do not show: goroutines, or an interpreter's frames.
//
// # Adding a runtime
//
// To read Lua, for example:
//
//  1. Make the directory lua, with a type that implements [Runtime].
//  2. Add an option to capture.Options and source.Options, and a row to the table in
//     internal/source/runtimes. Cores and running processes then have the runtime.
//
// Package demangle, beside the runtimes, needs none of this.
package lang

import (
	"iter"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A Runtime reads what one language's runtime knows of one process.
//
// Neither method can fail the capture, whose native frames are always given. Each
// reports what it cannot read to [Process.Warn], and keeps what it could.
type Runtime interface {
	// Find reports whether the process has this runtime, in a version that can be
	// read. It does all that needs only files, as a live process is still running:
	// p has no threads yet, and only its constant memory can be believed. Find is
	// called again if the process changes its mappings before it stops.
	Find(p *Process) bool

	// Read is called once, after Find has succeeded. A live process is stopped until
	// it returns, so it should copy what it needs and do little else. It may add to
	// the samples in p.Threads. It returns the samples of whatever else has a stack,
	// which follow those of the threads, or nil.
	Read(p *Process) source.Source
}

// A Process is a core's process, or a running one.
type Process struct {
	Arch   machine.Arch
	PID    int
	Space  *module.Space
	Memory machine.Memory
	// Live says that Memory ends with the call of Read. A core's lasts as long as
	// its samples do, so they may read it on demand.
	Live bool
	// StackBytes is the user's limit on the copy of each stack of a live process, or 0.
	StackBytes int
	// Threads has a sample for each thread. Its Thread can be unwound only with
	// this Memory, as the stack may not have been copied yet.
	Threads []source.Sample
	// Warn reports a problem. It need not name the capture.
	Warn func(error)
}

// A File is a module as a process has loaded it.
type File struct {
	Module *module.Module
	Name   string
	Bias   uint64 // what loading added to the addresses in the file
}

// Use runs fn while the file is open, as [objfile.Handle.Use] does.
func (f File) Use(fn func(*objfile.OpenModule) error) error {
	return bridge.HandleOf(f.Module).Use(fn)
}

// Files yields the files that the process has loaded, by address. It leaves out
// those that cannot be opened, which the stacks that need them report.
func (p *Process) Files() iter.Seq[File] {
	return func(yield func(File) bool) {
		var last File
		for m := range p.Space.All() {
			f, ok := fileOf(m)
			if !ok || f == last {
				continue
			}
			last = f
			if !yield(f) {
				return
			}
		}
	}
}

func fileOf(m module.Mapping) (f File, ok bool) {
	if m.Module == nil {
		return File{}, false
	}
	f = File{Module: m.Module, Name: m.Name}
	err := f.Use(func(o *objfile.OpenModule) error {
		f.Bias, ok = source.BiasOfCode(o.Main.Segments, m)
		return nil
	})
	return f, ok && err == nil
}
