// Package live reads running processes, on Linux.
//
// [Copy] stops a process through package ptrace, and copies its threads. [SpaceOf]
// gives only its address space, which comes from /proc and needs no stop.
package live
