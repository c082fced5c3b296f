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

// maxRanked is the most aliases that a lookup chooses from. A longer run of
// them, as identical code folding makes, is settled when the table is built.
const maxRanked = 16

// An entry is a symbol that names code.
type entry struct {
	start uint64
	size  uint32 // 0 if the symbol has none
	ref   ref
}

func (e entry) end() uint64          { return e.start + uint64(e.size) }
func (e entry) aliases(o entry) bool { return e.start == o.start && e.size == o.size }

// compareEntries orders by address, and outer symbols before inner ones.
func compareEntries(a, b entry) int {
	if a.start != b.start {
		return cmp.Compare(a.start, b.start)
	}
	return cmp.Compare(b.size, a.size)
}

// A resumption is where a nested symbol ends and an outer one takes over again.
type resumption struct {
	at    uint64
	entry int
}

func build(o *objfile.OpenModule) (*Table, error) {
	t := &Table{object: o, code: codeSpan(o.Main), plts: pltSections(o.Main)}
	t.openSources()
	if len(t.symbols) == 0 && t.sources.Damage != nil {
		return nil, t.sources.Damage
	}
	t.entries = t.sortedEntries()
	t.settleLongRuns()
	t.nest()
	o.Charge(sizeOf(t.entries) + sizeOf(t.resumed))
	return t, nil
}

func sizeOf[T any](s []T) int64 { return int64(cap(s)) * int64(unsafe.Sizeof(s[0])) }

// codeSpan returns the smallest span that holds all of f's code.
func codeSpan(f *objfile.ELF) span {
	code := span{start: math.MaxUint64}
	add := func(start, size uint64) {
		if start+size > start {
			code = span{min(code.start, start), max(code.end, start+size)}
		}
	}
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 {
			add(s.Addr, s.Size)
		}
	}
	if code.end == 0 {
		for _, s := range codeSegments(f) {
			add(s.start, s.end-s.start)
		}
	}
	return code
}

func codeSegments(f *objfile.ELF) []span {
	var spans []span
	for _, p := range f.Segments {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			spans = append(spans, span{p.Vaddr, p.Vaddr + p.Memsz})
		}
	}
	return spans
}

// namesCode reports whether r is a function, or a label that may be one.
func (t *Table) namesCode(r record) bool {
	switch r.kind() {
	case elf.STT_FUNC, elf.STT_GNU_IFUNC:
	case elf.STT_NOTYPE:
		if _, ok := r.codeSection(); !ok || r.isAssemblerLabel() {
			return false
		}
	default:
		return false
	}
	// mold labels its stubs "name$plt"; they get the usual name instead.
	return t.code.contains(r.value()) && !within(t.plts, r.value())
}

// sortedEntries collects the symbols that name code. Functions are spread
// evenly enough that a counting sort on the address leaves a few in each
// bucket, and it needs no second copy of the entries.
func (t *Table) sortedEntries() []entry {
	const symbolsPerBucket = 2
	total := 0
	for _, s := range t.symbols {
		total += s.len()
	}
	if total == 0 || t.code.end == 0 {
		return nil
	}
	size := t.code.end - t.code.start
	shift := bits.Len64(size / uint64(total/symbolsPerBucket+1))
	bucket := func(r record) uint64 { return (r.value() - t.code.start) >> shift }

	next := make([]uint32, size>>shift+1) // where each bucket's next entry goes
	for _, r := range t.symbols.all {
		if t.namesCode(r) {
			// The bytes are mapped and may change between any two reads.
			next[min(bucket(r), size>>shift)]++
		}
	}
	var count uint32
	for b, n := range next {
		next[b], count = count, count+n
	}
	entries := make([]entry, count)
	for ref, r := range t.symbols.all {
		if b := bucket(r); t.namesCode(r) && b < uint64(len(next)) && next[b] < count {
			entries[next[b]] = entry{r.value(), uint32(min(r.size(), t.code.end-r.value(), math.MaxUint32)), ref}
			next[b]++
		}
	}
	var from uint32
	for _, to := range next {
		if to > from+1 {
			slices.SortFunc(entries[from:to], compareEntries)
		}
		from = to
	}
	return entries
}

// settleLongRuns moves the best of each long run of aliases to its end, where
// a lookup will see it.
func (t *Table) settleLongRuns() {
	for rest := t.entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].aliases(rest[0]) {
			n++
		}
		if n > maxRanked {
			best := t.mostPublic(rest[:n])
			rest[best], rest[n-1] = rest[n-1], rest[best]
		}
		rest = rest[n:]
	}
}

// nest drops the sizeless symbols inside sized ones, which are only labels,
// and records where each outer symbol resumes.
func (t *Table) nest() {
	kept := t.entries[:0]
	var open []int // entries of kept that have begun, innermost last
	closeUpTo := func(addr uint64) {
		for len(open) > 0 && kept[open[len(open)-1]].end() <= addr {
			at := kept[open[len(open)-1]].end()
			for len(open) > 0 && kept[open[len(open)-1]].end() <= at {
				open = open[:len(open)-1]
			}
			if len(open) > 0 {
				t.resumed = append(t.resumed, resumption{at, open[len(open)-1]})
			}
		}
	}
	for _, e := range t.entries {
		closeUpTo(e.start)
		if e.size != 0 {
			open = append(open, len(kept))
		} else if len(open) > 0 {
			continue
		}
		kept = append(kept, e)
	}
	closeUpTo(math.MaxUint64)
	t.entries = kept
}
