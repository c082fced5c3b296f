package index

import (
	"errors"
	"fmt"
	"hash/crc32"
	"sync/atomic"
)

// A block is as large as a page, so verifying it reads no more of the disk.
const (
	blockSize    = 4096
	checksumSize = 4
)

// ErrDamaged is wrapped by each error that says an index is not as it was written.
var ErrDamaged = errors.New("the index is damaged")

func damaged(what string) error { return fmt.Errorf("%w: %s", ErrDamaged, what) }

// blocks hands out the bytes of a file once their checksums have been verified.
type blocks struct {
	data      []byte
	checksums []byte
	stamp     uint32
	verified  []atomic.Uint32 // a bit for each block
}

func countBlocks(size uint64) uint64 { return (size + blockSize - 1) / blockSize }

// checksumOf starts from the stamp, so that a block of one index does not pass in
// another, as it might while a file is being copied over.
func checksumOf(data []byte, block uint64, stamp uint32) uint32 {
	rest := data[block*blockSize:]
	return crc32.Update(stamp, crc32.IEEETable, rest[:min(len(rest), blockSize)])
}

func appendChecksums(data []byte, stamp uint32) []byte {
	content := data
	for block := range countBlocks(uint64(len(content))) {
		data = le.AppendUint32(data, checksumOf(content, block, stamp))
	}
	return data
}

// newBlocks checks that the file is as long as its header says.
func newBlocks(file []byte, h *header) (blocks, error) {
	have := uint64(len(file))
	count := countBlocks(h.Size)
	if h.Size > have || have-h.Size < count*checksumSize {
		return blocks{}, damaged(fmt.Sprintf("it is cut short after %d bytes", have))
	}
	if have-h.Size > count*checksumSize {
		return blocks{}, damaged("it is longer than its header says")
	}
	return blocks{data: file[:h.Size], checksums: file[h.Size:], stamp: h.Stamp, verified: make([]atomic.Uint32, count/32+1)}, nil
}

// read returns the bytes [start, end) of a part, which must lie in the file.
func (b *blocks) read(p *part, start, end uint64) ([]byte, error) {
	if start > end || end > p.Size {
		return nil, errReference
	}
	start, end = p.Offset+start, p.Offset+end
	for block := start / blockSize; block*blockSize < end; block++ {
		if b.verified[block/32].Load()&(1<<(block%32)) != 0 {
			continue
		}
		if err := b.verify(block); err != nil {
			return nil, err
		}
	}
	return b.data[start:end], nil
}

var errReference = damaged("a reference leads outside its table")

func (b *blocks) verify(block uint64) error {
	if checksumOf(b.data, block, b.stamp) != le.Uint32(b.checksums[block*checksumSize:]) {
		return damaged(fmt.Sprintf("the block at %#x fails its checksum", block*blockSize))
	}
	b.verified[block/32].Or(1 << (block % 32))
	return nil
}
