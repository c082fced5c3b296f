package capture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"example.com/unspool/internal/compress/xz"
)

const (
	// maxWindow bounds the memory that a zstd or xz stream may ask for. The
	// highest levels take 128 and 64 MiB.
	maxWindow = 512 << 20
	// maxLayers allows a compressed core that was compressed again for upload.
	maxLayers = 3
	// sniffSize is enough for any magic number, and too little to wait for on a pipe.
	sniffSize = 16
)

var compressions = []struct {
	name, magic string
	open        func(*bufio.Reader) (io.ReadCloser, error)
}{
	{"gzip", "\x1f\x8b", func(r *bufio.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }},
	{"zstd", "\x28\xb5\x2f\xfd", openZstd},
	{"zstd", "\x50\x2a\x4d\x18", openZstd}, // pzstd starts with a skippable frame
	{"xz", xz.Magic, openXZ},
}

// decompress replaces in.stream with its content for as long as that is
// compressed, and returns the first bytes of what is left.
func (in *input) decompress() ([]byte, error) {
	for range maxLayers + 1 {
		head, err := in.stream.Peek(sniffSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if opened, err := in.peel(head); !opened || err != nil {
			return head, err
		}
	}
	return nil, fmt.Errorf("compressed more than the limit of %d times", maxLayers)
}

func (in *input) peel(head []byte) (opened bool, err error) {
	for _, c := range compressions {
		if !bytes.HasPrefix(head, []byte(c.magic)) {
			continue
		}
		r, err := c.open(in.stream)
		if err != nil {
			return false, fmt.Errorf("decompressing %s: %w", c.name, err)
		}
		d := decompressor{r, c.name}
		in.closers = append(in.closers, d)
		in.file, in.size, in.stream = nil, 0, bufio.NewReaderSize(d, streamBuffer)
		return true, nil
	}
	return false, nil
}

// A decompressor names itself in its errors.
type decompressor struct {
	r    io.ReadCloser
	name string
}

func (d decompressor) Read(p []byte) (int, error) {
	n, err := d.r.Read(p)
	switch {
	case err == nil || err == io.EOF: //nolint:errorlint // the contract of io.Reader
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("the %s data is cut short: %w", d.name, err)
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, xz.ErrDictionary):
		err = fmt.Errorf("decompressing %s: %w", d.name, errWindow)
	default:
		err = fmt.Errorf("decompressing %s: %w", d.name, err)
	}
	return n, err
}

// Close drops the error, which repeats the one that Read gave.
func (d decompressor) Close() error {
	_ = d.r.Close()
	return nil
}

var errWindow = fmt.Errorf("it needs a window above the limit of %d MiB: decompress it first", maxWindow>>20)

func openZstd(r *bufio.Reader) (io.ReadCloser, error) {
	d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return d.IOReadCloser(), nil
}

func openXZ(r *bufio.Reader) (io.ReadCloser, error) {
	return io.NopCloser(xz.NewReader(r, maxWindow)), nil
}
