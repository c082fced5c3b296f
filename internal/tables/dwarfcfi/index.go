package dwarfcfi

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"unsafe"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/base/prefetch"
)

// searchEntrySize is the size of a pair (address, FDE) in .eh_frame_hdr.
const searchEntrySize = 8

// FrameAddr returns the address of .eh_frame that .eh_frame_hdr gives, or 0.
func FrameAddr(header []byte, addr uint64) uint64 {
	frames, _ := parseHeader(header, addr)
	return frames
}

// parseHeader reads .eh_frame_hdr. It returns a search table only in the one
// encoding that linkers write; for any other, our own index serves.
func parseHeader(header []byte, addr uint64) (frames uint64, search []byte) {
	r := binread.New(header)
	b := bases{section: addr, data: addr}
	version := r.U8()
	framesEncoding := r.U8() // eh_frame_ptr_enc
	countEncoding := r.U8()  // fde_count_enc
	tableEncoding := r.U8()  // table_enc
	frames = readPointer(&r, framesEncoding, b)
	if version != 1 || r.Failed() {
		return 0, nil
	}
	count := readPointer(&r, countEncoding, b)
	if tableEncoding != peDataRel|peSdata4 || count > uint64(r.Len())/searchEntrySize {
		return frames, nil
	}
	return frames, r.Bytes(count * searchEntrySize)
}

// find sets f to the FDE that covers addr. The linker's table is believed when it
// leads to one. It is not believed when it does not: it may be damaged, or list
// an empty FDE in place of the real one at the same address.
func (t *Table) find(f *fde, addr uint64) error {
	if offset, nextStart, ok := t.searchHeader(addr); ok {
		prefetch.Bytes(t.section.Data[offset:][:1]) // most FDEs reach into a second cache line
		err := t.readFDE(f, offset)
		if err == nil && f.covers(addr) && !t.isDiscarded(f) {
			f.overlapped = nextStart < f.end
			return nil
		}
	}
	index := t.ownIndex()
	i := sort.Search(len(index.entries), func(i int) bool { return index.entries[i].start > addr })
	if i > 0 && addr < index.entries[i-1].end {
		nextStartsWithin := i < len(index.entries) && index.entries[i].start < index.entries[i-1].end
		f.overlapped = nextStartsWithin || t.search != nil // the linker's table is asked first
		return t.readFDE(f, index.entries[i-1].offset)
	}
	if index.damage != nil { // the entry may be among those lost
		return index.damage
	}
	return ErrNotCovered
}

// isDiscarded reports whether f is what the linker left of a discarded function.
func (t *Table) isDiscarded(f *fde) bool { return f.start < t.section.Floor }

// searchHeader returns the offset of the last FDE that starts at or below addr, and
// the address at which the next starts.
// Both fields of an entry are 32-bit distances from the start of .eh_frame_hdr.
func (t *Table) searchHeader(addr uint64) (offset int, nextStart uint64, ok bool) {
	target := int64(addr - t.section.IndexAddr)
	low, n := t.narrowSearch(target)
	if n == 0 {
		return 0, 0, false
	}
	for n > 1 {
		half := n / 2
		if t.searchField((low+half)*searchEntrySize) <= target {
			low += half
		}
		n -= half
	}
	at := t.section.IndexAddr + uint64(t.searchField(low*searchEntrySize+4)) - t.section.Addr
	nextStart = math.MaxUint64
	if next := (low + 1) * searchEntrySize; next < len(t.search) {
		nextStart = t.section.IndexAddr + uint64(t.searchField(next))
	}
	return int(at), nextStart, at < uint64(len(t.section.Data))
}

func (t *Table) searchField(at int) int64 {
	return int64(int32(binary.LittleEndian.Uint32(t.search[at:])))
}

// An index lists the FDEs that cover anything, by address.
type index struct {
	entries []indexEntry
	damage  error // the first thing that could not be read
}

type indexEntry struct {
	start, end uint64
	offset     int
}

// ownIndex returns the index that is made by reading every FDE, on first use.
func (t *Table) ownIndex() *index {
	if x := t.index.Load(); x != nil {
		return x
	}
	t.indexing.Lock()
	defer t.indexing.Unlock()
	if t.index.Load() == nil {
		x := t.buildIndex()
		t.charge(cap(x.entries) * int(unsafe.Sizeof(indexEntry{})))
		t.index.Store(x)
	}
	return t.index.Load()
}

func (t *Table) buildIndex() *index {
	x := &index{entries: make([]indexEntry, 0, len(t.search)/searchEntrySize)}
	// A terminator may stand in the middle, if crtend.o was linked early. But
	// without section headers other data follows it, so faults there are no damage.
	terminated := false
	note := func(err error) {
		if x.damage == nil && !terminated {
			x.damage = err
		}
	}
	for offset := 0; offset < len(t.section.Data); {
		var rec record
		if err := t.readRecord(&rec, uint64(offset)); err != nil {
			note(err)
			break
		}
		if rec.terminator {
			terminated = true
		} else if !rec.isCIE {
			var f fde
			if err := t.readFDE(&f, offset); err != nil {
				note(err)
			} else if f.start < f.end && !t.isDiscarded(&f) {
				x.entries = append(x.entries, indexEntry{f.start, f.end, offset})
			}
		}
		offset = rec.next
	}
	// Of the entries with one start, find takes the last. This order makes that the
	// longest, and of those the first in the section.
	slices.SortFunc(x.entries, func(a, b indexEntry) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end), cmp.Compare(b.offset, a.offset))
	})
	return x
}
