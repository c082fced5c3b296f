package index

// A rowMap maps addresses to rows. Each entry of chunks holds an address, and the
// offset in rows of the row that starts there.
type rowMap struct{ chunks, rows part }

// find returns the row that covers addr, or a gap.
func (m *rowMap) find(b *blocks, addr uint64) (row, error) {
	count := m.chunks.Size / chunkSize
	if count == 0 {
		return row{}, nil
	}
	// The search reads entries that may not be verified. However it goes, it ends
	// between two entries that enclose addr, so only those two need to be sound.
	unverified := b.data[m.chunks.Offset:][:m.chunks.Size]
	i := uint64(0)
	for n := count; n > 1; n -= n / 2 {
		// A mask takes the place of a branch that would be mispredicted.
		var below uint64
		if le.Uint64(unverified[(i+n/2)*chunkSize:]) <= addr {
			below = 1
		}
		i += (n / 2) & -below
	}
	entries, err := b.read(&m.chunks, i*chunkSize, min(i+2, count)*chunkSize)
	if err != nil {
		return row{}, err
	}
	first, start, end := le.Uint64(entries), uint64(le.Uint32(entries[8:])), m.rows.Size
	if i+1 < count {
		if le.Uint64(entries[chunkSize:]) <= addr {
			return row{}, damaged("its chunks are out of order")
		}
		end = uint64(le.Uint32(entries[chunkSize+8:]))
	}
	if addr < first {
		return row{}, nil
	}
	chunk, err := b.read(&m.rows, start, end)
	if err != nil {
		return row{}, err
	}
	return findRow(chunk, addr-first)
}
