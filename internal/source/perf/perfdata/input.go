package perfdata

import (
	"errors"
	"io"
)

// An input gives views of the record at its position.
type input interface {
	// require checks that the next n bytes exist. It returns io.EOF if none
	// do, and io.ErrUnexpectedEOF if some do.
	require(n int) error
	// view returns n of the required bytes, valid until the next call.
	view(offset, n int) ([]byte, error)
	// skip moves on by n bytes, which need not have been required.
	skip(n uint64) error
	// position counts the bytes from the start.
	position() int64
}

const (
	minReadAhead = 2 << 10
	maxReadAhead = 128 << 10 // twice the largest record
)

// A fileInput reads only the parts of a file that are viewed. Most of a
// recording with stack copies is padding, which it never touches.
type fileInput struct {
	file     io.ReaderAt
	pos, end int64
	buf      []byte
	bufPos   int64 // the offset in the file of buf[0]
}

func (in *fileInput) position() int64 { return in.pos }

func (in *fileInput) require(n int) error {
	switch {
	case in.pos >= in.end:
		return io.EOF
	case int64(n) > in.end-in.pos:
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (in *fileInput) view(offset, n int) ([]byte, error) {
	at := in.pos + int64(offset)
	bufEnd := in.bufPos + int64(len(in.buf))
	if at < in.bufPos || at+int64(n) > bufEnd {
		// Read further ahead for as long as nothing is passed over.
		ahead := minReadAhead
		if at <= bufEnd {
			ahead = min(max(ahead, 2*len(in.buf)), maxReadAhead)
		}
		size := min(int64(max(n, ahead)), in.end-at)
		err := in.fill(at, int(size))
		// An error in what was only read ahead does not matter yet.
		if len(in.buf) < n {
			return nil, unexpectedEOF(err)
		}
	}
	return in.buf[at-in.bufPos:][:n], nil
}

// fill replaces the buffer with up to n bytes from the offset at.
func (in *fileInput) fill(at int64, n int) error {
	if cap(in.buf) < n {
		in.buf = make([]byte, n)
	}
	got, err := in.file.ReadAt(in.buf[:n], at)
	in.buf = in.buf[:got]
	in.bufPos = at
	return err
}

func (in *fileInput) skip(n uint64) error {
	if n > uint64(in.end-in.pos) {
		return io.ErrUnexpectedEOF
	}
	in.pos += int64(n)
	return nil
}

// A pipeInput reads bytes that come only once.
type pipeInput struct {
	source io.Reader
	pos    int64
	toSkip uint64 // bytes that were skipped before they arrived
	unread []byte // a part of buf
	buf    []byte
}

func newPipeInput(source io.Reader) *pipeInput {
	return &pipeInput{source: source, buf: make([]byte, 2*maxBlockSize)}
}

func (in *pipeInput) position() int64 { return in.pos }

func (in *pipeInput) require(n int) error {
	for len(in.unread) < n {
		// A decompressor needs room for a whole block.
		if cap(in.unread)-len(in.unread) < maxBlockSize {
			in.unread = in.buf[:copy(in.buf, in.unread)]
		}
		got, err := io.ReadAtLeast(in.source, in.unread[len(in.unread):cap(in.unread)], 1)
		in.unread = in.unread[:len(in.unread)+got]
		in.discard(in.toSkip)
		if err != nil {
			if insideRecord := len(in.unread) > 0 || in.toSkip > 0; insideRecord {
				return unexpectedEOF(err)
			}
			return err
		}
	}
	return nil
}

func (in *pipeInput) view(offset, n int) ([]byte, error) { return in.unread[offset:][:n], nil }

func (in *pipeInput) skip(n uint64) error {
	in.discard(n)
	return nil
}

// discard drops n bytes, and leaves it to require to drop those of them that
// have not arrived yet.
func (in *pipeInput) discard(n uint64) {
	arrived := min(n, uint64(len(in.unread)))
	in.unread = in.unread[arrived:]
	in.pos += int64(arrived)
	in.toSkip = n - arrived
}

// unexpectedEOF is the error for a read that ended where more must follow.
func unexpectedEOF(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
