package objfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/klauspost/compress/zstd"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/base/hugepage"
	"example.com/unspool/internal/compress/inflate"
)

// Limits on decompression. Real DWARF shrinks by a factor of 2 to 20.
const (
	maxInflated      = 4 << 30
	maxInflateRatio  = 200
	freeInflateBytes = 16 << 20  // up to this size any ratio is accepted
	maxWindow        = 128 << 20 // the largest window that zstd or xz may ask for
	usualWindow      = 8 << 20   // what a zstd decoder is charged for its window
)

// A decompression is a section that is decompressed as far as it has been needed.
type decompression struct {
	size        uint64 // once decompressed
	hasChecksum bool

	mu     sync.Mutex
	stream stream
	err    error // why the stream could not be started, or has failed
	begun  bool  // some of it has been asked for
}

// A stream decompresses to at least n bytes, and returns all that it has.
type stream interface {
	Extend(n uint64) ([]byte, error)
}

// Data returns the bytes of s, one of f.Sections, decompressed if need be.
func (f *ELF) Data(s *Section) ([]byte, error) {
	data, err := f.prefix(s, math.MaxUint64)
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Prefix returns at least the first n bytes of a section, or all of a shorter
// one. It decompresses little more than that if the part can be trusted without
// the whole (see checksum.go). An absent section is nil, nil.
func (f *ELF) Prefix(name string, n uint64) ([]byte, error) {
	if s := f.Stored(name); s != nil {
		return f.prefix(s, n)
	}
	return nil, nil
}

func (f *ELF) prefix(s *Section, n uint64) ([]byte, error) {
	stored, err := f.storedBytes(s)
	if err != nil || !isCompressed(s, stored) {
		return stored, err
	}
	data, err := f.decompress(s, stored, n)
	if err != nil {
		return nil, fmt.Errorf("%s: section %s: %w", f.Path, s.Name, err)
	}
	return data, nil
}

// gnuMagic starts a .zdebug_ section, which is how GNU tools compressed DWARF
// before ELF had SHF_COMPRESSED.
const gnuMagic = "ZLIB"

func isCompressed(s *Section, stored []byte) bool {
	if s.Flags&elf.SHF_COMPRESSED != 0 {
		return true
	}
	return strings.HasPrefix(s.Name, ".zdebug_") && bytes.HasPrefix(stored, []byte(gnuMagic))
}

// decompress goes on from where the last call for s stopped, until it has n bytes.
func (f *ELF) decompress(s *Section, stored []byte, n uint64) ([]byte, error) {
	d := f.decompressionOf(s, stored)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return nil, d.err
	}
	if n < d.size && !f.mayStopEarly(d) {
		n = d.size
		if !d.begun && d.size >= minDecompressedBeside && s == f.Stored(".debug_info") {
			wait := f.decompressBeside()
			defer wait()
		}
	}
	d.begun = true
	data, err := d.stream.Extend(max(n, 1))
	if errors.Is(err, zstd.ErrWindowSizeExceeded) {
		d.err = err // that is our limit, and no fault of the file
		return nil, err
	}
	if err != nil {
		// Damage is noticed some way after it has begun to give wrong bytes.
		d.err = fmt.Errorf("%w: %w", ErrDamaged, err)
		return nil, d.err
	}
	return data, nil
}

func (f *ELF) decompressionOf(s *Section, stored []byte) *decompression {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.decompressing[s]
	if d == nil {
		d = new(decompression)
		d.stream, d.err = f.startStream(d, s, stored)
		if f.decompressing == nil {
			f.decompressing = map[*Section]*decompression{}
		}
		f.decompressing[s] = d
	}
	return d
}

// readCompressionHeader returns the method, and the size once decompressed.
func readCompressionHeader(r *binread.Reader, s *Section) (method elf.CompressionType, size uint64) {
	if s.Flags&elf.SHF_COMPRESSED == 0 {
		r.Skip(uint64(len(gnuMagic)))
		return elf.COMPRESS_ZLIB, bits.ReverseBytes64(r.U64()) // GNU's size is big-endian
	}
	method = elf.CompressionType(r.U32())
	r.Skip(4) // ch_reserved
	size = r.U64()
	r.Skip(8) // ch_addralign
	return method, size
}

// startStream makes room for the whole section, and charges for it. The buffer
// then never moves, so the prefixes that were handed out stay valid.
func (f *ELF) startStream(d *decompression, s *Section, stored []byte) (stream, error) {
	r := binread.New(stored)
	method, size := readCompressionHeader(&r, s)
	if r.Failed() {
		return nil, errors.New("the compression header is cut short")
	}
	if limit := inflateLimit(r.Len()); size > limit {
		return nil, fmt.Errorf("claims to decompress to %d bytes, past the limit of %d", size, limit)
	}
	d.size = size
	compressed := r.Rest()
	switch method {
	case elf.COMPRESS_ZLIB:
		f.owner.Charge(int64(size + uint64(unsafe.Sizeof(inflate.Decoder{}))))
		d.hasChecksum = true
		out := make([]byte, size+inflate.Slack)
		hugepage.Advise(out) // page faults would take a fifth as long as the inflating
		return inflate.New(compressed, out), nil
	case elf.COMPRESS_ZSTD:
		f.owner.Charge(int64(size + min(size, usualWindow)))
		d.hasChecksum = zstdHasChecksum(compressed)
		return newZstdStream(compressed, size)
	}
	return nil, fmt.Errorf("unknown compression type %d", method)
}

type zstdStream struct {
	data    []byte        // its capacity is the size of the whole section
	decoder *zstd.Decoder // nil once it has ended or failed
	err     error
}

func newZstdStream(compressed []byte, size uint64) (stream, error) {
	decoder, err := zstd.NewReader(bytes.NewReader(compressed),
		zstd.WithDecoderConcurrency(1), // only the calling goroutine is guarded against faults
		zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return &zstdStream{data: make([]byte, 0, size), decoder: decoder}, nil
}

func (z *zstdStream) Extend(n uint64) ([]byte, error) {
	const minStep = 64 << 10
	have := uint64(len(z.data))
	if z.decoder != nil && n > have {
		end := min(max(n, have+minStep), uint64(cap(z.data)))
		got, err := io.ReadFull(z.decoder, z.data[have:end])
		z.data = z.data[:len(z.data)+got]
		if err == nil && len(z.data) == cap(z.data) {
			err = z.finish()
		}
		z.err = err
		if err != nil || len(z.data) == cap(z.data) {
			z.decoder = nil // frees its window
		}
	}
	return slices.Clip(z.data), z.err
}

// finish reads to the end of the stream, which is where its checksum is verified.
func (z *zstdStream) finish() error {
	extra, err := io.CopyN(io.Discard, z.decoder, 1)
	if extra > 0 {
		return errors.New("the data is longer than its header says")
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// inflateLimit returns the most that so many compressed bytes may grow to.
func inflateLimit(compressed int) uint64 {
	return min(max(uint64(compressed)*maxInflateRatio, freeInflateBytes), maxInflated)
}
