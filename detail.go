package unspool

import (
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A Detail is what [Options.Registers] and [Options.SourceLines] add to one Frame.
type Detail struct {
	// Regs has the registers that are known in the frame: all of them where it was
	// interrupted, and elsewhere those that calls preserve. Its Arch is zero if none is.
	Regs machine.Regs
	// Source is the lines around the frame's, of which the first has the number FirstLine.
	// They are as the file has them, less their line ends: see [Escape].
	Source    []string
	FirstLine int
}

// A LoadedModule is a program or library of a process.
type LoadedModule struct {
	Path    string // as the capture recorded it, or a name such as [vdso]
	BuildID module.BuildID
	// Address is where its ELF header was loaded. If its file is Missing, that is worked
	// out from the offset of its code, and may be a few pages too high.
	Address uint64
	Missing bool
}

// Signature names a crash, so that reports of the same one can be grouped. It is the
// program's three innermost functions at the first fault, as in "parse < load < main",
// without signal handlers and without the frames by which a runtime aborts, throws or
// panics, or calls the program back. For a stack overflow it is the functions that recur.
//
// It has no address that changes between runs, and no line, so it outlasts most edits. A
// frame without a name is its module and offset, which hold for one build. It is made of
// the target's text: see [Escape].
func (s *Stack) Signature() string { return s.internal().Signature() }
