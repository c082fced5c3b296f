package xz

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"slices"

	"github.com/ulikunitz/xz/lzma"

	"example.com/unspool/internal/base/binread"
)

const (
	streamHeaderSize  = 12
	streamFooterSize  = 12
	streamPaddingSize = 4
	crc32Size         = 4
)

// The check IDs in the stream flags (section 2.1.1.2).
const (
	checkNone   = 0x00
	checkCRC32  = 0x01
	checkCRC64  = 0x04
	checkSHA256 = 0x0a
	checkIDMask = 0x0f
)

// The block flags (section 3.1.2).
const (
	flagMoreFilters      = 0x03 // the number of filters, less one
	flagCompressedSize   = 0x40
	flagUncompressedSize = 0x80
)

const (
	filterLZMA2    = 0x21 // section 5.3.1
	indexIndicator = 0x00 // stands where a block header would have its size
)

// nextStream reads a stream header (section 2.1.1), or some padding before one.
func (z *Reader) nextStream() error {
	next, err := z.r.Peek(1)
	if err != nil {
		// This is the one place where the input may end.
		return err
	}
	if next[0] == 0 {
		_, err := z.take(streamPaddingSize)
		return err
	}
	header, err := z.take(streamHeaderSize)
	if err != nil {
		return err
	}
	flags, hasMagic := bytes.CutPrefix(header, []byte(Magic))
	if !hasMagic || !endsInCRC32(flags) {
		return errDamaged
	}
	z.check, z.checkSize = newCheck(flags[1] & checkIDMask)
	z.inStream = true
	return nil
}

// newCheck returns the hash of a check ID, or nil, and the size of its field.
func newCheck(id byte) (check hash.Hash, size int) {
	switch id {
	case checkNone:
		return nil, 0
	case checkCRC32:
		check = crc32.NewIEEE()
	case checkCRC64:
		check = crc64.New(crc64.MakeTable(crc64.ECMA))
	case checkSHA256:
		check = sha256.New()
	}
	// The size doubles with every third ID, so that an unknown check can be skipped.
	return check, 4 << ((id - 1) / 3)
}

// endsInCRC32 reports whether b ends in the CRC32 of its other bytes.
func endsInCRC32(b []byte) bool {
	end := len(b) - crc32Size
	return crc32.ChecksumIEEE(b[:end]) == binary.LittleEndian.Uint32(b[end:])
}

// nextBlock reads a block header (section 3.1), or the index that ends a stream.
func (z *Reader) nextBlock() error {
	first, err := z.r.Peek(1)
	if err != nil || first[0] == indexIndicator {
		// After an error, skipIndex meets it again and reports it.
		return z.skipIndex()
	}
	header, err := z.take(4 * (int(first[0]) + 1))
	if err != nil {
		return err
	}
	dictionary, err := parseBlockHeader(header)
	if err != nil {
		return err
	}
	if dictionary > z.maxDictionary {
		return ErrDictionary
	}
	if dictionary > z.dictionary {
		// nextChunk makes a decoder of the new size.
		z.decoder = nil
		z.dictionary = dictionary
		z.chunk.Reset()
	}
	z.inBlock = true
	return nil
}

// parseBlockHeader returns the size of the dictionary that a block needs.
func parseBlockHeader(header []byte) (dictionary int64, err error) {
	if !endsInCRC32(header) {
		return 0, errDamaged
	}
	h := binread.At(header, 1)
	flags := h.U8()
	// The block's sizes are not needed, as each chunk gives its own.
	if flags&flagCompressedSize != 0 {
		h.ULEB()
	}
	if flags&flagUncompressedSize != 0 {
		h.ULEB()
	}
	filter := h.ULEB()
	if flags&flagMoreFilters != 0 || filter != filterLZMA2 {
		return 0, errors.New("it has a filter other than LZMA2: decompress it first")
	}
	h.ULEB() // the size of the filter's properties, which are one byte
	dictionary, err = lzma.DecodeDictCap(h.U8())
	if err != nil {
		return 0, errDamaged
	}
	return dictionary, nil
}

// endBlock reads the padding and the check (sections 3.3 and 3.4).
func (z *Reader) endBlock() error {
	z.inBlock = false
	tail, err := z.take(z.paddingSize() + z.checkSize)
	if err != nil || z.check == nil {
		return err
	}
	sum := z.check.Sum(nil)
	z.check.Reset()
	// A CRC is stored little-endian, and Sum gives it big-endian.
	if isCRC := len(sum) < sha256.Size; isCRC {
		slices.Reverse(sum)
	}
	if !bytes.HasSuffix(tail, sum) {
		return fmt.Errorf("%w: its checksum is wrong", errDamaged)
	}
	return nil
}

// skipIndex passes over the index and the footer (sections 4 and 2.1.2).
func (z *Reader) skipIndex() error {
	z.inStream = false
	if _, err := z.take(1); err != nil { // the index indicator
		return err
	}
	records, err := z.readInteger()
	if err != nil {
		return err
	}
	// Each record is two sizes. The count has 63 bits, so it can be doubled.
	for range 2 * records {
		if _, err := z.readInteger(); err != nil {
			return err
		}
	}
	_, err = z.take(z.paddingSize() + crc32Size + streamFooterSize)
	return err
}

// readInteger reads a multibyte integer (section 1.2).
func (z *Reader) readInteger() (v uint64, err error) {
	for shift := 0; shift < 63; shift += 7 {
		b, err := z.take(1)
		if err != nil {
			return 0, err
		}
		v |= uint64(b[0]&0x7f) << shift
		if b[0] < 0x80 {
			return v, nil
		}
	}
	return 0, errDamaged
}
