// Package spool gives cached random access to a file, or to a stream that can
// be read only once, such as a core that is piped in or being decompressed.
//
// A stream is kept in compressed blocks, the first 32 MiB of them in memory and
// the rest in a temporary file that has no name. Blocks of zeros, which are most
// of a core, are not kept at all. A plain copy to a temporary file would need as
// much disk space as the process had memory.
package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
)

const (
	blockSize    = 32 << 10
	cachedBlocks = 64
)

// ErrShrunk reports a file that lost its end while it was being read.
var ErrShrunk = errors.New("the file was truncated while in use")

// A File is safe for concurrent use. It reads with system calls and maps
// nothing, so a file that is truncated under it gives an error.
type File struct {
	mu     sync.Mutex
	direct io.ReaderAt // nil for a stream
	stream *stream     // nil for a file
	size   int64       // the file's size, or how much of the stream has been read
	closed bool
	cache  [cachedBlocks]cachedBlock // a block's place is its index modulo the length
}

type cachedBlock struct {
	index int64  // -1 if data holds no block
	data  []byte // nil until the place is first used
}

// OfFile returns a File that reads the size bytes of r. It does not close r.
func OfFile(r io.ReaderAt, size int64) *File { return &File{direct: r, size: size} }

// OfStream returns a File that reads r as far as Grow asks.
func OfStream(r io.Reader) *File { return &File{stream: &stream{r: r}} }

// Grow makes the first n bytes readable if there are that many, and returns how
// many are. What was read before an error stays readable.
func (f *File) Grow(n int64) (size int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	if f.stream != nil {
		f.size, err = f.stream.grow(n)
	}
	return f.size, err
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, off int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return 0, fs.ErrClosed
	}
	if off < 0 {
		return 0, fmt.Errorf("negative offset %d", off)
	}
	for n < len(p) && err == nil {
		var got int
		got, err = f.readSome(p[n:], off+int64(n))
		n += got
	}
	return n, err
}

// readSome reads a first part of p.
func (f *File) readSome(p []byte, off int64) (int, error) {
	if off >= f.size {
		return 0, io.EOF
	}
	// A large read gains nothing from the cache, and would only empty it.
	if f.direct != nil && len(p) >= blockSize {
		return f.readDirect(p, off)
	}
	block, err := f.block(off / blockSize)
	if err != nil {
		return 0, err
	}
	return copy(p, block[off%blockSize:]), nil
}

// readDirect reads from the file itself, up to the size that it had at first.
func (f *File) readDirect(p []byte, off int64) (int, error) {
	p = p[:min(int64(len(p)), f.size-off)]
	n, err := f.direct.ReadAt(p, off)
	switch {
	case n == len(p):
		return n, nil
	case errors.Is(err, io.EOF):
		return n, ErrShrunk
	}
	return n, err
}

// block returns the bytes of a block, which are valid while f.mu is held.
func (f *File) block(index int64) ([]byte, error) {
	slot := &f.cache[index%cachedBlocks]
	if slot.data != nil && slot.index == index {
		return slot.data, nil
	}
	if slot.data == nil {
		slot.data = make([]byte, blockSize)
	}
	slot.index = -1
	slot.data = slot.data[:min(blockSize, f.size-index*blockSize)]
	var err error
	if f.direct != nil {
		_, err = f.readDirect(slot.data, index*blockSize)
	} else {
		err = f.stream.load(slot.data, index)
	}
	if err == nil {
		slot.index = index
	}
	return slot.data, err
}

// Close frees what was kept. Later reads fail with fs.ErrClosed.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.stream
	f.stream = nil
	f.closed = true
	clear(f.cache[:])
	if s == nil {
		return nil
	}
	return s.close()
}
