package capture

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"sync/atomic"

	"example.com/unspool/internal/source"
	"example.com/unspool/module"
)

// A Reader yields the samples of one capture. It is for one goroutine, but
// cloned samples may be unwound on any number, and Progress called from any.
type Reader struct {
	in     *source.Input
	src    source.Source
	format Format
	sample Sample // reused for each one
	ended  bool
	closed atomic.Bool
}

func newInput(name string, store *module.Store, opts *Options) *source.Input {
	return source.NewInput(name, store, (*source.Options)(opts))
}

func newReader(in *source.Input, format Format, src source.Source) *Reader {
	if in.Options.Kallsyms != "" && format != PerfData {
		in.Warnf("%s is not used: it names the kernel frames of a perf.data recording, and this is a %v", in.Options.Kallsyms, format)
	}
	return &Reader{in: in, src: src, format: format}
}

// Format returns the kind of capture.
func (r *Reader) Format() Format { return r.format }

// Progress returns how many bytes of the input have been read, and how many
// there are, which is 0 for a pipe or a process.
func (r *Reader) Progress() (done, total int64) {
	return r.in.Done.Load(), r.in.Total
}

// Samples yields each sample once: perf.data in time order, a core's faulting
// thread first, anything else in the input's order. The Sample and its memory
// are reused, so one that is kept must be cloned. An error ends the sequence.
// After a break, another call goes on from there.
func (r *Reader) Samples() iter.Seq2[*Sample, error] {
	return func(yield func(*Sample, error) bool) {
		for !r.ended {
			err := r.readSample()
			r.ended = err != nil
			switch {
			case err == io.EOF: //nolint:errorlint // a wrapped one is a failure
				r.in.Finish()
			case err != nil:
				yield(nil, r.in.Named(err))
			default:
				if !yield(&r.sample, nil) {
					return
				}
			}
		}
	}
}

func (r *Reader) readSample() error {
	if r.closed.Load() {
		return fs.ErrClosed
	}
	err := r.src.Next((*source.Sample)(&r.sample))
	if halt := r.in.Halted(); halt != nil {
		return halt
	}
	return err
}

// Close releases the input. It does not close the Store, nor the io.Reader
// given to NewReader.
func (r *Reader) Close() error {
	if r.closed.Swap(true) {
		return nil
	}
	return errors.Join(r.src.Close(), r.in.Close())
}
