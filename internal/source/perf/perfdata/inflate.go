package perfdata

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	maxBlockSize  = 128 << 10 // RFC 8878, 3.1.1.2.4
	maxZstdWindow = 128 << 20 // what the highest level of "perf record -z" takes
)

// errStarved says that the next compressed record is needed to go on.
var errStarved = errors.New("compressed data is incomplete")

// An inflater decompresses the zstd stream that a file's compressed records
// carry between them. They cut it anywhere, other records stand among them,
// and its frame is never finished. A zstd.Decoder cannot resume after running
// dry, so it is read only once a whole block has arrived.
type inflater struct {
	decoder  *zstd.Decoder
	pending  bytes.Buffer // compressed
	scanned  int          // the bytes of pending that are known to give no output
	inFrame  bool
	checksum bool // the frame ends with one
}

func newInflater() (*inflater, error) {
	z := new(inflater)
	var err error
	// Given the bare buffer, the decoder would take it for the whole stream.
	z.decoder, err = zstd.NewReader(struct{ io.Reader }{&z.pending},
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
	return z, err
}

func (z *inflater) add(compressed []byte) { z.pending.Write(compressed) }

// Read gives one block, for which p must have room, or errStarved.
func (z *inflater) Read(p []byte) (int, error) {
	if err := z.scanBlock(); err != nil {
		return 0, err
	}
	n, err := z.decoder.Read(p)
	switch {
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return n, fmt.Errorf("compressed records need a window above the limit of %d bytes", maxZstdWindow)
	case err != nil:
		return n, fmt.Errorf("compressed records are damaged: %s", err.Error()) // an EOF here is not the file's
	}
	return n, nil
}

// scanBlock passes the next block that has any content (RFC 8878, 3.1.1).
func (z *inflater) scanBlock() error {
	const blockHeaderSize, rleBlock, checksumSize = 3, 1, 4
	for z.scanned <= maxBlockSize {
		data := z.pending.Bytes()[z.scanned:]
		if !z.inFrame {
			var frame zstd.Header
			if err := frame.Decode(data); errors.Is(err, io.ErrUnexpectedEOF) {
				return errStarved
			} else if err != nil || frame.Skippable {
				break
			}
			z.scanned, z.inFrame, z.checksum = z.scanned+frame.HeaderSize, true, frame.HasCheckSum
			continue
		}
		if len(data) < blockHeaderSize {
			return errStarved
		}
		header := int(data[0]) | int(data[1])<<8 | int(data[2])<<16
		last, kind, content := header&1 != 0, header>>1&3, header>>3
		size := blockHeaderSize + content
		if kind == rleBlock {
			size = blockHeaderSize + 1
		}
		if last && z.checksum {
			size += checksumSize
		}
		if len(data) < size {
			return errStarved
		}
		z.scanned, z.inFrame = z.scanned+size, !last
		if content > 0 {
			z.scanned = 0 // the decoder is about to consume it all
			return nil
		}
	}
	return errors.New("compressed records are damaged: they hold no zstd frame")
}

// partial reports whether a part of a block is left over.
func (z *inflater) partial() bool { return z.pending.Len() > z.scanned }
