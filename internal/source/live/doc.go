// Package live reads running processes, on Linux.
//
// [Copy] stops a process through package ptrace, and copies its threads. The
// address space comes from /proc, which needs no stop.
package live
