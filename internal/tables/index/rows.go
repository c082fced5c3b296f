package index

import (
	"math/bits"
	"sync/atomic"
)

// A rowMap maps addresses to rows. Each entry of chunks holds an address, and the
// offset in rows of the chunk that starts there.
//
// Searches read entries that may not be verified. However one goes, its result is
// used only if two verified entries enclose the address.
type rowMap struct {
	chunks, rows part
	entries      []byte // the bytes of chunks

	// The addresses from low are cut into buckets of 1<<shift, which spare most of
	// a search. Each holds one more than the number of the chunk at its start, or 0
	// until a lookup needs it.
	low     uint64
	shift   int
	buckets []atomic.Uint32
}

// maxBuckets keeps opening a large index as cheap as opening a small one.
const maxBuckets = 4096

func (m *rowMap) init(b *blocks, chunks, rows part) {
	m.chunks, m.rows, m.entries = chunks, rows, b.data[chunks.Offset:][:chunks.Size]
	if count := m.count(); count > 0 {
		m.low = m.address(0)
		extent := m.address(count-1) - m.low
		m.shift = bits.Len64(extent / min(count, maxBuckets))
		m.buckets = make([]atomic.Uint32, extent>>m.shift+1)
	}
}

func (m *rowMap) count() uint64 { return uint64(len(m.entries)) / chunkSize }

func (m *rowMap) address(chunk uint64) uint64 { return le.Uint64(m.entries[chunk*chunkSize:]) }

// search returns the last of the chunks first to last that starts at or below addr,
// or else the first.
func (m *rowMap) search(first, last, addr uint64) uint64 {
	for n := max(first, last) - first + 1; n > 1; n -= n / 2 {
		// A mask takes the place of a branch that would be mispredicted.
		var below uint64
		if m.address(first+n/2) <= addr {
			below = 1
		}
		first += (n / 2) & -below
	}
	return first
}

// chunkAt returns the chunk at the start of a bucket.
func (m *rowMap) chunkAt(bucket uint64) uint64 {
	if bucket >= uint64(len(m.buckets)) {
		return m.count() - 1
	}
	if known := m.buckets[bucket].Load(); known != 0 {
		return uint64(known) - 1
	}
	chunk := m.search(0, m.count()-1, m.low+bucket<<m.shift)
	m.buckets[bucket].Store(uint32(chunk) + 1)
	return chunk
}

var errOrder = damaged("its chunks are out of order")

// find returns the row that covers addr, or a gap.
func (m *rowMap) find(b *blocks, addr uint64) (row, error) {
	count := m.count()
	if count == 0 {
		return row{}, nil
	}
	bucket := min((max(addr, m.low)-m.low)>>m.shift, uint64(len(m.buckets)))
	i := m.search(m.chunkAt(bucket), m.chunkAt(bucket+1), addr)
	entries, err := b.read(&m.chunks, i*chunkSize, min(i+2, count)*chunkSize)
	if err != nil {
		return row{}, err
	}
	first, start, end := le.Uint64(entries), uint64(le.Uint32(entries[8:])), m.rows.Size
	if i+1 < count {
		if le.Uint64(entries[chunkSize:]) <= addr {
			return row{}, errOrder
		}
		end = uint64(le.Uint32(entries[chunkSize+8:]))
	}
	if addr < first {
		if i > 0 {
			return row{}, errOrder
		}
		return row{}, nil
	}
	chunk, err := b.read(&m.rows, start, end)
	if err != nil {
		return row{}, err
	}
	return findRow(chunk, addr-first)
}
