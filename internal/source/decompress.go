package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"example.com/unspool/internal/compress/xz"
)

const (
	// maxWindow bounds the memory that a zstd or xz stream may ask for. The
	// highest levels take 128 and 64 MiB.
	maxWindow = 512 << 20
	// maxLayers allows a compressed core that was compressed again for upload.
	maxLayers = 3
	// HeadSize is enough for any magic number, and too little to wait for on a pipe.
	HeadSize = 16
)

var errWindow = fmt.Errorf("it needs a window above the limit of %d MiB: decompress it first", maxWindow>>20)

// A compression is a format that any capture may be wrapped in.
type compression struct {
	name, magic string
	open        func(*bufio.Reader) (io.ReadCloser, error)
}

var compressions = []compression{
	{"gzip", "\x1f\x8b", openGzip},
	{"zstd", "\x28\xb5\x2f\xfd", openZstd},
	{"zstd", "\x50\x2a\x4d\x18", openZstd}, // pzstd starts with a skippable frame
	{"xz", xz.Magic, openXZ},
	{"lz4", "\x04\x22\x4d\x18", openLZ4},
}

func compressionOf(head []byte) (compression, bool) {
	for _, c := range compressions {
		if bytes.HasPrefix(head, []byte(c.magic)) {
			return c, true
		}
	}
	return compression{}, false
}

// decompress replaces in.Stream with its content for as long as that is
// compressed, and returns the first bytes of what is left.
func (in *Input) decompress() ([]byte, error) {
	for range maxLayers + 1 {
		head, err := in.Stream.Peek(HeadSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		c, isCompressed := compressionOf(head)
		if !isCompressed {
			return head, nil
		}
		r, err := c.open(in.Stream)
		if err != nil {
			return nil, fmt.Errorf("decompressing %s: %w", c.name, err)
		}
		content := decompressor{r, c.name}
		in.CloseLater(content)
		in.Stream = bufio.NewReaderSize(&watchedReader{in: in, r: content}, streamBuffer)
		in.Whole, in.File, in.Size = nil, nil, 0
	}
	return nil, fmt.Errorf("compressed more than the limit of %d times", maxLayers)
}

// A decompressor names its format in its errors.
type decompressor struct {
	r    io.ReadCloser
	name string
}

func (d decompressor) Read(p []byte) (int, error) {
	n, err := d.r.Read(p)
	switch {
	case err == nil || err == io.EOF: // callers compare with io.EOF, so it is not wrapped
		return n, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return n, fmt.Errorf("the %s data is cut short: %w", d.name, err)
	case isWindowTooLarge(err):
		err = errWindow
	}
	return n, fmt.Errorf("decompressing %s: %w", d.name, err)
}

func isWindowTooLarge(err error) bool {
	return errors.Is(err, zstd.ErrWindowSizeExceeded) ||
		errors.Is(err, zstd.ErrDecoderSizeExceeded) ||
		errors.Is(err, xz.ErrDictionary)
}

// Close drops the error, which repeats the one that Read gave.
func (d decompressor) Close() error {
	_ = d.r.Close()
	return nil
}

func openGzip(r *bufio.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

func openZstd(r *bufio.Reader) (io.ReadCloser, error) {
	d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return d.IOReadCloser(), nil
}

// openLZ4 needs no limit on memory, as the format allows blocks of at most 8 MiB.
func openLZ4(r *bufio.Reader) (io.ReadCloser, error) { return io.NopCloser(lz4.NewReader(r)), nil }

func openXZ(r *bufio.Reader) (io.ReadCloser, error) {
	return io.NopCloser(xz.NewReader(r, maxWindow)), nil
}
