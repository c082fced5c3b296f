package xz

import (
	"encoding/binary"

	"github.com/ulikunitz/xz/lzma"
)

// The control byte starts each LZMA2 chunk, and says what kind it is.
const (
	controlEnd        = 0x00 // the block has no more chunks
	controlLZMA       = 0x80 // from here up, the chunk is compressed
	controlProperties = 0xc0 // from here up, its header also has a byte of properties
	controlSizeMask   = 0x1f // in a compressed chunk, bits 16-20 of the decoded size
)

// nextChunk passes one LZMA2 chunk to the decoder. Feeding it a chunk at a time
// keeps it from ever seeing a block's end, after which it could not go on.
func (z *Reader) nextChunk() error {
	first, err := z.take(1)
	if err != nil {
		return err
	}
	control := first[0]
	if control == controlEnd {
		return z.endBlock()
	}
	if z.chunk.Len() > 0 {
		// The last chunk had more bytes than its output needed.
		return errDamaged
	}
	header, err := z.take(chunkHeaderSize(control))
	if err != nil {
		return err
	}
	decodedSize, storedSize := chunkSizes(control, header)
	z.chunk.WriteByte(control)
	z.chunk.Write(header)
	for storedSize > 0 {
		// take cannot give more than the input's buffer holds.
		data, err := z.take(min(storedSize, z.r.Size()))
		if err != nil {
			return err
		}
		z.chunk.Write(data)
		storedSize -= len(data)
	}
	z.left = decodedSize
	if z.decoder == nil {
		z.decoder, err = lzma.Reader2Config{DictCap: int(z.dictionary)}.NewReader2(&z.chunk)
	}
	return err
}

// chunkHeaderSize returns how many bytes of header follow the control byte.
func chunkHeaderSize(control byte) int {
	switch {
	case control >= controlProperties:
		return 5
	case control >= controlLZMA:
		return 4
	}
	return 2
}

// chunkSizes decodes a chunk's sizes, each of which is stored less one.
func chunkSizes(control byte, header []byte) (decoded, stored int) {
	decoded = int(binary.BigEndian.Uint16(header)) + 1
	if control < controlLZMA {
		return decoded, decoded
	}
	decoded += int(control&controlSizeMask) << 16
	stored = int(binary.BigEndian.Uint16(header[2:])) + 1
	return decoded, stored
}
