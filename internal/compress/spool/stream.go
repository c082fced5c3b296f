package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"
)

const (
	// MaxStream bounds the length of a stream.
	MaxStream = 256 << 30
	// maxKept bounds the temporary file, and maxBlocks the index in memory.
	maxKept   = 16 << 30
	maxBlocks = 2 << 20
	inMemory  = 32 << 20
)

var zeros [blockSize]byte

// A stream keeps the blocks that were read from r.
type stream struct {
	r    io.Reader
	err  error // what ended r
	size int64

	blocks []block  // those that are not all zeros, by index
	kept   int64    // their compressed bytes
	head   [][]byte // the first blocks
	tail   *os.File // the others, each at its offset
	buf    []byte
}

type block struct {
	offset       int64
	index, bytes uint32
}

func (s *stream) grow(n int64) (int64, error) {
	if n > MaxStream {
		return s.size, fmt.Errorf("%d bytes are more than the limit of %d GiB on compressed or piped input: save it as a plain file", n, MaxStream>>30)
	}
	var plain []byte
	for s.size < n && s.err == nil {
		if plain == nil {
			plain = make([]byte, blockSize)
		}
		got := 0
		for got < blockSize && s.err == nil {
			var m int
			m, s.err = s.r.Read(plain[got:])
			got += m
		}
		if err := s.keep(plain[:got]); err != nil {
			s.err = err
			break
		}
		s.size += int64(got)
	}
	if errors.Is(s.err, io.EOF) {
		return s.size, nil
	}
	return s.size, s.err
}

func (s *stream) keep(plain []byte) error {
	if bytes.Equal(plain, zeros[:len(plain)]) {
		return nil
	}
	s.buf = s2.Encode(s.buf[:cap(s.buf)], plain)
	if s.kept+int64(len(s.buf)) > maxKept || len(s.blocks) == maxBlocks {
		return fmt.Errorf("more than the limit of %d GiB of data (%d GiB of temporary space) in compressed or piped input: save it as a plain file",
			maxBlocks*blockSize>>30, maxKept>>30)
	}
	if s.kept < inMemory {
		s.head = append(s.head, bytes.Clone(s.buf))
	} else if err := s.spill(); err != nil {
		return fmt.Errorf("keeping the input in a temporary file: %w", err)
	}
	s.blocks = append(s.blocks, block{s.kept, uint32(s.size / blockSize), uint32(len(s.buf))})
	s.kept += int64(len(s.buf))
	return nil
}

func (s *stream) spill() (err error) {
	if s.tail == nil {
		if s.tail, err = os.CreateTemp("", "unspool-"); err != nil {
			return err
		}
		// Without a name, the file goes however the process ends. Windows
		// refuses this, and close tries again.
		_ = os.Remove(s.tail.Name())
	}
	_, err = s.tail.WriteAt(s.buf, s.kept-inMemory)
	return err
}

// load fills dst, which has the length of the block.
func (s *stream) load(dst []byte, index int64) error {
	i, found := slices.BinarySearchFunc(s.blocks, uint32(index), func(b block, index uint32) int { return cmp.Compare(b.index, index) })
	if !found {
		clear(dst)
		return nil
	}
	if i < len(s.head) {
		_, err := s2.Decode(dst, s.head[i])
		return err
	}
	b := s.blocks[i]
	s.buf = slices.Grow(s.buf[:0], int(b.bytes))[:b.bytes]
	if _, err := s.tail.ReadAt(s.buf, b.offset-inMemory); err != nil {
		return err
	}
	_, err := s2.Decode(dst, s.buf)
	return err
}

func (s *stream) close() error {
	if s.tail == nil {
		return nil
	}
	info, statErr := s.tail.Stat()
	err := s.tail.Close()
	if named, lstatErr := os.Lstat(s.tail.Name()); statErr == nil && lstatErr == nil && os.SameFile(info, named) {
		err = errors.Join(err, os.Remove(s.tail.Name()))
	}
	return err
}
