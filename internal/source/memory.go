package source

import (
	"cmp"
	"io"
	"math"
	"slices"
	"sort"

	"example.com/unspool/machine"
)

// PageSize is the smallest page of any target.
const PageSize = 4096

// EndOf returns the address after the last byte of b.
func EndOf(b machine.Bytes) uint64 { return b.Addr + uint64(len(b.Data)) }

// RangeEnd returns start+size, or the last address if that overflows.
func RangeEnd(start, size uint64) uint64 { return start + min(size, math.MaxUint64-start) }

// Ranges are pieces of memory, in order and neither touching nor overlapping.
type Ranges []machine.Bytes

// SortRanges turns any pieces into Ranges, in place. It copies only the pieces
// that it has to join. Where they overlap, the one that starts lower wins.
func SortRanges(pieces []machine.Bytes) Ranges {
	slices.SortStableFunc(pieces, func(a, b machine.Bytes) int { return cmp.Compare(a.Addr, b.Addr) })
	out := pieces[:0]
	for _, p := range pieces {
		if len(p.Data) == 0 {
			continue
		}
		if len(out) == 0 || p.Addr > EndOf(out[len(out)-1]) {
			// Clipping keeps a later join from writing over the caller's bytes.
			out = append(out, machine.Bytes{Addr: p.Addr, Data: slices.Clip(p.Data)})
			continue
		}
		last := &out[len(out)-1]
		if EndOf(p) > EndOf(*last) {
			overlap := EndOf(*last) - p.Addr
			last.Data = append(last.Data, p.Data[overlap:]...)
		}
	}
	return out
}

// Clone returns a copy that shares no bytes with rs.
func (rs Ranges) Clone() Ranges {
	rs = slices.Clone(rs)
	for i := range rs {
		rs[i].Data = slices.Clone(rs[i].Data)
	}
	return rs
}

// Size returns the number of bytes in all the ranges.
func (rs Ranges) Size() (bytes int) {
	for _, r := range rs {
		bytes += len(r.Data)
	}
	return bytes
}

// search returns the index of the first range that ends above addr.
func (rs Ranges) search(addr uint64) int {
	return sort.Search(len(rs), func(i int) bool { return EndOf(rs[i]) > addr })
}

// At returns the bytes from addr to the end of its range, or nil.
func (rs Ranges) At(addr uint64) []byte {
	if i := rs.search(addr); i < len(rs) && rs[i].Addr <= addr {
		return rs[i].Data[addr-rs[i].Addr:]
	}
	return nil
}

// Without returns the parts of pieces that lie outside hole.
func Without(pieces []machine.Bytes, hole machine.Bytes) (out []machine.Bytes) {
	for _, p := range pieces {
		if p.Addr < hole.Addr {
			to := min(EndOf(p), hole.Addr)
			out = append(out, machine.Bytes{Addr: p.Addr, Data: p.Data[:to-p.Addr]})
		}
		if from := max(p.Addr, EndOf(hole)); from < EndOf(p) {
			out = append(out, machine.Bytes{Addr: from, Data: p.Data[from-p.Addr:]})
		}
	}
	return out
}

// CopiedMemory is the Thread.Memory of a sample whose memory is all on the heap.
// Cloning a sample and writing a snapshot both know this type, and look inside it.
type CopiedMemory struct {
	Sample  Ranges // the same as Sample.Ranges, which may be reused
	Process Ranges // shared by samples, and never changed

	// Outer stands for the rest of a live stack that was too deep to copy, or is nil.
	Outer *OuterFrames
}

// ReadMemory implements machine.Memory.
func (m *CopiedMemory) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for n < len(p) {
		data := m.at(addr + uint64(n))
		if len(data) == 0 {
			return n, io.EOF
		}
		n += copy(p[n:], data)
	}
	return n, nil
}

// at returns bytes from addr on. The sample's take priority, so the process's
// are cut off where the sample's next range starts.
func (m *CopiedMemory) at(addr uint64) []byte {
	if data := m.Sample.At(addr); data != nil {
		return data
	}
	data := m.Process.At(addr)
	if i := m.Sample.search(addr); i < len(m.Sample) {
		data = data[:min(uint64(len(data)), m.Sample[i].Addr-addr)]
	}
	return data
}
