package capture

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"example.com/unspool/internal/compress/spool"
	"example.com/unspool/module"
)

// An input is what every format's reader is given.
type input struct {
	name  string
	dir   string // what relative paths are relative to
	store *module.Store
	opts  Options

	stream *bufio.Reader // decompressed, from the start
	file   *os.File      // the same bytes, if they are a plain file
	size   int64         // of file

	done    atomic.Int64 // bytes read of total, before decompression
	total   int64
	closers []io.Closer

	exe     executable
	modules map[moduleKey]*module.Module
	images  map[string]*module.Module // by content
}

func newInput(name string, store *module.Store, opts *Options) *input {
	in := &input{name: name, store: store}
	if opts != nil {
		in.opts = *opts
	}
	if in.store == nil {
		in.store = module.NewStore(nil)
	}
	in.dir, _ = os.Getwd()
	return in
}

// folderOf returns the folder that holds path: for /dev/stdin and its kin,
// which are in no real folder, the working one.
func folderOf(path string) string {
	if strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/") || path == "/dev/stdin" {
		path = ""
	}
	if target, err := filepath.EvalSymlinks(path); err == nil && path != "" {
		path = target
	}
	return absolute(filepath.Dir(path))
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func (in *input) named(err error) error { return fmt.Errorf("%s: %w", in.name, err) }

func (in *input) warnf(format string, args ...any) {
	if in.opts.Warn != nil {
		in.opts.Warn(in.named(fmt.Errorf(format, args...)))
	}
}

// finish is called after the last sample.
func (in *input) finish() {
	if in.total > 0 {
		in.done.Store(in.total)
	}
	in.warnOfUnusedExecutable()
}

func (in *input) close() (err error) {
	for _, c := range slices.Backward(in.closers) {
		err = errors.Join(err, c.Close())
	}
	in.closers = nil
	return err
}

// spool returns random access to the input, none of which may have been read.
func (in *input) spool() spooled {
	f := spool.OfStream(in.stream)
	if in.file != nil {
		f = spool.OfFile(in.file, in.size)
	}
	in.closers = append(in.closers, f)
	return spooled{f}
}

// randomAccess returns the first limit bytes of the input, or all there are.
func (in *input) randomAccess(limit int64) (r io.ReaderAt, size int64, err error) {
	if in.file != nil {
		return in.file, in.size, nil
	}
	s := in.spool()
	size, err = s.Grow(min(limit, spool.MaxStream))
	return s, size, err
}

// spooled input takes a compressed stream that is cut short for a short file,
// which each format reports in its own terms.
type spooled struct{ *spool.File }

func (s spooled) Grow(n int64) (int64, error) {
	size, err := s.File.Grow(n)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return size, err
}

// A counter counts the bytes that pass through it.
type counter struct {
	r io.Reader
	n *atomic.Int64
}

func (c counter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n.Add(int64(n))
	return n, err
}
