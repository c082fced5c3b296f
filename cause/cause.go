// Package cause describes why a thread died, or what it waits for.
//
// It holds only the types that a capture.Sample and an unspool.Stack share. They
// say what the capture proves and no more, so a zero field means unknown.
package cause

// A Fault is the signal with which a crash began. If a handler took that signal and
// raised another, as most crash handlers do, it is still the first.
type Fault struct {
	Signal int // its Linux number
	// Code is si_code by its name in sigaction(2), such as "SEGV_MAPERR" or
	// "SI_TKILL", or in decimal if it has none.
	Code string
	// Address is the memory that was touched or, for SIGILL, SIGFPE and SIGTRAP, the
	// instruction. HasAddress is false where the kernel gave none, as with SI_KERNEL.
	Address    uint64
	HasAddress bool
	Region     Region // what was at Address
	Sender     int    // the process behind a signal that was sent, as by kill or abort
	// PC is that of the frame which the signal interrupted. Any before it are the handler's.
	PC uint64
}

// A Region is the kind of address that a fault touched, by its name in JSON.
type Region string

const (
	// NearNull is the first 64 KiB, where a member of a null pointer's target lies.
	NearNull Region = "near-null"
	// StackOverflow is just past the end of the thread's stack, and close to its stack pointer.
	StackOverflow Region = "stack-overflow"
	// Unmapped is any other address at which nothing is mapped.
	Unmapped Region = "unmapped"
	// ReadOnly is memory that may not be written.
	ReadOnly Region = "read-only"
	// NotExecutable is data to which the thread jumped.
	NotExecutable Region = "not-executable"
	// NoAccess is memory that is mapped with no permission at all.
	NoAccess Region = "no-access"
)

// A Wait is a thread's wait for a mutex.
type Wait struct {
	Mutex uint64 // its address
	Owner int    // the thread that holds it
	// OwnerGone says that the process has no such thread: it has exited without
	// unlocking, or the mutex is shared with another process, or was inherited by fork.
	OwnerGone bool
	// Deadlock says that the waits lead from Owner back to this thread, and that none
	// of them has a timeout.
	Deadlock bool
}
