package object

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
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

// guard is Guard for a caller that can tell afterwards whether a file was
// truncated. qemu-user reports SIGBUS without an address, which looks like a nil
// pointer; that passes for a fault only if truncated says so.
func guard(fn func() error, truncated func() bool) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		r := recover()
		if r == nil {
			return
		}
		_, hasAddress := r.(interface{ Addr() uintptr })
		e, fromRuntime := r.(runtime.Error)
		if !hasAddress && (!fromRuntime || !strings.Contains(e.Error(), "invalid memory address") || !truncated()) {
			panic(r)
		}
		err = errFault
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
	header, id, tail [headerSize]byte
	idAt             int
}

// idReach is how far into a file its build ID is looked for. Linkers put it in
// the first page, for the sake of cores.
const idReach = 4096

func fingerprintOf(data []byte, buildID string) (f fingerprint) {
	id, _ := hex.DecodeString(buildID)
	f.idAt = min(max(bytes.Index(data[:min(len(data), idReach)], id), 0), len(data)-headerSize)
	copy(f.header[:], data)
	copy(f.id[:], data[f.idAt:])
	copy(f.tail[:], data[len(data)-headerSize:])
	return f
}

func (f *fingerprint) matches(data []byte) bool {
	type part = *[headerSize]byte
	return f.header == *part(data) && f.id == *part(data[f.idAt:]) && f.tail == *part(data[len(data)-headerSize:])
}
