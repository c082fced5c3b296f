package symtab

import (
	"debug/elf"
	"slices"
)

// A Definition is a function that a name may be bound to.
type Definition struct {
	Addr     uint64
	IsGlobal bool
	// IsIFunc says that the code at Addr only chooses the function.
	IsIFunc bool
}

// Definitions returns every function of that name: each version, and each static one.
func (t *Table) Definitions(name string) (found []Definition) {
	index, _ := lazyNameIndex.Get(t.module) // fails only where Of did
	hash := hashName(name)
	first, _ := slices.BinarySearch(index, makeNameKey(hash, 0))
	for _, key := range index[first:] {
		if key.hash() != hash {
			break
		}
		r := t.tables.at(key.symbol())
		if t.namesCode(r) && r.name() == name {
			found = append(found, Definition{Addr: r.value(), IsGlobal: r.binding() != elf.STB_LOCAL, IsIFunc: r.kind() == elf.STT_GNU_IFUNC})
		}
	}
	return found
}
