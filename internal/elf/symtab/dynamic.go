package symtab

import (
	"cmp"
	"debug/elf"
	"fmt"

	"example.com/unspool/internal/elf/objfile"
)

// readDynsym reads .dynsym, through the section headers or else as the
// dynamic linker does. It returns nil if there is none.
func readDynsym(f *objfile.ELF) (*elfTable, error) {
	table, sectionErr := readSectionTable(f, elf.SHT_DYNSYM)
	if table == nil {
		var segmentErr error
		table, segmentErr = readSegmentTable(f)
		if table == nil {
			return nil, cmp.Or(sectionErr, segmentErr)
		}
	}
	table.versions = dynamicBytes(f, elf.DT_VERSYM)
	return table, nil
}

// dynamicBytes returns the bytes from where tag points to the segment's end.
func dynamicBytes(f *objfile.ELF, tag elf.DynTag) []byte {
	addr, ok := f.Dynamic(tag)
	if !ok {
		return nil
	}
	return f.At(addr)
}

// sizedDynamicBytes is dynamicBytes, cut to the length that sizeTag gives.
func sizedDynamicBytes(f *objfile.ELF, tag, sizeTag elf.DynTag) []byte {
	table := dynamicBytes(f, tag)
	size, _ := f.Dynamic(sizeTag)
	return table[:min(size, uint64(len(table)))]
}

// readSegmentTable finds the dynamic symbols through PT_DYNAMIC, where only a
// hash table tells how many there are.
func readSegmentTable(f *objfile.ELF) (*elfTable, error) {
	records := dynamicBytes(f, elf.DT_SYMTAB)
	if len(records) == 0 {
		return nil, nil
	}
	count, ok := sysvHashCount(dynamicBytes(f, elf.DT_HASH))
	if !ok {
		count, ok = gnuHashCount(dynamicBytes(f, elf.DT_GNU_HASH))
		// A GNU table that hashes nothing need not count the imports.
		for r := range relocations(pltRelocations(f)) {
			count = max(count, uint64(r.symbol)+1)
		}
	}
	if !ok || count > uint64(len(records)/elf.Sym64Size) {
		return nil, fmt.Errorf("%s: the hash table of the dynamic symbols is missing or damaged", f.Path)
	}
	names := sizedDynamicBytes(f, elf.DT_STRTAB, elf.DT_STRSZ)
	const locals = 1 // no sh_info says how many, but the null symbol is one
	return newELFTable(f, records[:count*elf.Sym64Size], names, locals)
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
	bucketCount := word(0)
	firstHashed := word(4) // the symbols before it, such as imports, are in no chain
	bloomWords := word(8)
	bucketsAt := headerSize + 8*bloomWords
	chainsAt := bucketsAt + 4*bucketCount
	if chainsAt > uint64(len(table)) {
		return 0, false
	}
	var lastChain uint64 // the first symbol of the chain that comes last
	for at := bucketsAt; at < chainsAt; at += 4 {
		lastChain = max(lastChain, word(at))
	}
	if lastChain < firstHashed {
		return firstHashed, true // every bucket is empty
	}
	for symbol := lastChain; ; symbol++ {
		at := chainsAt + 4*(symbol-firstHashed)
		if at+4 > uint64(len(table)) {
			return 0, false
		}
		if endsChain := word(at)&1 != 0; endsChain {
			return symbol + 1, true
		}
	}
}
