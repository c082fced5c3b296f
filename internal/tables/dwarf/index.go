package dwarf

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// noID is the id of an address that no span covers.
const noID = -1

// A span gives an id to the addresses [start, end).
type span struct {
	start, end uint64
	id         int32
}

// An index maps addresses to ids: ids[i] holds from starts[i] to starts[i+1].
// The last id is noID. What an id stands for is up to the owner: a unit, a range
// of a function, an inlined call or a sequence of lines.
type index struct {
	starts []uint64
	ids    []int32
	// A long index is cut into buckets of 1<<shift addresses, which spare most
	// of the search: buckets[b] is the position that holds the start of bucket b.
	buckets []uint32
	shift   uint8
}

// minBucketed is the length from which an index has buckets.
const minBucketed = 16

// find returns the id of addr, or noID.
func (x *index) find(addr uint64) int32 {
	if i := x.position(addr); i >= 0 {
		return x.ids[i]
	}
	return noID
}

// position returns the i for which starts[i] is the last at or below addr, or -1.
func (x *index) position(addr uint64) int {
	if len(x.buckets) > 0 {
		// Masking the shift spares the compiler's check for one of 64 or more.
		b := (addr - x.starts[0]) >> (x.shift & 63)
		if b < uint64(len(x.buckets)-1) && addr >= x.starts[0] {
			first, last := x.buckets[b], x.buckets[b+1]
			return int(first) + lastAtOrBelow(x.starts[first:last+1], addr)
		}
	}
	return lastAtOrBelow(x.starts, addr)
}

// makeBuckets sizes the buckets so that each holds one or two starts on average.
func (x *index) makeBuckets() {
	n, low := len(x.starts), x.starts[0]
	extent := x.starts[n-1] - low
	x.shift = uint8(bits.Len64(extent / uint64(n)))
	x.buckets = make([]uint32, extent>>x.shift+1)
	i := 0
	for b := range x.buckets {
		for i+1 < n && x.starts[i+1]-low <= uint64(b)<<x.shift {
			i++
		}
		x.buckets[b] = uint32(i)
	}
}

// lastAtOrBelow returns the position of the last element of sorted that is at
// most x, or -1. Its loop compiles without a branch to mispredict.
func lastAtOrBelow[T uint32 | uint64](sorted []T, x T) int {
	if len(sorted) == 0 || sorted[0] > x {
		return -1
	}
	base := 0
	for n := len(sorted); n > 1; {
		half := n / 2
		below := 0
		if sorted[base+half] <= x {
			below = 1
		}
		base += half & -below // adds half if below is 1
		n -= half
	}
	return base
}

// A precedence reports whether a wins over b where they overlap.
type precedence func(a, b span) bool

// narrowest prefers the more specific span, and of two alike the first: of the
// copies of an inline or folded function, that is the one the linker kept.
func narrowest(a, b span) bool {
	if x, y := a.end-a.start, b.end-b.start; x != y {
		return x < y
	}
	return a.id < b.id
}

// innermost prefers the span with the higher id. Inlined calls are numbered in
// the order of the tree, so a call's id is higher than that of the call it is in.
func innermost(a, b span) bool { return a.id > b.id }

// newIndex indexes spans, which it sorts by their starts.
func (t *Table) newIndex(spans []span, wins precedence) index {
	s := newScratch()
	defer s.release()
	b := &s.index
	b.build(spans, wins)
	x := index{starts: slices.Clone(b.starts), ids: slices.Clone(b.ids)}
	if len(x.starts) >= minBucketed {
		x.makeBuckets()
	}
	t.charge(sizeOf(x.starts) + sizeOf(x.ids) + sizeOf(x.buckets))
	return x
}

// An indexBuilder sweeps over the addresses with a heap of the spans that have
// started, the winner on top. A span that has ended leaves when it gets there.
type indexBuilder struct {
	index
	heap []span
	wins precedence
}

func (b *indexBuilder) build(spans []span, wins precedence) {
	b.starts, b.ids, b.heap = b.starts[:0], b.ids[:0], b.heap[:0]
	b.wins = wins
	slices.SortFunc(spans, func(x, y span) int { return cmp.Compare(x.start, y.start) })
	for len(spans) > 0 || len(b.heap) > 0 {
		// The winner can change only where a span starts or where the winner ends.
		addr := uint64(math.MaxUint64)
		if len(spans) > 0 {
			addr = spans[0].start
		}
		if len(b.heap) > 0 {
			addr = min(addr, b.heap[0].end)
		}
		for len(b.heap) > 0 && b.heap[0].end <= addr {
			b.pop()
		}
		for len(spans) > 0 && spans[0].start == addr {
			b.push(spans[0])
			spans = spans[1:]
		}
		id := int32(noID)
		if len(b.heap) > 0 {
			id = b.heap[0].id
		}
		if len(b.ids) == 0 || b.ids[len(b.ids)-1] != id {
			b.starts = append(b.starts, addr)
			b.ids = append(b.ids, id)
		}
	}
}

// push and pop are written out because container/heap would box every span.
func (b *indexBuilder) push(s span) {
	i := len(b.heap)
	b.heap = append(b.heap, s)
	for i > 0 {
		parent := (i - 1) / 2
		if !b.wins(s, b.heap[parent]) {
			break
		}
		b.heap[i] = b.heap[parent]
		i = parent
	}
	b.heap[i] = s
}

func (b *indexBuilder) pop() {
	n := len(b.heap) - 1
	s, i := b.heap[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && b.wins(b.heap[child+1], b.heap[child]) {
			child++
		}
		if !b.wins(b.heap[child], s) {
			break
		}
		b.heap[i] = b.heap[child]
		i = child
	}
	b.heap[i] = s
	b.heap = b.heap[:n]
}
