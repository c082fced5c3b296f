// Package jit names and unwinds code that a program generates as it runs, for any
// kind of capture.
//
// Runtimes describe such code in two kinds of file, both defined by perf. A
// [PerfMap] is text, with a name for each range of addresses. A jitdump, which
// [Dump] reads, is a log of functions with their times, code, source lines and
// unwind tables. Either ends up as the Resolver of a module.Mapping, and a
// jitdump's function also as its Stepper.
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
