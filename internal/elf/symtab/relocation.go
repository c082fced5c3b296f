package symtab

import (
	"debug/elf"
	"iter"

	"example.com/unspool/internal/elf/objfile"
)

// relaSize is the size of an ELF64 relocation with an addend.
const relaSize = 24

// A relocation tells the dynamic linker what to put in a slot of the GOT.
type relocation struct {
	slot, addend uint64
	symbol       uint32 // an index into .dynsym
	kind         uint32
}

func relocations(table []byte) iter.Seq[relocation] {
	return func(yield func(relocation) bool) {
		for i := range len(table) / relaSize {
			if !yield(readRelocation(table[i*relaSize:])) {
				return
			}
		}
	}
}

func readRelocation(b []byte) relocation {
	info := le.Uint64(b[8:])
	return relocation{
		slot:   le.Uint64(b),
		symbol: elf.R_SYM64(info),
		kind:   elf.R_TYPE64(info),
		addend: le.Uint64(b[16:]),
	}
}

// pltRelocations returns the table of DT_JMPREL, whose slots may be bound lazily.
func pltRelocations(f *objfile.ELF) []byte {
	return sizedDynamicBytes(f, elf.DT_JMPREL, elf.DT_PLTRELSZ)
}

// relocationTables returns the tables that may fill a stub's slot.
func relocationTables(f *objfile.ELF) [][]byte {
	// Outside a PLT section, a jump through any other slot may be a tail call.
	if len(f.Sections) == 0 {
		return [][]byte{pltRelocations(f)}
	}
	if f.Segment(elf.PT_DYNAMIC) != nil {
		return [][]byte{sizedDynamicBytes(f, elf.DT_RELA, elf.DT_RELASZ), pltRelocations(f)} //nolint:misspell // the name in the gABI
	}
	// A static program has no PT_DYNAMIC, but it has stubs for its IFUNCs.
	var tables [][]byte
	for _, name := range []string{".rela.dyn", ".rela.plt", ".rela.iplt"} {
		table, _ := f.Section(name) // without it, its stubs stay unnamed
		tables = append(tables, table)
	}
	return tables
}
