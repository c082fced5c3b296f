package capture

import (
	"cmp"
	"io"
	"slices"
	"sort"

	"example.com/unspool/machine"
)

// ranges are pieces of memory, in order and neither touching nor overlapping.
type ranges []machine.Bytes

func end(b machine.Bytes) uint64 { return b.Addr + uint64(len(b.Data)) }

// sortRanges turns any pieces into ranges, in place. It copies only the pieces
// that it has to join. Where they overlap, the one that starts lower wins.
func sortRanges(pieces []machine.Bytes) ranges {
	slices.SortStableFunc(pieces, func(a, b machine.Bytes) int { return cmp.Compare(a.Addr, b.Addr) })
	out := pieces[:0]
	for _, p := range pieces {
		switch last := len(out) - 1; {
		case len(p.Data) == 0:
		case last < 0 || p.Addr > end(out[last]):
			out = append(out, machine.Bytes{Addr: p.Addr, Data: slices.Clip(p.Data)})
		case end(p) > end(out[last]):
			out[last].Data = append(out[last].Data, p.Data[end(out[last])-p.Addr:]...)
		}
	}
	return out
}

func cloneRanges(rs []machine.Bytes) []machine.Bytes {
	rs = slices.Clone(rs)
	for i := range rs {
		rs[i].Data = slices.Clone(rs[i].Data)
	}
	return rs
}

func (rs ranges) size() (bytes int) {
	for _, r := range rs {
		bytes += len(r.Data)
	}
	return bytes
}

// search returns the index of the first range that ends above addr.
func (rs ranges) search(addr uint64) int {
	return sort.Search(len(rs), func(i int) bool { return end(rs[i]) > addr })
}

// at returns the bytes from addr to the end of its range.
func (rs ranges) at(addr uint64) []byte {
	if i := rs.search(addr); i < len(rs) && rs[i].Addr <= addr {
		return rs[i].Data[addr-rs[i].Addr:]
	}
	return nil
}

// stack returns the index of the range that is the stack of a thread at sp, or
// -1. A copy may end in the red zone, and one that overflowed starts above sp.
func (rs ranges) stack(sp uint64) int {
	i := rs.search(sp)
	switch {
	case i < len(rs) && rs[i].Addr <= sp:
		return i
	case i > 0 && sp-end(rs[i-1]) < redZone:
		return i - 1
	case i < len(rs) && rs[i].Addr-sp <= overflowGap:
		return i
	}
	return -1
}

// copiedMemory is the Thread.Memory of a sample whose memory is all on the heap.
type copiedMemory struct {
	sample  ranges // Sample.Ranges, which may be reused
	process ranges // shared by samples, and never changed
}

func (m *copiedMemory) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for n < len(p) {
		data := m.at(addr + uint64(n))
		if len(data) == 0 {
			return n, io.EOF
		}
		n += copy(p[n:], data)
	}
	return n, nil
}

// at returns bytes from addr on, preferring the sample's to the process's.
func (m *copiedMemory) at(addr uint64) []byte {
	if data := m.sample.at(addr); data != nil {
		return data
	}
	data := m.process.at(addr)
	if i := m.sample.search(addr); i < len(m.sample) {
		data = data[:min(uint64(len(data)), m.sample[i].Addr-addr)]
	}
	return data
}

// without returns the parts of pieces that lie outside hole.
func without(pieces []machine.Bytes, hole machine.Bytes) (out []machine.Bytes) {
	for _, p := range pieces {
		if p.Addr < hole.Addr {
			out = append(out, machine.Bytes{Addr: p.Addr, Data: p.Data[:min(end(p), hole.Addr)-p.Addr]})
		}
		if from := max(p.Addr, end(hole)); from < end(p) {
			out = append(out, machine.Bytes{Addr: from, Data: p.Data[from-p.Addr:]})
		}
	}
	return out
}
