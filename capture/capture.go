// Package capture reads threads from cores, minidumps, perf.data, snapshots and processes.
//
// Whatever the source, a [Reader] yields [Sample] values, each holding an
// [unwind.Thread] that is ready to be unwound and the address space in which
// to symbolize its frames. [Open] and [NewReader] tell the kind of input by its
// content, also through gzip, zstd, xz and lz4; [Process] copies the threads of a
// running process. A [Writer] saves any sample as a snapshot, a small text
// format that crash handlers and debugger scripts can write too.
//
// Reading a capture records where its files are, and the [module.Store] opens
// each when a frame needs it. So a missing or mismatched library is no error
// here: it ends the stacks that pass through it, with that reason.
//
// Wherever a function takes a Store, nil stands for a new one with the default
// options. Nothing else can use or close that, so pass your own to share files
// among captures, or to release them at a moment of your choice.
package capture

import (
	"slices"
	"strconv"
	"time"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// ErrFormat reports input that is not a capture, such as an executable.
var ErrFormat = source.ErrFormat

// ErrTooLarge reports a capture that is larger than [Options.MaxBytes].
var ErrTooLarge = source.ErrTooLarge

// ErrNeedsExecutable is wrapped by the warning for a core that does not list its
// mapped files, such as one from qemu, when its main program is not found.
// Setting [Options.Executable] is the remedy.
var ErrNeedsExecutable = source.ErrNeedsExecutable

// A Sample is one thread at one moment. Zero fields are unknown.
type Sample struct {
	Thread   unwind.Thread
	Arch     machine.Arch    // set even if the thread has no registers
	Ranges   []machine.Bytes // copied memory beyond Thread.Stack; Thread.Memory reads it too
	PID, TID int
	Name     string        // of the thread; a core has only that of the process
	Time     time.Duration // on the recording's own clock
	Event    string        // what a profiler sampled on
	Weight   uint64        // how much of Event the sample stands for
	Signal   int           // the Linux number of the signal that this thread took

	// Goroutine is the one that the sample is of, or nil: see Options.Goroutines. Its
	// TID is zero unless it is on a thread.
	Goroutine *cause.Goroutine

	// Interpreted has the frames of an interpreter that the thread runs, innermost first.
	Interpreted []unwind.InterpretedFrame

	// Fault and Message are what the capture itself records of a crash. A Tracer goes
	// on to look in the thread's frames and memory, so a Stack may have more. A
	// Fault that has its PC is taken to be the first.
	Fault   *cause.Fault
	Message string
	// Command is the command line. Only the first sample of a process has it.
	Command  []string
	WaitsFor *cause.Wait // the mutex on which the thread is blocked, or nil
}

// Clone returns a Sample that outlives the iteration. What was copied into it
// outlives the Reader too; the rest of a core's memory, which Thread.Memory
// reads on demand, fails with [fs.ErrClosed] once the Reader is closed.
func (s *Sample) Clone() *Sample {
	c := *s
	c.Thread.Stack.Data = slices.Clone(s.Thread.Stack.Data)
	c.Thread.Recorded = slices.Clone(s.Thread.Recorded)
	c.Interpreted = slices.Clone(s.Interpreted)
	c.Ranges = source.Ranges(s.Ranges).Clone()
	if m, ok := s.Thread.Memory.(*source.CopiedMemory); ok {
		copied := *m
		copied.Sample = c.Ranges
		c.Thread.Memory = &copied
	}
	return &c
}

// Options say where a capture's files are and how to read it.
type Options struct {
	// Root is the directory under which recorded paths are found. The host's file
	// then serves only if it has the recorded build ID. A relative path starts from
	// the capture's directory, and is not under Root: see Confine.
	Root string
	// Executable is the main program, where the recorded path is missing or
	// stale. In a recording of several programs it stands for the mappings with
	// its build ID or file name. It is not looked up under Root.
	Executable string
	// Kallsyms names a copy of the recording machine's /proc/kallsyms.
	Kallsyms string
	// StackBytes is the most that Process copies of each stack. The default is
	// as much as unwinding it takes. For Record, the default and the most is 65,528.
	StackBytes int
	// Name is what messages call the input of NewReader.
	Name string
	// Warn is told of damage that was skipped: lost events, a bad record, a core
	// that is cut short.
	Warn func(error)
	// Confine is for a capture that is not trusted. No path in it, or in the files
	// that it leads to, then reaches outside Root, which must be set. Relative paths
	// start from the capture's directory if that is under Root, and otherwise from Root.
	// The host's files, its processes and perf's cache are not used. Executable,
	// Kallsyms and the Store's files and debug directories, by build ID, still are.
	Confine bool
	// MaxBytes limits the size of a capture, both as it is stored and once it is
	// decompressed. Past it, reading fails with [ErrTooLarge]. Zero means no limit.
	MaxBytes int64
	// Goroutines gives a sample for each goroutine of a Go program, as well as for the
	// threads that run none. Python puts the frames of a CPython interpreter among the
	// native ones. Both read the heap, and so need a core or a running process. Warn is
	// told of what cannot be read. A snapshot gives whatever it was written with.
	Goroutines bool
	Python     bool
	// Frequency is how many samples Record takes in each second of CPU time. The default is 99.
	Frequency int
}

// Format is a kind of capture.
type Format uint8

// The kinds of capture.
const (
	Core Format = iota + 1
	Snapshot
	PerfData
	Live
	Minidump
	Sampled // from Record or RecordCommand
)

var formatNames = map[Format]string{
	Core:     "core",
	Snapshot: "snapshot",
	PerfData: "perf.data",
	Live:     "process",
	Minidump: "minidump",
	Sampled:  "sampled",
}

// String returns "core", "snapshot", "perf.data", "process", "minidump" or "sampled".
func (f Format) String() string {
	if name, ok := formatNames[f]; ok {
		return name
	}
	return "Format(" + strconv.Itoa(int(f)) + ")"
}
