package symtab

import (
	"bytes"
	"debug/elf"
	"sort"

	"example.com/unspool/internal/elf/objfile"
)

// inferEnd returns where a symbol without a size ends: at the next symbol or
// the end of its section.
//
// In a stripped file, functions that have lost their names may come first. The
// unwind tables tell where they start. If most functions have no unwind table
// either, the symbol is known to cover only its own address.
func (t *Table) inferEnd(r record) uint64 {
	start := r.value()
	end := t.code.end
	if section, ok := r.codeSection(); ok {
		end = section.end
	}
	if next := t.firstAfter(start); next < len(t.entries) {
		end = min(end, t.entries[next].start)
	}
	if !t.exportedOnly {
		return end
	}
	starts := readFunctionStarts(t.module.Main)
	mostLackUnwindTables := starts.len() <= len(t.entries)/2
	if mostLackUnwindTables {
		return start + 1
	}
	next := sort.Search(starts.len(), func(i int) bool { return starts.at(i) > start })
	if next < starts.len() {
		end = min(end, starts.at(next))
	}
	return end
}

// functionStarts is the search table of .eh_frame_hdr: sorted pairs of 32-bit
// offsets from base, to a function and to its FDE.
type functionStarts struct {
	base  uint64
	pairs []byte
}

const pairSize = 8

func (s functionStarts) len() int { return len(s.pairs) / pairSize }

func (s functionStarts) at(i int) uint64 {
	offset := int32(le.Uint32(s.pairs[pairSize*i:]))
	return s.base + uint64(offset)
}

// usualHeader begins .eh_frame_hdr as every linker writes it: version 1, a
// pcrel|sdata4 pointer, a udata4 count and a datarel|sdata4 table.
var usualHeader = []byte{1, 0x1b, 0x03, 0x3b}

// readFunctionStarts returns an empty table unless f has one in the usual form.
func readFunctionStarts(f *objfile.ELF) functionStarts {
	const countAt, tableAt = 8, 12
	segment := f.Segment(elf.PT_GNU_EH_FRAME)
	if segment == nil {
		return functionStarts{}
	}
	data := f.At(segment.Vaddr)
	if len(data) < tableAt || !bytes.HasPrefix(data, usualHeader) {
		return functionStarts{}
	}
	size := pairSize * uint64(le.Uint32(data[countAt:]))
	pairs := data[tableAt:]
	return functionStarts{base: segment.Vaddr, pairs: pairs[:min(size, uint64(len(pairs)))]}
}
