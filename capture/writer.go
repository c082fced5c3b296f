package capture

import (
	"io"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/snapshot"
)

// A Writer writes samples in the snapshot format, which is JSON Lines.
//
// A snapshot gives the same stacks as its source, and is much smaller than a
// core: the Writer unwinds each sample once to learn what memory it needs beyond
// its stack (an alternate signal stack, a goroutine's, generated code), and keeps
// only that. It also keeps the vDSO, each file's build ID and absolute path, and
// the names that a mapping's Resolver gives the frames. It cannot keep a Stepper.
//
// It writes version 1 of the format, unless processes change or take turns so often
// that repeating them would outweigh the samples. Then it goes on in version 2.
//
// A Writer is for one goroutine. It has no buffer to flush.
type Writer struct {
	snapshot snapshot.Writer
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) *Writer { return &Writer{snapshot.Writer{Out: w}} }

// Write writes s, after an object for its process if that has changed. The
// Reader of s and its Store must still be open.
func (w *Writer) Write(s *Sample) error { return w.snapshot.Write((*source.Sample)(s)) }
