package symtab

import (
	"cmp"
	"debug/elf"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
)

// An entry is a symbol that names code.
type entry struct {
	start  uint64
	size   uint32 // 0 if the symbol has none
	symbol symbolIndex
}

func (e entry) end() uint64   { return e.start + uint64(e.size) }
func (e entry) isSized() bool { return e.size != 0 }

// isAliasOf reports whether e and other are two names of the same code.
func (e entry) isAliasOf(other entry) bool { return e.start == other.start && e.size == other.size }

// compareEntries orders by address, and outer symbols before inner ones.
func compareEntries(a, b entry) int {
	if a.start != b.start {
		return cmp.Compare(a.start, b.start)
	}
	return cmp.Compare(b.size, a.size)
}

func build(o *objfile.OpenModule) (*Table, error) {
	t := &Table{module: o, code: codeSpan(o.Main), plts: pltSections(o.Main)}
	t.chooseTables()
	if len(t.tables) == 0 && t.sources.Damage != nil {
		return nil, t.sources.Damage
	}
	t.entries = t.sortedEntries()
	t.settleLongRuns()
	t.resolveNesting()
	o.Charge(sizeOf(t.entries) + sizeOf(t.resumptions))
	return t, nil
}

// sizeOf returns the bytes of heap that s takes.
func sizeOf[T any](s []T) int64 { return int64(cap(s)) * int64(unsafe.Sizeof(s[0])) }

// namesCode reports whether r is a function, or a label that may be one.
func (t *Table) namesCode(r record) bool {
	switch r.kind() {
	case elf.STT_FUNC, elf.STT_GNU_IFUNC:
	case elf.STT_NOTYPE:
		// Functions written in assembly often lack a .type directive.
		_, inCode := r.codeSection()
		if !inCode || r.isAssemblerLabel() {
			return false
		}
	default:
		return false
	}
	// mold labels its stubs "name$plt"; they get the usual name instead.
	return t.code.contains(r.value()) && !within(t.plts, r.value())
}

// entryOf cuts r's size, so that the entry ends with the code at the latest.
func (t *Table) entryOf(index symbolIndex, r record) entry {
	start := r.value()
	size := min(r.size(), t.code.end-start, math.MaxUint32)
	return entry{start: start, size: uint32(size), symbol: index}
}

// sortedEntries collects the symbols that name code. Functions are spread
// evenly enough that a counting sort on the address leaves a few in each
// bucket, and it needs no second copy of the entries.
//
// The symbols are mapped, and may change between any two reads if the file is
// rewritten. So each pass checks its indexes, whatever the one before it saw.
func (t *Table) sortedEntries() []entry {
	const symbolsPerBucket = 2
	symbolCount := t.tables.len()
	if symbolCount == 0 || t.code.end == 0 {
		return nil
	}
	codeSize := t.code.end - t.code.start
	bucketBits := bits.Len64(codeSize / uint64(symbolCount/symbolsPerBucket+1))
	lastBucket := codeSize >> bucketBits
	bucketOf := func(r record) uint64 { return min((r.value()-t.code.start)>>bucketBits, lastBucket) }

	// Count each bucket's entries, and turn the counts into where its next one goes.
	next := make([]uint32, lastBucket+1)
	for _, r := range t.tables.all {
		if t.namesCode(r) {
			next[bucketOf(r)]++
		}
	}
	var total uint32
	for bucket, count := range next {
		next[bucket] = total
		total += count
	}

	// Fill the buckets. That leaves next at the end of each.
	entries := make([]entry, total)
	for index, r := range t.tables.all {
		if !t.namesCode(r) {
			continue
		}
		if bucket := bucketOf(r); next[bucket] < total {
			entries[next[bucket]] = t.entryOf(index, r)
			next[bucket]++
		}
	}

	var start uint32
	for _, end := range next {
		if end > start+1 {
			slices.SortFunc(entries[start:end], compareEntries)
		}
		start = end
	}
	return entries
}
