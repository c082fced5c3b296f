// Package jit names and unwinds code that a program generates as it runs, for any
// kind of capture.
//
// Runtimes describe such code in two kinds of file, both defined by perf. A
// [PerfMap] is text, with a name for each range of addresses. A jitdump, which
// [Dump] reads, is a log of functions with their times, code, source lines and
// unwind tables. A runtime may also keep a list of ELF objects in its own memory,
// which is GDB's JIT interface (gdbjit.go). Each ends up as the Resolver of a
// module.Mapping, and if it has unwind tables also as its Stepper.
//
// A recording follows these files through time. A core and a running process show
// one moment, for which [ReadCode] gathers all three.
package jit

import (
	"os"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/source"
)

// A Place is a path under a root directory, or on the host if Root is empty.
type Place struct{ Root, Path string }

// Beside returns the place of a file in the capture's own directory.
func Beside(in *source.Input, name string) Place {
	return Place{Root: in.LocateRoot(), Path: in.Locate(name)}
}

func (p Place) open() (*os.File, error) { return objfile.OpenIn(p.Root, p.Path) }
