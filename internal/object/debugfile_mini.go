package object

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ulikunitz/xz/lzma"

	"example.com/unspool/internal/binread"
)

func unpackMini(o *Object) (*File, error) {
	packed, err := o.Main.Section(".gnu_debugdata")
	if packed == nil {
		return nil, err
	}
	name := o.Main.Path + "(.gnu_debugdata)"
	data, err := unpackXZ(packed)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	o.Charge(int64(cap(data)))
	return Parse(name, data)
}

var errXZ = errors.New("the xz data is damaged")

// unpackXZ reads the container of "The .xz File Format" and leaves the LZMA2 in
// it to the library, whose own reader would allocate whatever dictionary a
// header asks for, up to 4 GiB.
func unpackXZ(packed []byte) ([]byte, error) {
	r := binread.New(packed)
	header := r.Bytes(12)
	if !bytes.HasPrefix(header, []byte("\xfd7zXZ\x00")) {
		return nil, errors.New("it is not xz data")
	}
	checkSize := uint64(0)
	if kind := header[7] & 15; kind != 0 {
		checkSize = 4 << ((kind - 1) / 3)
	}
	limit := inflateLimit(len(packed))
	var data []byte
	for { // each block, up to the index, which starts with 0
		words := uint64(r.U8())
		if r.Failed() {
			return nil, errXZ
		} else if words == 0 {
			return data, nil
		}
		const moreFilters = 3
		if flags := r.U8(); flags&moreFilters != 0 {
			return nil, errors.New("the xz data has a filter other than LZMA2")
		}
		r.Skip(4*words + 2)
		block, size := lzma2Extent(&r)
		if r.Failed() {
			return nil, errXZ
		} else if uint64(len(data))+size > limit {
			return nil, fmt.Errorf("decompresses past the limit of %d bytes", limit)
		}
		var err error
		if data, err = appendLZMA2(data, block, int(size)); err != nil {
			return nil, fmt.Errorf("%w: %w", errXZ, err)
		}
		r.Skip(-uint64(r.Pos())&3 + checkSize)
	}
}

// lzma2Extent passes over the chunks of an LZMA2 stream, and returns them with
// the size that their headers say they decompress to.
func lzma2Extent(r *binread.Reader) (block []byte, size uint64) {
	const compressed, hasProperties = 0x80, 0xc0
	length := func() uint64 { return uint64(r.U8())<<8 + uint64(r.U8()) + 1 }
	block = r.Rest()
	for control := r.U8(); control != 0; control = r.U8() {
		n := length()
		size += n
		if control >= compressed {
			size += uint64(control&0x1f) << 16
			n = length()
		}
		if control >= hasProperties {
			n++
		}
		r.Skip(n)
	}
	return block[:len(block)-r.Len()], size
}

func appendLZMA2(data, block []byte, size int) ([]byte, error) {
	r, err := lzma.Reader2Config{DictCap: max(size, lzma.MinDictCap)}.NewReader2(bytes.NewReader(block))
	if err != nil {
		return nil, err
	}
	data = slices.Grow(data, size)[:len(data)+size]
	_, err = io.ReadFull(r, data[len(data)-size:])
	return data, err
}
