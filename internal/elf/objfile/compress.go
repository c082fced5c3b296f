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
	"unsafe"

	"github.com/klauspost/compress/zstd"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/compress/inflate"
)

// Limits on decompression. Real DWARF shrinks by a factor of 2 to 20.
const (
	maxInflated      = 4 << 30
	maxInflateRatio  = 200
	freeInflateBytes = 16 << 20  // up to here any ratio is taken
	maxWindow        = 128 << 20 // of zstd and xz
	usualWindow      = 8 << 20
)

// An inflated is a section that is decompressed as far as it has been needed.
type inflated struct {
	stream stream
	err    error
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
// one, and decompresses little more than that. With an error it returns what
// came before the damage. An absent section is nil, nil.
func (f *ELF) Prefix(name string, n uint64) ([]byte, error) {
	if s := f.Stored(name); s != nil {
		return f.prefix(s, n)
	}
	return nil, nil
}

func (f *ELF) prefix(s *Section, n uint64) ([]byte, error) {
	raw, err := f.raw(s)
	if err != nil || !isCompressed(s, raw) {
		return raw, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	z, started := f.inflated[s]
	if !started {
		z.stream, z.err = f.startInflating(s, raw)
		if f.inflated == nil {
			f.inflated = map[*Section]inflated{}
		}
		f.inflated[s] = z
	}
	var data []byte
	if err = z.err; err == nil {
		data, err = z.stream.Extend(n)
	}
	if err != nil {
		err = fmt.Errorf("%s: section %s: %w", f.Path, s.Name, err)
	}
	return data, err
}

// isCompressed knows ELF's way, and GNU's older one.
func isCompressed(s *Section, raw []byte) bool {
	return s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_") && bytes.HasPrefix(raw, []byte("ZLIB"))
}

// startInflating makes room for the whole section, and charges for it.
func (f *ELF) startInflating(s *Section, raw []byte) (stream, error) {
	r := binread.New(raw)
	method, size := elf.COMPRESS_ZLIB, uint64(0)
	if s.Flags&elf.SHF_COMPRESSED != 0 {
		method = elf.CompressionType(r.U32())
		r.Skip(4)
		size = r.U64()
		r.Skip(8)
	} else {
		r.Skip(uint64(len("ZLIB")))
		size = bits.ReverseBytes64(r.U64())
	}
	if r.Failed() {
		return nil, errors.New("the compression header is cut short")
	}
	if limit := inflateLimit(r.Len()); size > limit {
		return nil, fmt.Errorf("claims to decompress to %d bytes, past the limit of %d", size, limit)
	}
	switch method {
	case elf.COMPRESS_ZLIB:
		f.owner.Charge(int64(size + uint64(unsafe.Sizeof(inflate.Decoder{}))))
		return inflate.New(r.Rest(), make([]byte, size+inflate.Slack)), nil
	case elf.COMPRESS_ZSTD:
		f.owner.Charge(int64(size + min(size, usualWindow)))
		// One goroutine, as only this one is guarded against faults.
		z, err := zstd.NewReader(bytes.NewReader(r.Rest()), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		return &zstdStream{data: make([]byte, 0, size), rest: z}, err
	}
	return nil, fmt.Errorf("unknown compression type %d", method)
}

type zstdStream struct {
	data []byte        // its capacity is the size of the whole section
	rest *zstd.Decoder // nil at the end
	err  error
}

func (z *zstdStream) Extend(n uint64) ([]byte, error) {
	const step = 64 << 10
	if had := len(z.data); z.rest != nil && n > uint64(had) {
		var got int
		got, z.err = io.ReadFull(z.rest, z.data[had:min(max(n, uint64(had)+step), uint64(cap(z.data)))])
		if z.data = z.data[:had+got]; z.err != nil || len(z.data) == cap(z.data) {
			z.rest = nil
		}
	}
	return slices.Clip(z.data), z.err
}

// inflateLimit returns the most that so many compressed bytes may grow to.
func inflateLimit(compressed int) uint64 {
	return min(max(uint64(compressed)*maxInflateRatio, freeInflateBytes), maxInflated)
}
