package symtab

import (
	"debug/elf"
	"fmt"

	"example.com/unspool/internal/elf/objfile"
)

// dynamicSource reads .dynsym, through the section headers or else as the
// dynamic linker does. It returns nil if there is none.
func dynamicSource(f *objfile.ELF) (*source, error) {
	s, sectionErr := sectionSource(f, elf.SHT_DYNSYM)
	if s == nil {
		var err error
		if s, err = segmentSource(f); s == nil {
			if sectionErr != nil {
				return nil, sectionErr
			}
			return nil, err
		}
	}
	s.versions = dynamicTable(f, elf.DT_VERSYM)
	return s, nil
}

// dynamicTable returns the bytes from where tag points to the segment's end.
func dynamicTable(f *objfile.ELF, tag elf.DynTag) []byte {
	addr, ok := f.Dynamic(tag)
	if !ok {
		return nil
	}
	return f.At(addr)
}

// sizedTable is dynamicTable, cut to the length that sizeTag gives.
func sizedTable(f *objfile.ELF, tag, sizeTag elf.DynTag) []byte {
	table := dynamicTable(f, tag)
	size, _ := f.Dynamic(sizeTag)
	return table[:min(size, uint64(len(table)))]
}

// segmentSource finds the dynamic symbols through PT_DYNAMIC, where only a
// hash table tells how many there are.
func segmentSource(f *objfile.ELF) (*source, error) {
	records := dynamicTable(f, elf.DT_SYMTAB)
	if len(records) == 0 {
		return nil, nil
	}
	count, ok := sysvHashCount(dynamicTable(f, elf.DT_HASH))
	if !ok {
		count, ok = gnuHashCount(dynamicTable(f, elf.DT_GNU_HASH))
		// A GNU table that hashes nothing need not count the imports.
		for r := range relocations(pltRelocations(f)) {
			count = max(count, uint64(r.symbol)+1)
		}
	}
	if !ok || count > uint64(len(records)/elf.Sym64Size) {
		return nil, fmt.Errorf("%s: the hash table of the dynamic symbols is missing or damaged", f.Path)
	}
	return newSource(f, records[:count*elf.Sym64Size], sizedTable(f, elf.DT_STRTAB, elf.DT_STRSZ), 1)
}

// sysvHashCount reads nchain, which is the number of symbols (gABI, "Hash Table").
func sysvHashCount(table []byte) (uint64, bool) {
	if len(table) < 8 {
		return 0, false
	}
	return uint64(le.Uint32(table[4:])), true
}

// gnuHashCount counts symbols by walking the last chain of a DT_GNU_HASH table.
// The table is a header, a Bloom filter, the first symbol of each bucket, and a
// word for each hashed symbol whose low bit ends a chain.
func gnuHashCount(table []byte) (uint64, bool) {
	const headerSize = 16
	if len(table) < headerSize {
		return 0, false
	}
	word := func(offset uint64) uint64 { return uint64(le.Uint32(table[offset:])) }
	firstHashed := word(4)
	buckets := headerSize + 8*word(8)
	chains := buckets + 4*word(0)
	if chains > uint64(len(table)) {
		return 0, false
	}
	var last uint64
	for at := buckets; at < chains; at += 4 {
		last = max(last, word(at))
	}
	if last < firstHashed {
		return firstHashed, true
	}
	for at := chains + 4*(last-firstHashed); at+4 <= uint64(len(table)); at, last = at+4, last+1 {
		if word(at)&1 != 0 {
			return last + 1, true
		}
	}
	return 0, false
}
