package objfile

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
)

// Errors that package module exports.
var (
	ErrMismatch = errors.New("build ID does not match")
	ErrChanged  = errors.New("file changed while in use")
)

// errFault is the ErrChanged that Guard gives, before a file is named.
var errFault = fmt.Errorf("%w", ErrChanged)

// Guard runs fn, and turns a fault on mapped memory, which is what reading a
// truncated file comes to, into ErrChanged. Any other panic passes through.
// It covers this goroutine only.
func Guard(fn func() error) error { return guard(fn, func() bool { return false }) }

// guard is Guard for a caller that can tell afterwards whether a file has changed.
func guard(fn func() error, fileChanged func() bool) (err error) {
	previous := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(previous)
	defer func() {
		panicked := recover()
		if panicked == nil {
			return
		}
		cause, _ := panicked.(runtime.Error)
		if !isFault(cause, fileChanged) {
			panic(panicked)
		}
		err = errFault
	}()
	return fn()
}

// isFault tells a fault on a mapped file from a bug. cause is nil for a panic that
// did not come from the runtime.
func isFault(cause runtime.Error, fileChanged func() bool) bool {
	if cause == nil {
		return false
	}
	if _, hasAddress := cause.(interface{ Addr() uintptr }); hasAddress {
		return true
	}
	// Bytes that change between two reads can defeat a check of bounds. And qemu-user
	// reports SIGBUS without an address, which Go takes for a nil pointer.
	return fileChanged()
}

// isUnnamedFault reports whether err comes straight from a guard. A wrapped
// ErrChanged is about some other file, which it names already.
func isUnnamedFault(err error) bool {
	return err == errFault //nolint:errorlint // a wrapped fault must not match
}

// nameFault puts the file's name on a fault. Other errors have it already.
func nameFault(path string, err error) error {
	if isUnnamedFault(err) {
		return fmt.Errorf("%s: %w", path, ErrChanged)
	}
	return err
}
