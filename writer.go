package unspool

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"example.com/unspool/internal/output"
	"example.com/unspool/unwind"
)

// Format is an output format of "unspool stack", by its name on the command line.
type Format string

const (
	// Text is a backtrace like a debugger's, with recursion folded.
	Text Format = "text"
	// JSON is one object a line, as docs/formats.md describes.
	JSON Format = "json"
	// Folded is a line for each distinct stack with its total weight, as flame graph tools read it.
	Folded Format = "folded"
	// Pprof is a gzip-compressed profile for pprof.
	Pprof Format = "pprof"
	// Top is a table of functions by their own and their total share of a profile.
	Top Format = "top"
	// FlameGraph is one HTML page that loads nothing, with zoom and search. It shows
	// weights as time if the Event is "cpu-clock", "task-clock" or "wall-clock".
	FlameGraph Format = "flamegraph"
)

// WriterOptions configures a Writer. Nil is the zero value.
type WriterOptions struct {
	// Color adds a terminal's color codes to Text.
	Color bool
	// Unbuffered writes each stack of Text and JSON at once.
	Unbuffered bool
	// Title is the heading of a FlameGraph.
	Title string
	// Counts adds to Pprof the number of samples beside their weight, and the period.
	Counts bool
	// Start is when sampling began, for Pprof. The profile then lasts from Start until
	// Close, and otherwise from its first sample to its last.
	Start time.Time
}

// A Writer writes stacks in one format, byte for byte as the command does. Any
// number of Writers may be given the same stacks. Each is for one goroutine.
type Writer struct {
	format    output.Writer
	flushEach bool
	closed    bool
}

var errClosed = errors.New("the Writer is closed")

// NewWriter returns a Writer of format f. It fails only for an unknown format.
func NewWriter(w io.Writer, f Format, opts *WriterOptions) (*Writer, error) {
	if opts == nil {
		opts = &WriterOptions{}
	}
	switch f {
	case Text:
		return &Writer{format: output.FoldingInterpreter(output.NewText(w, opts.Color)), flushEach: opts.Unbuffered}, nil
	case JSON:
		return &Writer{format: output.NewJSON(w), flushEach: opts.Unbuffered}, nil
	case Folded:
		return &Writer{format: output.FoldingInterpreter(output.NewFolded(w))}, nil
	case Pprof:
		profile := output.NewPprof(w, output.PprofOptions{Counts: opts.Counts, Start: opts.Start})
		return &Writer{format: output.FoldingInterpreter(profile)}, nil
	case Top:
		return &Writer{format: output.FoldingInterpreter(output.NewTop(w))}, nil
	case FlameGraph:
		return &Writer{format: output.FoldingInterpreter(output.NewFlameGraph(w, opts.Title))}, nil
	}
	return nil, fmt.Errorf("unknown format %q", f)
}

// Write adds s to the output. It does not keep s, which may be reused at once.
func (w *Writer) Write(s *Stack) error {
	if w.closed {
		return errClosed
	}
	for i := range s.Frames {
		if s.Frames[i].Place == nil {
			return fmt.Errorf("frame %d of thread %d has no Place", i, s.TID)
		}
	}
	if s.Outer != nil && slices.ContainsFunc(s.Outer.Frames, func(f Frame) bool { return f.Place == nil }) {
		return fmt.Errorf("an outer frame of thread %d has no Place", s.TID)
	}
	if err := w.format.Write(s.internal()); err != nil {
		return err
	}
	if w.flushEach {
		return w.format.Flush()
	}
	return nil
}

// Close writes what is buffered, which for all formats but Text and JSON is everything. It does
// not close the io.Writer. A second call does nothing.
func (w *Writer) Close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	return w.format.Flush()
}

// A Summary counts stacks by how they ended. The zero value is ready to use.
type Summary struct {
	Ends map[unwind.Reason]int
}

// Add counts one stack.
func (s *Summary) Add(stack *Stack) {
	if s.Ends == nil {
		s.Ends = map[unwind.Reason]int{}
	}
	s.Ends[stack.End.Reason]++
}

// String returns the line with which the command closes, such as
// "5,000 stacks: 96.2% complete, 3.8% truncated".
func (s Summary) String() string { return output.Summary(s.Ends) }
