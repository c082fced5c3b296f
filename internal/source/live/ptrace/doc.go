// Package ptrace stops all threads of a Linux process for a moment, and leaves
// the process as it was: running or stopped, and with every signal that was on
// its way. It is empty on other systems.
package ptrace
