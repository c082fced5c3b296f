package dwarfcfi

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"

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
	r, b := binread.New(header), bases{section: addr, data: addr}
	version, framesEncoding, countEncoding, tableEncoding := r.U8(), r.U8(), r.U8(), r.U8()
	if frames = readPointer(&r, framesEncoding, b); version != 1 || r.Failed() {
		return 0, nil
	}
	count := readPointer(&r, countEncoding, b)
	if tableEncoding != peDataRel|peSdata4 || count > uint64(r.Len())/searchEntrySize {
		return frames, nil
	}
	return frames, r.Bytes(count * searchEntrySize)
}

// find returns the FDE that covers addr. The linker's table is believed when it
// leads to one. It is not believed when it does not: it may be damaged, or list
// an empty FDE in place of the real one at the same address.
func (t *Table) find(addr uint64) (fde, error) {
	if offset, ok := t.searchHeader(addr); ok {
		prefetch.Bytes(t.section.Data[offset:][:1]) // most FDEs reach into a second cache line
		if f, err := t.fdeAt(offset); err == nil && f.covers(addr) && f.start >= t.section.Floor {
			return f, nil
		}
	}
	index := t.ownIndex()
	i := sort.Search(len(index.entries), func(i int) bool { return index.entries[i].start > addr })
	if i > 0 && addr < index.entries[i-1].end {
		return t.fdeAt(index.entries[i-1].offset)
	}
	if index.damage != nil { // the entry may be among those lost
		return fde{}, index.damage
	}
	return fde{}, ErrNotCovered
}

// searchHeader returns the offset of the last FDE that starts at or below addr.
func (t *Table) searchHeader(addr uint64) (offset int, ok bool) {
	field := func(at int) int64 { return int64(int32(binary.LittleEndian.Uint32(t.search[at:]))) }
	n, target := len(t.search)/searchEntrySize, int64(addr-t.section.IndexAddr)
	if n == 0 {
		return 0, false
	}
	low := 0
	for n > 1 {
		half := n / 2
		if field((low+half)*searchEntrySize) <= target {
			low += half
		}
		n -= half
	}
	at := t.section.IndexAddr + uint64(field(low*searchEntrySize+4)) - t.section.Addr
	return int(at), at < uint64(len(t.section.Data))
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

func (t *Table) ownIndex() *index {
	if x := t.index.Load(); x != nil {
		return x
	}
	t.indexing.Lock()
	defer t.indexing.Unlock()
	if t.index.Load() == nil {
		x := t.buildIndex()
		t.charge(24 * cap(x.entries))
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
		rec, err := t.recordAt(uint64(offset))
		if err != nil {
			note(err)
			break
		}
		if rec.terminator {
			terminated = true
		} else if !rec.isCIE {
			if f, err := t.fdeAt(offset); err != nil {
				note(err)
			} else if f.start < f.end && f.start >= t.section.Floor {
				x.entries = append(x.entries, indexEntry{f.start, f.end, offset})
			}
		}
		offset = rec.next
	}
	slices.SortFunc(x.entries, func(a, b indexEntry) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end), cmp.Compare(b.offset, a.offset))
	})
	return x
}
