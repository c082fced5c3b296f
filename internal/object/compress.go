package object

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

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"example.com/unspool/internal/binread"
)

// Limits on decompression. Real DWARF shrinks by a factor of 2 to 20.
const (
	maxInflated      = 4 << 30
	maxInflateRatio  = 200
	freeInflateBytes = 16 << 20 // up to here any ratio is taken
)

// inflateStep is the least that a section grows by, which spreads the cost of
// asking for more.
const inflateStep = 64 << 10

// An inflated is a section that is decompressed as far as it has been needed.
type inflated struct {
	data []byte    // its capacity is the size of the whole section
	rest io.Reader // nil at the end
	err  error
}

// Data returns the bytes of s, one of f.Sections, decompressed if need be.
func (f *File) Data(s *Section) ([]byte, error) {
	data, err := f.prefix(s, math.MaxUint64)
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Prefix returns at least the first n bytes of a section, or all of a shorter
// one, and decompresses little more than that. With an error it returns what
// came before the damage. An absent section is nil, nil.
func (f *File) Prefix(name string, n uint64) ([]byte, error) {
	if s := f.Stored(name); s != nil {
		return f.prefix(s, n)
	}
	return nil, nil
}

func (f *File) prefix(s *Section, n uint64) ([]byte, error) {
	raw, err := f.raw(s)
	if err != nil || s.Flags&elf.SHF_COMPRESSED == 0 && !(strings.HasPrefix(s.Name, ".zdebug_") && bytes.HasPrefix(raw, []byte("ZLIB"))) {
		return raw, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	z, started := f.inflated[s]
	if !started {
		z = startInflating(s, raw)
	}
	had := len(z.data)
	z.extend(n)
	if f.inflated == nil {
		f.inflated = map[*Section]inflated{}
	}
	f.inflated[s] = z
	if len(z.data) > had {
		f.owner.Charge(int64(len(z.data) - had))
	}
	if z.err != nil {
		err = fmt.Errorf("%s: section %s: %w", f.Path, s.Name, z.err)
	}
	return slices.Clip(z.data), err
}

func startInflating(s *Section, raw []byte) inflated {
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
		return inflated{err: errors.New("the compression header is cut short")}
	}
	if limit := inflateLimit(r.Len()); size > limit {
		return inflated{err: fmt.Errorf("claims to decompress to %d bytes, past the limit of %d", size, limit)}
	}
	var z inflated
	switch method {
	case elf.COMPRESS_ZLIB:
		z.rest, z.err = zlib.NewReader(bytes.NewReader(r.Rest()))
	case elf.COMPRESS_ZSTD:
		// One goroutine, as only this one is guarded against faults.
		z.rest, z.err = zstd.NewReader(bytes.NewReader(r.Rest()), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	default:
		z.err = fmt.Errorf("unknown compression type %d", method)
	}
	if z.err != nil {
		return inflated{err: z.err}
	}
	z.data = make([]byte, 0, size)
	return z
}

func (z *inflated) extend(n uint64) {
	had := len(z.data)
	if z.rest == nil || n <= uint64(had) {
		return
	}
	got, err := io.ReadFull(z.rest, z.data[had:min(max(n, uint64(had)+inflateStep), uint64(cap(z.data)))])
	z.data = z.data[:had+got]
	if err != nil {
		z.err = fmt.Errorf("decompressing: %w", err)
	}
	if err != nil || len(z.data) == cap(z.data) {
		z.rest = nil
	}
}

// inflateLimit returns the most that so many compressed bytes may grow to.
func inflateLimit(compressed int) uint64 {
	return min(max(uint64(compressed)*maxInflateRatio, freeInflateBytes), maxInflated)
}
