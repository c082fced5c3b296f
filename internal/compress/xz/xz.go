// Package xz reads the container of "The .xz File Format" as a stream, and
// leaves the LZMA2 in it to github.com/ulikunitz/xz. That library's own reader
// allocates whatever dictionary a block asks for, up to 4 GiB, and does so again
// for every block.
package xz

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"io"
	"slices"

	"github.com/ulikunitz/xz/lzma"

	"example.com/unspool/internal/base/binread"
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
	consumed          int // of the input, for padding

	// One decoder serves all blocks, as each starts by resetting the dictionary.
	decoder    *lzma.Reader2
	dictionary int64
	chunk      bytes.Buffer // what the decoder reads
	left       int          // of that chunk's output
}

// NewReader returns a Reader of r. Input that stops early is io.ErrUnexpectedEOF.
func NewReader(r *bufio.Reader, maxDictionary int64) *Reader {
	return &Reader{r: r, maxDictionary: maxDictionary}
}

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
	if z.left -= n; z.check != nil {
		z.check.Write(p[:n])
	}
	if err != nil {
		z.err = errDamaged // the chunk was whole, whatever the decoder says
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

// nextStream reads a stream header (section 2.1.1), after any padding.
func (z *Reader) nextStream() error {
	if next, err := z.r.Peek(1); err != nil {
		return err
	} else if next[0] == 0 {
		_, err := z.take(4)
		return err
	}
	header, err := z.take(12)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(header, []byte(Magic)) || !sealed(header[len(Magic):]) {
		return errDamaged
	}
	z.inStream, z.check, z.checkSize = true, nil, 0
	kind := header[7] & 15
	if kind != 0 {
		z.checkSize = 4 << ((kind - 1) / 3)
	}
	switch kind {
	case 1:
		z.check = crc32.NewIEEE()
	case 4:
		z.check = crc64.New(crc64.MakeTable(crc64.ECMA))
	case 10:
		z.check = sha256.New()
	}
	return nil
}

// sealed reports whether b ends in the CRC32 of its other bytes.
func sealed(b []byte) bool {
	return crc32.ChecksumIEEE(b[:len(b)-4]) == binary.LittleEndian.Uint32(b[len(b)-4:])
}

// nextBlock reads a block header (section 3.1), or the index that ends a stream.
func (z *Reader) nextBlock() error {
	first, err := z.r.Peek(1)
	if err != nil || first[0] == 0 {
		return z.skipIndex()
	}
	header, err := z.take(4 * (int(first[0]) + 1))
	if err != nil {
		return err
	}
	const filterCount, hasPackedSize, hasSize, lzma2 = 0x03, 0x40, 0x80, 0x21
	h := binread.At(header, 1)
	flags := h.U8()
	for _, optional := range []byte{hasPackedSize, hasSize} {
		if flags&optional != 0 {
			h.ULEB()
		}
	}
	filter, _ := h.ULEB(), h.ULEB()
	size, err := lzma.DecodeDictCap(h.U8())
	switch {
	case !sealed(header):
		return errDamaged
	case flags&filterCount != 0 || filter != lzma2:
		return errors.New("it has a filter other than LZMA2: decompress it first")
	case err != nil:
		return errDamaged
	case size > z.maxDictionary:
		return ErrDictionary
	case size > z.dictionary:
		z.decoder, z.dictionary = nil, size
		z.chunk.Reset()
	}
	z.inBlock = true
	return nil
}

// nextChunk passes one LZMA2 chunk to the decoder. Its header has both sizes.
func (z *Reader) nextChunk() (err error) {
	const compressed, hasProperties = 0x80, 0xc0
	first, err := z.take(1)
	if err != nil {
		return err
	}
	control, headerSize := first[0], 2
	switch {
	case control == 0:
		return z.endBlock()
	case z.chunk.Len() > 0:
		return errDamaged // the last one had more than it decodes to
	case control >= hasProperties:
		headerSize = 5
	case control >= compressed:
		headerSize = 4
	}
	header, err := z.take(headerSize)
	if err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint16(header)) + 1
	packed := size
	if control >= compressed {
		size, packed = size+int(control&0x1f)<<16, int(binary.BigEndian.Uint16(header[2:]))+1
	}
	z.chunk.WriteByte(control)
	z.chunk.Write(header)
	for ; packed > 0; packed -= z.r.Size() {
		data, err := z.take(min(packed, z.r.Size()))
		if err != nil {
			return err
		}
		z.chunk.Write(data)
	}
	if z.left = size; z.decoder == nil {
		z.decoder, err = lzma.Reader2Config{DictCap: int(z.dictionary)}.NewReader2(&z.chunk)
	}
	return err
}

// endBlock reads the padding and the check (sections 3.3 and 3.4).
func (z *Reader) endBlock() error {
	z.inBlock = false
	tail, err := z.take(-z.consumed&3 + z.checkSize)
	if err != nil || z.check == nil {
		return err
	}
	sum := z.check.Sum(nil)
	if z.check.Reset(); len(sum) < sha256.Size {
		slices.Reverse(sum) // a CRC is stored little-endian
	}
	if !bytes.HasSuffix(tail, sum) {
		return fmt.Errorf("%w: its checksum is wrong", errDamaged)
	}
	return nil
}

// skipIndex passes over the index and the footer (sections 4 and 2.1.2).
func (z *Reader) skipIndex() error {
	const crcAndFooter = 4 + 12
	z.inStream = false
	_, err := z.take(1)
	var records uint64
	if err == nil {
		records, err = z.number()
	}
	for i := uint64(0); i/2 < records && err == nil; i++ {
		_, err = z.number()
	}
	if err == nil {
		_, err = z.take(-z.consumed&3 + crcAndFooter)
	}
	return err
}

func (z *Reader) number() (v uint64, err error) {
	for shift := 0; shift < 63; shift += 7 {
		b, err := z.take(1)
		if err != nil {
			return 0, err
		}
		if v |= uint64(b[0]&0x7f) << shift; b[0] < 0x80 {
			return v, nil
		}
	}
	return 0, errDamaged
}
