package symtab

import "debug/elf"

// A Definition is a function that a name may be bound to.
type Definition struct {
	Addr     uint64
	IsGlobal bool
	// IsIFunc says that the code at Addr only chooses the function.
	IsIFunc bool
}

// Definitions returns every function of that name: each version, and each static one.
func (t *Table) Definitions(name string) (found []Definition) {
	for r := range t.named(name) {
		if t.namesCode(r) {
			found = append(found, Definition{Addr: r.value(), IsGlobal: r.binding() != elf.STB_LOCAL, IsIFunc: r.kind() == elf.STT_GNU_IFUNC})
		}
	}
	return found
}
