package object

import (
	"errors"
	"fmt"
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
func Guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			if _, isFault := r.(interface{ Addr() uintptr }); !isFault {
				panic(r)
			}
			err = errFault
		}
	}()
	return fn()
}

// named puts the file's name on a fault. Other errors have it already.
func named(path string, err error) error {
	if err == errFault { //nolint:errorlint // only the bare fault lacks a name
		return fmt.Errorf("%s: %w", path, ErrChanged)
	}
	return err
}

// A fingerprint is a copy of the parts of a mapped file that show whether it
// was rewritten in place, which changes the mapping without any fault. Reading
// the tail also brings out any truncation at once.
type fingerprint struct {
	head [1024]byte // the headers and, nearly always, the build ID
	tail [128]byte  // the last section headers
}

func fingerprintOf(data []byte) (f fingerprint) {
	copy(f.head[:], data)
	copy(f.tail[:], data[max(len(data)-len(f.tail), 0):])
	return f
}

func (f *fingerprint) matches(data []byte) bool {
	h, t := min(len(data), len(f.head)), min(len(data), len(f.tail))
	return string(f.head[:h]) == string(data[:h]) && string(f.tail[:t]) == string(data[len(data)-t:])
}
