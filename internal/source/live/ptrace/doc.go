// Package ptrace stops all threads of a Linux process for a moment, and leaves
// the process as it was: running or stopped, and with every signal that was on
// its way.
//
// Stop seizes and interrupts each thread, calls a function that may read their
// registers, and detaches. The other functions read what /proc shows of a thread
// without stopping it, and Refusal explains why tracing was not allowed. The
// package is empty on other systems.
package ptrace
