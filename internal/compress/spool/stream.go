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
	// keptInMemory is how many compressed bytes are kept before the file is used.
	keptInMemory = 32 << 20
)

var zeros [blockSize]byte

// A stream keeps the blocks that were read from r.
type stream struct {
	r    io.Reader
	err  error // what ended r
	size int64

	blocks     []keptBlock // those that are not all zeros, in order
	kept       int64       // the total of their compressed sizes
	head       [][]byte    // the compressed bytes of the first blocks
	tail       *os.File    // those of the others
	compressed []byte      // scratch space for one block
}

// A keptBlock says where a block of the stream is kept.
type keptBlock struct {
	index  uint32 // its number in the stream
	size   uint32 // its compressed size
	offset int64  // the total of the compressed sizes before it
}

// grow reads whole blocks until the stream has n bytes or ends, and returns its size.
func (s *stream) grow(n int64) (int64, error) {
	if n > MaxStream {
		return s.size, fmt.Errorf("%d bytes are more than the limit of %d GiB on compressed or piped input: save it as a plain file", n, MaxStream>>30)
	}
	var plain []byte
	for s.size < n && s.err == nil {
		if plain == nil {
			plain = make([]byte, blockSize)
		}
		got := s.readBlock(plain)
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

// readBlock fills plain, or sets s.err. With io.ReadFull, a last block that is
// short could not be told from a decompressor's io.ErrUnexpectedEOF.
func (s *stream) readBlock(plain []byte) (filled int) {
	for filled < len(plain) && s.err == nil {
		var got int
		got, s.err = s.r.Read(plain[filled:])
		filled += got
	}
	return filled
}

// keep stores the block that starts at s.size, unless it is all zeros.
func (s *stream) keep(plain []byte) error {
	if bytes.Equal(plain, zeros[:len(plain)]) {
		return nil
	}
	s.compressed = s2.Encode(s.compressed[:cap(s.compressed)], plain)
	size := len(s.compressed)
	if s.kept+int64(size) > maxKept || len(s.blocks) == maxBlocks {
		return fmt.Errorf("more than the limit of %d GiB of data (%d GiB of temporary space) in compressed or piped input: save it as a plain file",
			maxBlocks*blockSize>>30, maxKept>>30)
	}
	if s.kept < keptInMemory {
		s.head = append(s.head, bytes.Clone(s.compressed))
	} else if err := s.spill(); err != nil {
		return fmt.Errorf("keeping the input in a temporary file: %w", err)
	}
	s.blocks = append(s.blocks, keptBlock{index: uint32(s.size / blockSize), size: uint32(size), offset: s.kept})
	s.kept += int64(size)
	return nil
}

// spill writes the block in s.compressed to the temporary file.
func (s *stream) spill() error {
	if s.tail == nil {
		file, err := os.CreateTemp("", "unspool-")
		if err != nil {
			return err
		}
		s.tail = file
		// Without a name, the file goes however the process ends. Windows
		// refuses this, and close tries again.
		_ = os.Remove(file.Name())
	}
	_, err := s.tail.WriteAt(s.compressed, s.kept-keptInMemory)
	return err
}

// load fills dst, which has the length of the block.
func (s *stream) load(dst []byte, index int64) error {
	byIndex := func(b keptBlock, index uint32) int { return cmp.Compare(b.index, index) }
	i, found := slices.BinarySearchFunc(s.blocks, uint32(index), byIndex)
	if !found {
		clear(dst)
		return nil
	}
	if i < len(s.head) {
		_, err := s2.Decode(dst, s.head[i])
		return err
	}
	b := s.blocks[i]
	s.compressed = slices.Grow(s.compressed[:0], int(b.size))[:b.size]
	if _, err := s.tail.ReadAt(s.compressed, b.offset-keptInMemory); err != nil {
		return err
	}
	_, err := s2.Decode(dst, s.compressed)
	return err
}

// close closes the temporary file, and removes it if spill could not.
func (s *stream) close() error {
	if s.tail == nil {
		return nil
	}
	stillNamed := hasItsName(s.tail)
	err := s.tail.Close()
	if stillNamed {
		err = errors.Join(err, os.Remove(s.tail.Name()))
	}
	return err
}

// hasItsName reports whether f's name still leads to f. Once it has been removed,
// the name may be another program's.
func hasItsName(f *os.File) bool {
	opened, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(f.Name())
	return err == nil && os.SameFile(opened, named)
}
