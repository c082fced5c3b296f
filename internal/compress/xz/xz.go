// Package xz reads the container of "The .xz File Format" as a stream, and
// leaves the LZMA2 in it to github.com/ulikunitz/xz.
//
// That library's own reader does not serve, for one reason: it allocates whatever
// dictionary a block asks for, up to 4 GiB, and does so again for every block. A
// [Reader] has a limit, and keeps one dictionary.
//
// A file is one or more streams. A stream is a header, blocks, an index and a
// footer. A block is a header, LZMA2 chunks, and a check of what they decode to.
// The section numbers in comments are those of the format's specification.
package xz

import (
	"bufio"
	"bytes"
	"errors"
	"hash"
	"io"

	"github.com/ulikunitz/xz/lzma"
)

// Magic starts every stream.
const Magic = "\xfd7zXZ\x00"

// ErrDictionary reports a block that asks for more than the Reader allows.
var ErrDictionary = errors.New("the dictionary is too large")

var errDamaged = errors.New("the data is damaged")

// A Reader decompresses one or more streams.
type Reader struct {
	r             *bufio.Reader
	maxDictionary int64
	err           error

	inStream, inBlock bool
	check             hash.Hash // nil if the stream has none that is known
	checkSize         int
	consumed          int // how many bytes of input have been read

	// One decoder serves all blocks, as each starts by resetting the dictionary.
	decoder    *lzma.Reader2
	dictionary int64        // the size of the decoder's dictionary
	chunk      bytes.Buffer // the chunk that the decoder is reading
	left       int          // how many bytes that chunk has yet to give
}

// NewReader returns a Reader of r. Input that stops early is io.ErrUnexpectedEOF.
func NewReader(r *bufio.Reader, maxDictionary int64) *Reader {
	return &Reader{r: r, maxDictionary: maxDictionary}
}

// Read implements io.Reader.
func (z *Reader) Read(p []byte) (n int, err error) {
	for z.left == 0 && z.err == nil {
		switch {
		case z.inBlock:
			z.err = z.nextChunk()
		case z.inStream:
			z.err = z.nextBlock()
		default:
			z.err = z.nextStream()
		}
	}
	if z.err != nil {
		return 0, z.err
	}
	n, err = io.ReadFull(z.decoder, p[:min(len(p), z.left)])
	z.left -= n
	if z.check != nil {
		z.check.Write(p[:n])
	}
	if err != nil {
		// The chunk was whole, so even an EOF from the decoder means damage.
		z.err = errDamaged
	}
	return n, z.err
}

// take returns the next n bytes, which are valid until the next call.
func (z *Reader) take(n int) ([]byte, error) {
	b, err := z.r.Peek(n)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	z.consumed += len(b)
	_, _ = z.r.Discard(len(b))
	return b, err
}

// paddingSize returns how many bytes lead up to the next multiple of four.
func (z *Reader) paddingSize() int { return -z.consumed & 3 }
