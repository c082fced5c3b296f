package objfile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/bits"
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
	words [5]uint64 // few enough to compare on every use
	idAt  int
}

// idReach is how far into a file its build ID is looked for. Linkers put it in
// the first page, for the sake of cores.
const idReach = 4096

func fingerprintOf(data []byte, buildID string) (f fingerprint) {
	id, _ := hex.DecodeString(buildID)
	f.idAt = min(max(bytes.Index(data[:min(len(data), idReach)], id), 0), len(data)-headerSize)
	f.words = f.read(data)
	return f
}

// read returns e_entry, e_shoff, both ends of a 20-byte build ID, and what is usually
// the offset and the last word of the last section header.
func (f *fingerprint) read(data []byte) [5]uint64 {
	le, tail := binary.LittleEndian, data[len(data)-sectionHeaderSize:]
	return [5]uint64{
		le.Uint64(data[24:]), le.Uint64(data[40:]), le.Uint64(data[f.idAt:]) ^ bits.RotateLeft64(le.Uint64(data[f.idAt+12:]), 1),
		le.Uint64(tail[24:]), le.Uint64(tail[56:]),
	}
}

func (f *fingerprint) matches(data []byte) bool {
	w := f.read(data)
	return (w[0]^f.words[0])|(w[1]^f.words[1])|(w[2]^f.words[2])|(w[3]^f.words[3])|(w[4]^f.words[4]) == 0
}
