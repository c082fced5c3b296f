package cause

// A Goroutine says which goroutine of a Go program a stack is, and what it waits for.
type Goroutine struct {
	ID uint64
	// State and WaitReason are in the words of the runtime's own tracebacks, such as
	// "waiting" and "chan receive". "running", "runnable" and "syscall" have no reason.
	State, WaitReason string
	// CreatorPC is the return address of the go statement that made it, and Parent the
	// goroutine that ran that. The main goroutine has neither.
	CreatorPC, Parent uint64
}
