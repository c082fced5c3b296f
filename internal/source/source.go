package source

import (
	"errors"
	"time"

	"example.com/unspool/cause"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// A Source yields the samples of one capture.
type Source interface {
	// Next overwrites all of s, or returns io.EOF itself, not wrapped. The memory
	// that s refers to may be reused by the next call.
	Next(s *Sample) error
	// Close releases what the Source opened. The Input is closed after it.
	Close() error
}

// A Sample is capture.Sample, where its fields are documented. Package capture
// converts pointers between the two, which stops compiling if they differ.
type Sample struct {
	Thread   unwind.Thread
	Arch     machine.Arch
	Ranges   []machine.Bytes
	PID, TID int
	Name     string
	Time     time.Duration
	Event    string
	Weight   uint64
	Signal   int

	Goroutine *cause.Goroutine // never changed or reused

	Interpreted []unwind.InterpretedFrame

	// What these point to is never changed or reused, so that Stacks may share it.
	Fault    *cause.Fault
	Message  string
	Command  []string
	WaitsFor *cause.Wait
}

// Options is capture.Options, in the same way.
type Options struct {
	Root       string
	Executable string
	Kallsyms   string
	StackBytes int
	Name       string
	Warn       func(error)
	Confine    bool
	MaxBytes   int64
	Goroutines bool
	Python     bool
	Frequency  int
}

// Package capture exports and documents these errors.
var (
	ErrFormat          = errors.New("not a core, minidump, perf.data or snapshot")
	ErrTooLarge        = errors.New("the capture is too large")
	ErrNeedsExecutable = errors.New("the core does not list its files, and they cannot be found without the program that ran")
)
