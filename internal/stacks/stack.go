// Package stacks turns samples into named stacks.
//
// It works at two levels. Tracer.Unwind gives a MachineStack: the unwinder's
// frames, each with the Site that names it. Tracer.Trace goes on to a Stack,
// which has a Frame for each line of a backtrace. Frames that are no machine
// frame of their own, such as inlined calls, are spliced in at that step.
//
// A profile holds millions of frames at a few thousand addresses. So a Tracer
// resolves each address once, and all frames there share the result.
package stacks

import (
	"iter"
	"time"

	"example.com/unspool/cause"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// Stack, Outer, Frame, Place and Kind are the root package's types of the same names,
// and are documented there. They are declared again because the root package
// imports this one and the output formats, which therefore cannot import it.
// A test there holds the two declarations to the same layout.

// A Stack is one thread at one moment.
type Stack struct {
	Arch     machine.Arch
	PID, TID int
	Name     string
	Signal   int
	Time     time.Duration
	Event    string
	Weight   uint64
	Frames   []Frame
	End      unwind.End
	Outer    *Outer

	Goroutine *cause.Goroutine
	CreatedBy *Place

	Fault    *cause.Fault
	Message  string
	Command  []string
	WaitsFor *cause.Wait
	Group    *Group
	Details  []Detail
	Modules  []LoadedModule
}

// Outer is the far end of a stack that has passed the limit on frames.
type Outer struct {
	Skipped int
	Frames  []Frame
	End     unwind.End
}

// A Frame is one source-level call.
type Frame struct {
	PC, SP uint64
	Method unwind.Method
	Kind   Kind
	*Place
}

// Kind says what a Frame stands for.
type Kind uint8

// The kinds of Frame.
const (
	Call Kind = iota
	Inlined
	SignalTrampoline
	Interpreted
	TailCall
)

// A Place is a place in code.
type Place struct {
	Function, Linkage, File string
	Line, Column, StartLine int
	Offset                  uint64
	Exact                   bool
	Guess                   bool

	Module                    string
	BuildID                   module.BuildID
	ELFAddr, FileOffset       uint64
	HasELFAddr, HasFileOffset bool
	FunctionAddr              uint64

	MappingStart, MappingEnd, MappingOffset uint64

	Language string
}

// HasOffset reports whether Offset is known. A return address is never at the
// start of its function, so for one of those zero means unknown.
func (p *Place) HasOffset() bool {
	return p.Function != "" && (p.Exact || p.Offset != 0)
}

// Mapped reports whether the place lies in a mapping.
func (p *Place) Mapped() bool { return p.MappingEnd != 0 }

// ModuleAddr returns the ELF address of the PC or, where the module's file is
// missing, its offset in that file.
func (p *Place) ModuleAddr() uint64 {
	if p.HasELFAddr {
		return p.ELFAddr
	}
	return p.FileOffset
}

// An InlineChain is the Frames of one machine frame: the calls that were
// inlined, innermost first, and then the function that holds them.
type InlineChain []Frame

// Outermost returns the function that holds the rest of the chain.
func (c InlineChain) Outermost() *Frame { return &c[len(c)-1] }

// Chains yields the machine frames that frames make up, innermost first.
func Chains(frames []Frame) iter.Seq[InlineChain] {
	return func(yield func(InlineChain) bool) {
		start := 0
		for i := range frames {
			// A caller may have cut the stack short in the middle of a chain.
			if frames[i].Kind == Inlined && i+1 < len(frames) {
				continue
			}
			if !yield(frames[start : i+1]) {
				return
			}
			start = i + 1
		}
	}
}
