// Package doctor says why stacks are short, wrong or unnamed, and what to do
// about it.
//
// Four separate things make a module's frames come out right. Symbols name
// functions, and line information adds files, lines and inlined calls. Unwind
// tables lead from a frame to its caller; so do frame pointers, which are all
// that some profilers can follow. A build may have any of the four without the
// others. [Examine] reports them for one module, and [ExamineFiles] for all that a
// build ships.
//
// [Diagnose] unwinds the samples of a capture, examines their modules, and
// ranks the weakest links: the modules and other causes that broke the most
// stacks or left the most frames unnamed. Each [Finding] has its remedy.
package doctor

import (
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A Report is the diagnosis of a capture.
type Report struct {
	Stacks int
	Ends   map[unwind.Reason]int // how many stacks ended in each way
	Frames int
	// Unnamed is how many of the frames have no function name, not counting
	// signal trampolines.
	Unnamed int
	// Weakest lists what broke stacks or left frames unnamed, worst first.
	Weakest []Finding
	// Modules lists the modules of the sampled processes, those with the most
	// frames first.
	Modules []Module
}

// A Module is what one ELF file provides, together with its debug files.
type Module struct {
	// Name is the path that was recorded or asked for; Info.Path is where it was found.
	Name string
	module.Info
	// Err is why the file cannot be used. The four facts are then zero.
	Err error

	Symbols Symbols
	// Lines is the share of the bytes of code that lie in functions with line
	// information. In a large module only an even sample of them is counted.
	Lines Share
	// UnwindTables is the share of the bytes of code that a table covers:
	// .eh_frame, .debug_frame, SFrame or Go's. The stubs that a linker adds,
	// which never have tables, are left out.
	UnwindTables Share
	// FramePointers is the share of functions that keep a frame pointer. Those
	// that need no stack frame, as most leaves do, are left out.
	FramePointers Share

	// Frames is how many frames of the capture lie in the module, including
	// any that the chosen methods miss.
	Frames int
	// Findings is what the module lacks.
	Findings []Finding
}

// A Share is a part of a whole. If Of is zero there was nothing to measure.
type Share struct{ Have, Of int }

// Symbols says which of a module's functions have names.
type Symbols uint8

// The levels of Symbols, in rising order.
const (
	NoFunctions       Symbols = iota
	ExportedFunctions         // stripped: only .dynsym is left
	AllFunctions              // .symtab, a debug file, MiniDebugInfo or Go's table
)

// String returns "none", "exported" or "all".
func (s Symbols) String() string {
	switch s {
	case AllFunctions:
		return "all"
	case ExportedFunctions:
		return "exported"
	}
	return "none"
}

// A Finding is one problem and its remedy.
type Finding struct {
	Problem Problem
	Module  string // the module or mapping at fault; "" if it is the capture

	// Stacks and Frames are set in Report.Weakest.
	Stacks int // how many stacks it ended early or took frames from
	Frames int // how many frames it left unnamed

	// Detail and Remedy are for people, and their wording may change.
	Detail, Remedy string
}

// A Problem is a kind of Finding. More may be added.
type Problem string

// Problems of a module.
const (
	MissingFile     Problem = "missing-file"
	WrongFile       Problem = "wrong-file"       // not the binary that ran
	BadFile         Problem = "bad-file"         // unreadable, damaged or foreign
	BadDebugFile    Problem = "bad-debug-file"   // of another build, or damaged
	NoSymbols       Problem = "no-symbols"       // for some or all functions
	NoLines         Problem = "no-lines"         // for most or all functions
	NoUnwindTables  Problem = "no-unwind-tables" // for some or all code
	BadUnwindTables Problem = "bad-unwind-tables"
	NoFramePointers Problem = "no-frame-pointers"
)

// Problems of code that has no module.
const (
	NoJITSymbols    Problem = "no-jit-symbols"
	NoJITUnwinding  Problem = "no-jit-unwinding"
	NoKernelSymbols Problem = "no-kernel-symbols"
	UnmappedCode    Problem = "unmapped-code"
	// InterpretedFrames is JavaScript that shows as V8's interpreter, not under its own name.
	InterpretedFrames Problem = "interpreted-frames"
	// PythonFrames is Python that shows as CPython's evaluation loop.
	PythonFrames Problem = "python-frames"
)

// Problems of a capture, or of how it was unwound.
const (
	NoCallGraph      Problem = "no-call-graph" // every sample is one address
	ShortStackCopy   Problem = "short-stack-copy"
	OtherStack       Problem = "other-stack"
	MissingMemory    Problem = "missing-memory"
	MissingRegisters Problem = "missing-registers"
	CorruptStack     Problem = "corrupt-stack"
	FrameLimit       Problem = "frame-limit"
	TooFewMethods    Problem = "too-few-methods"
	// Goroutines is a Go program of which only the threads have been read.
	Goroutines Problem = "goroutines"
)
