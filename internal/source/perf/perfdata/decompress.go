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

// errNeedsMoreInput says that the next compressed record is needed to go on.
var errNeedsMoreInput = errors.New("compressed data is incomplete")

// A decompressor decodes the zstd stream that a file's compressed records
// carry between them. They cut it anywhere, other records stand among them,
// and its frame is never finished. A zstd.Decoder cannot resume after running
// out of input, so it is read only once a whole block has arrived.
type decompressor struct {
	decoder     *zstd.Decoder
	pending     bytes.Buffer // compressed bytes that the decoder has not read
	scanned     int          // the bytes of pending that are known to give no output
	inFrame     bool         // the scan is past a frame's header, and before its last block
	hasChecksum bool         // that frame ends with a checksum
}

func newDecompressor() (*decompressor, error) {
	z := new(decompressor)
	var err error
	// Given the bare buffer, the decoder would take it for the whole stream.
	z.decoder, err = zstd.NewReader(struct{ io.Reader }{&z.pending},
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
	return z, err
}

func (z *decompressor) add(compressed []byte) { z.pending.Write(compressed) }

// Read gives one block, for which p must have room, or errNeedsMoreInput.
func (z *decompressor) Read(p []byte) (int, error) {
	if err := z.scanBlock(); err != nil {
		return 0, err
	}
	n, err := z.decoder.Read(p)
	switch {
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return n, fmt.Errorf("compressed records need a window above the limit of %d bytes", maxZstdWindow)
	case err != nil:
		// The error is not wrapped, as an EOF here would pass for the file's.
		return n, fmt.Errorf("compressed records are damaged: %s", err.Error())
	}
	return n, nil
}

var errNoFrame = errors.New("compressed records are damaged: they hold no zstd frame")

// scanBlock checks that the next block with any content has arrived whole. It
// passes frame headers and empty blocks, as the decoder will (RFC 8878, 3.1.1).
func (z *decompressor) scanBlock() error {
	for z.scanned <= maxBlockSize {
		if !z.inFrame {
			if err := z.scanFrameHeader(); err != nil {
				return err
			}
			continue
		}
		hasContent, err := z.scanOneBlock()
		if err != nil {
			return err
		}
		if hasContent {
			// The decoder is about to consume all that was scanned.
			z.scanned = 0
			return nil
		}
	}
	return errNoFrame
}

func (z *decompressor) scanFrameHeader() error {
	var frame zstd.Header
	err := frame.Decode(z.pending.Bytes()[z.scanned:])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errNeedsMoreInput
	}
	if err != nil || frame.Skippable {
		return errNoFrame
	}
	z.scanned += frame.HeaderSize
	z.inFrame = true
	z.hasChecksum = frame.HasCheckSum
	return nil
}

// scanOneBlock passes a block by the size in its header (RFC 8878, 3.1.1.2).
func (z *decompressor) scanOneBlock() (hasContent bool, err error) {
	const blockHeaderSize, checksumSize = 3, 4
	const rleBlock = 1
	data := z.pending.Bytes()[z.scanned:]
	if len(data) < blockHeaderSize {
		return false, errNeedsMoreInput
	}
	header := int(data[0]) | int(data[1])<<8 | int(data[2])<<16
	lastBlock := header&1 != 0
	blockType := header >> 1 & 3
	blockSize := header >> 3

	size := blockHeaderSize + blockSize
	if blockType == rleBlock {
		// Its content is one byte, and blockSize is how often that is repeated.
		size = blockHeaderSize + 1
	}
	if lastBlock && z.hasChecksum {
		size += checksumSize
	}
	if len(data) < size {
		return false, errNeedsMoreInput
	}
	z.scanned += size
	z.inFrame = !lastBlock
	return blockSize > 0, nil
}

// hasPartialBlock reports whether a part of a block is left over.
func (z *decompressor) hasPartialBlock() bool { return z.pending.Len() > z.scanned }
