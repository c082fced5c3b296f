package unspool

import (
	"strconv"
	"strings"
	"time"
	"unsafe"

	"example.com/unspool/cause"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A Stack is one thread at one moment. Zero fields are unknown. It holds no
// target memory and no open file, so it may be kept for as long as is useful.
type Stack struct {
	Arch     machine.Arch
	PID, TID int
	Name     string        // of the thread; a core has only that of the process
	Signal   int           // the Linux number of the signal that this thread took
	Time     time.Duration // on the recording's own clock
	Event    string        // what a profiler sampled on
	Weight   uint64        // how much of Event the sample stands for
	Frames   []Frame       // innermost first, one for each line of a backtrace
	End      unwind.End    // why there are no more frames
	// Outer is nil unless the stack has passed the default limit on frames, and the
	// capture holds its far end. Text shows it, and the other formats do not.
	Outer *Outer

	// Goroutine is the one whose stack this is, or nil: see capture.Options.Goroutines.
	// CreatedBy is the place of the go statement that made it, or nil.
	Goroutine *cause.Goroutine
	CreatedBy *Place

	// Fault is the signal with which the thread's crash began, or nil.
	Fault *cause.Fault
	// Message is the text of a failed assert, of malloc's abort, or of an uncaught
	// exception with its type. It is as the target has it: see [Escape].
	Message string
	// Command is the command line. Only the first stack of a process has it.
	Command []string
	// WaitsFor is the mutex on which the thread is blocked, or nil.
	WaitsFor *cause.Wait
	// Group is nil unless a [Grouper] made this Stack, to stand for all that are like it.
	Group *Group

	// Details is nil unless Options asks for registers or source. It then has one for each of Frames.
	Details []Detail
	// Modules is nil unless Options asks for it. It is by address, and is shared among stacks.
	Modules []LoadedModule
}

// Outer is the far end of a stack that has passed the limit on frames. In a runaway
// recursion it shows the call that began it.
type Outer struct {
	Skipped int        // the number of machine frames between Stack.Frames and these
	Frames  []Frame    // innermost first
	End     unwind.End // why there are no more frames
}

// String returns the stack in the Text format, which ends in a newline.
func (s *Stack) String() string {
	var b strings.Builder
	w := output.FoldingInterpreter(output.NewText(&b, false))
	// A Builder does not fail.
	_ = w.Write(s.internal())
	_ = w.Flush()
	return b.String()
}

// internal returns s as the internal packages declare it. They cannot import this
// one, and an alias would hide these types' fields from their documentation.
// TestInternalTypesMatch holds the two declarations to the same layout.
func (s *Stack) internal() *stacks.Stack { return (*stacks.Stack)(unsafe.Pointer(s)) }

// publicStack is the inverse of Stack.internal.
func publicStack(s *stacks.Stack) *Stack { return (*Stack)(unsafe.Pointer(s)) }

// A Frame is one source-level call. A function and the calls that were inlined
// into it make one machine frame, and have the same PC, SP and Method.
type Frame struct {
	PC, SP uint64        // SP is zero if it is not known
	Method unwind.Method // how the machine frame was found
	Kind   Kind
	*Place // never nil; shared among frames, and not to be changed
}

// Kind says what a Frame stands for.
type Kind uint8

const (
	// Call is a function with a machine frame of its own.
	Call Kind = iota
	// Inlined is a function that was inlined into the next Frame.
	Inlined
	// SignalTrampoline is what a signal handler returns to. The next Frame was interrupted.
	SignalTrampoline
	// Interpreted is a function that an interpreter runs. It has the PC, SP and Method of
	// the machine frame that runs it, which follows. If the native stack ended before that
	// frame, its PC and SP are zero.
	Interpreted
	// TailCall is a function that has left no machine frame, as it ended in a jump to another.
	// Its place is that jump or, if it may be one of several, the function's entry with no Line.
	// It has the SP and Method of the next machine frame. There are none without [Options.TailCalls].
	TailCall
)

// String returns "call", "inlined", "signal-trampoline", "interpreted" or "tail-call".
func (k Kind) String() string {
	switch k {
	case Call:
		return "call"
	case Inlined:
		return "inlined"
	case SignalTrampoline:
		return "signal-trampoline"
	case Interpreted:
		return "interpreted"
	case TailCall:
		return "tail-call"
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}

// A Place is a place in code. Zero fields are unknown. Its strings are as the
// target's files have them: pass them through [Escape] before printing them.
type Place struct {
	// Function is the name for people, and Linkage the one for the linker.
	Function, Linkage, File string
	// StartLine is the line on which the function is declared.
	Line, Column, StartLine int
	// Offset is how far the PC is into Function. An inlined call has none.
	Offset uint64
	// Exact says that the PC is the instruction that was about to run. Otherwise
	// it is a return address, and the place is that of the call before it.
	Exact bool
	// Guess marks a frame that [Options.Guess] found, and every frame beyond it. It
	// may be wrong, and callers may be missing before it.
	Guess bool

	// Module is the path that the capture recorded, or a name such as [vdso].
	Module  string
	BuildID module.BuildID
	// ELFAddr is the PC as the module's file numbers it, which is what objdump
	// shows. FileOffset is its offset in that file.
	ELFAddr, FileOffset uint64
	// HasFileOffset is true for all code that comes from a file, and HasELFAddr
	// only if that file is at hand.
	HasELFAddr, HasFileOffset bool
	// FunctionAddr is the ELF address at which a function without a name starts, as
	// the module's unwind table bounds it. It lets a profile count such a function as
	// one. It is zero if Function is known, or if no names were asked for.
	FunctionAddr uint64

	// These are the range and the file offset of the mapping. Processes share the
	// places of a module, so it is that of the first one in which this place was seen.
	MappingStart, MappingEnd, MappingOffset uint64

	// Language is that of an Interpreted frame, such as "python". Such a place has a
	// function, a file and lines, and no module.
	Language string
}

// Escape makes text from a target safe to print. It returns valid UTF-8 that stays
// on one line and cannot steer a terminal: control characters and invalid bytes
// are spelled \xNN or \uNNNN. A Writer does this itself.
func Escape(text string) string { return textio.Clean(text) }
