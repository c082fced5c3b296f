package source

import (
	"context"
	"fmt"
	"io"
)

// This file ends the reading of an input when its context does, or when it passes
// Options.MaxBytes. Both are checked where bytes are read, so no format need know.

// SetContext makes reading fail once ctx has ended. It must come before SetReader.
func (in *Input) SetContext(ctx context.Context) { in.ctx = ctx }

// Halted returns why the input may not be read further, or nil. A format may take
// a failed read for damage and go on, so this outranks whatever it reports.
func (in *Input) Halted() error {
	if in.tooLarge.Load() {
		return fmt.Errorf("%w: more than the limit of %d bytes", ErrTooLarge, in.Options.MaxBytes)
	}
	return in.ctx.Err()
}

// CheckSize halts the input if some form of it has come to more bytes than are
// allowed. It returns what Halted does.
func (in *Input) CheckSize(size int64) error {
	if limit := in.Options.MaxBytes; limit > 0 && size > limit {
		in.tooLarge.Store(true)
	}
	return in.Halted()
}

// Watch returns a reader of r that fails once the input is halted.
func (in *Input) Watch(r io.ReaderAt) io.ReaderAt { return watchedReaderAt{in, r} }

type watchedReaderAt struct {
	in *Input
	r  io.ReaderAt
}

func (w watchedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if err := w.in.Halted(); err != nil {
		return 0, err
	}
	return w.r.ReadAt(p, offset)
}

// A watchedReader is the same for a stream, whose size it checks as it goes.
type watchedReader struct {
	in   *Input
	r    io.Reader
	size int64
}

func (w *watchedReader) Read(p []byte) (int, error) {
	if err := w.in.Halted(); err != nil {
		return 0, err
	}
	n, err := w.r.Read(p)
	w.size += int64(n)
	if halt := w.in.CheckSize(w.size); halt != nil {
		return 0, halt
	}
	return n, err
}
