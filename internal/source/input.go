package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"example.com/unspool/internal/compress/spool"
	"example.com/unspool/module"
)

// streamBuffer is the size of the buffer of Input.Stream.
const streamBuffer = 64 << 10

// ErrEmpty reports an input that holds nothing.
var ErrEmpty = fmt.Errorf("empty, %w", ErrFormat)

// An Input is what every Source is given: the bytes of the capture, the user's
// options, and the means to find files and to report problems.
type Input struct {
	Options Options
	Store   *module.Store
	Dir     string // relative paths in the capture start from here
	Folder  string // the capture itself, if it is a directory

	// SetReader sets these. A process or a directory has none of them.
	Stream *bufio.Reader // the decompressed bytes, from the start
	Whole  io.ReaderAt   // the same bytes, if they can be read in any order; otherwise nil
	Size   int64         // the size of Whole
	File   *os.File      // the plain file behind Whole, or nil

	// Done and Total are the progress, in bytes before decompression. Reading
	// Stream advances Done; a Source that reads in another way must do that itself.
	Done  atomic.Int64
	Total int64

	ctx      context.Context
	tooLarge atomic.Bool // Options.MaxBytes has been passed

	name    string
	closers []io.Closer
	exe     executable
	modules map[moduleKey]*module.Module
	images  map[string]*module.Module // keyed by content

	embedded map[codeInFile]*module.Module // see WithEmbeddedImage
}

// NewInput returns an Input that messages call name. Both store and opts may be nil.
func NewInput(name string, store *module.Store, opts *Options) *Input {
	in := &Input{ctx: context.Background(), name: name, Store: store}
	if opts != nil {
		in.Options = *opts
	}
	if in.Store == nil {
		in.Store = module.NewStore(nil)
	}
	in.Dir, _ = os.Getwd()
	return in
}

// SetReader makes r, once decompressed, the bytes of the input. It returns the
// first few of them, which stay unread.
func (in *Input) SetReader(r io.Reader) (head []byte, err error) {
	if f, size := wholeFile(r); f != nil {
		in.File = f
		in.SetWhole(f, size)
	}
	if err := in.CheckSize(in.Size); err != nil {
		return nil, err
	}
	in.Stream = bufio.NewReaderSize(&watchedReader{in: in, r: countingReader{r, &in.Done}}, streamBuffer)
	return in.decompress()
}

// SetWhole says that r has the bytes that SetReader is about to be given.
func (in *Input) SetWhole(r io.ReaderAt, size int64) {
	in.Whole, in.Size, in.Total = in.Watch(r), size, size
}

// wholeFile returns r as a file if ReadAt would give the same bytes as Read.
// Otherwise it returns nil. A size of zero may be a lie, as it is in /proc.
func wholeFile(r io.Reader) (f *os.File, size int64) {
	f, ok := r.(*os.File)
	if !ok {
		return nil, 0
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, 0
	}
	if position, _ := f.Seek(0, io.SeekCurrent); position != 0 {
		return nil, 0
	}
	return f, info.Size()
}

// Named puts the name of the input before err.
func (in *Input) Named(err error) error { return fmt.Errorf("%s: %w", in.name, err) }

// Warn tells the user of a problem that reading got past.
func (in *Input) Warn(err error) {
	// What seems to be damage in a halted input is only the halt.
	if in.Options.Warn != nil && in.Halted() == nil {
		in.Options.Warn(in.Named(err))
	}
}

// Warnf is Warn with the arguments of fmt.Errorf.
func (in *Input) Warnf(format string, args ...any) { in.Warn(fmt.Errorf(format, args...)) }

// Finish is called after the last sample.
func (in *Input) Finish() {
	if in.Total > 0 {
		in.Done.Store(in.Total)
	}
	in.warnOfUnusedExecutable()
}

// CloseLater makes Close close c.
func (in *Input) CloseLater(c io.Closer) { in.closers = append(in.closers, c) }

// Close closes what was given to CloseLater, last first.
func (in *Input) Close() (err error) {
	for _, c := range slices.Backward(in.closers) {
		err = errors.Join(err, c.Close())
	}
	in.closers = nil
	return err
}

// RandomAccess returns all of the input, none of which may have been read yet.
// A stream is read to its end.
func (in *Input) RandomAccess() (r io.ReaderAt, size int64, err error) {
	if in.Whole != nil {
		return in.Whole, in.Size, nil
	}
	s := in.Spool()
	size, err = s.Grow(spool.MaxStream)
	return s, size, err
}

// Spool is like RandomAccess, but reads a stream only as far as it is told to grow.
func (in *Input) Spool() Spool {
	f := spool.OfStream(in.Stream)
	if in.Whole != nil {
		f = spool.OfFile(in.Whole, in.Size)
	}
	in.CloseLater(f)
	return Spool{f}
}

// A Spool gives random access to an Input.
type Spool struct{ *spool.File }

// Grow treats a compressed stream that is cut short as a short file, which each
// format then reports in its own terms.
func (s Spool) Grow(n int64) (int64, error) {
	size, err := s.File.Grow(n)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return size, err
}

// A countingReader counts the bytes that pass through it.
type countingReader struct {
	r     io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.count.Add(int64(n))
	return n, err
}
