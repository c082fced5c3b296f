package object

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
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

// inflated is the result of decompressing one section.
type inflated struct {
	data []byte
	err  error
}

// Data returns the bytes of s, one of f.Sections, decompressed if need be.
func (f *File) Data(s *Section) ([]byte, error) {
	raw, err := f.raw(s)
	if err != nil || s.Flags&elf.SHF_COMPRESSED == 0 && !strings.HasPrefix(s.Name, ".zdebug_") {
		return raw, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	result, done := f.inflated[s]
	if !done {
		if result.data, err = inflateSection(s, raw); err != nil {
			result.err = fmt.Errorf("%s: section %s: %w", f.Path, s.Name, err)
		}
		if f.inflated == nil {
			f.inflated = map[*Section]inflated{}
		}
		f.inflated[s] = result
		f.owner.Charge(int64(len(result.data)))
	}
	return result.data, result.err
}

func inflateSection(s *Section, raw []byte) ([]byte, error) {
	r := binread.New(raw)
	method, size := elf.COMPRESS_ZLIB, uint64(0)
	if s.Flags&elf.SHF_COMPRESSED != 0 {
		method = elf.CompressionType(r.U32())
		r.Skip(4)
		size = r.U64()
		r.Skip(8)
	} else if header := r.Bytes(12); bytes.HasPrefix(header, []byte("ZLIB")) {
		size = binary.BigEndian.Uint64(header[4:])
	} else {
		return raw, nil
	}
	if r.Failed() {
		return nil, errors.New("the compression header is cut short")
	}
	if limit := inflateLimit(r.Len()); size > limit {
		return nil, fmt.Errorf("claims to decompress to %d bytes, past the limit of %d", size, limit)
	}
	var src io.Reader
	switch method {
	case elf.COMPRESS_ZLIB:
		z, err := zlib.NewReader(bytes.NewReader(r.Rest()))
		if err != nil {
			return nil, err
		}
		src = z
	case elf.COMPRESS_ZSTD:
		// One goroutine, as only this one is guarded against faults.
		z, err := zstd.NewReader(bytes.NewReader(r.Rest()), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		defer z.Close()
		src = z
	default:
		return nil, fmt.Errorf("unknown compression type %d", method)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(src, data); err != nil {
		return nil, fmt.Errorf("decompressing: %w", err)
	}
	return data, nil
}

// inflateLimit returns the most that so many compressed bytes may grow to.
func inflateLimit(compressed int) uint64 {
	return min(max(uint64(compressed)*maxInflateRatio, freeInflateBytes), maxInflated)
}
