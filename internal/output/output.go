// Package output writes stacks in the formats of "unspool stack", one file for
// each format. A new format is a Writer here, a Format and a case of NewWriter in
// the root package's writer.go, and a choice of --format in cmd/unspool/stack.go.
//
// Every format renders a machine frame once, keeps the result in a chainCache of
// its own, and copies it for each further frame there. Names come from untrusted
// files, so each format makes them safe in its own way.
package output

import (
	"cmp"
	"io"
	"path"
	"strconv"
	"strings"

	"example.com/unspool/internal/stacks"
)

// A Writer writes stacks in one format. It neither keeps nor changes a Stack.
type Writer interface {
	Write(*stacks.Stack) error
	// Flush writes what is buffered. For a format that adds stacks up, that is
	// everything: call it once, at the end.
	Flush() error
}

// bufferSize is how much output is gathered for one write: a pipe's capacity.
const bufferSize = 64 << 10

// A buffer gathers output. Unlike with a bufio.Writer, the formats append to b
// directly, which saves a call and a copy for each piece of a line.
type buffer struct {
	w   io.Writer
	b   []byte
	err error // of the first write that failed
}

// flushIfFull writes the buffer out if it is full. An error stays in o.err.
func (o *buffer) flushIfFull() {
	if len(o.b) >= bufferSize {
		_ = o.Flush()
	}
}

func (o *buffer) Flush() error {
	if o.err == nil && len(o.b) > 0 {
		_, o.err = o.w.Write(o.b)
	}
	o.b = o.b[:0]
	return o.err
}

// weight is what a stack adds to a profile. With no weight, each sample counts once.
func weight(st *stacks.Stack) uint64 { return max(st.Weight, sampleCount(st)) }

func appendHex(b []byte, v uint64) []byte {
	return strconv.AppendUint(append(b, "0x"...), v, 16)
}

// placeholderName stands in for the name of a function that has none: module+offset
// where there is a module, or else the name of a special mapping such as [vdso].
func placeholderName(p *stacks.Place) string {
	switch {
	case p.HasFileOffset:
		// All places in a function get the same offset, if its start is known.
		return string(appendHex([]byte(path.Base(p.Module)+"+"), cmp.Or(p.FunctionAddr, p.ModuleAddr())))
	case strings.HasPrefix(p.Module, "["):
		return p.Module
	}
	return "[unknown]"
}
