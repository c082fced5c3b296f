package postmortem

import (
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/module"
)

// findSymbol returns the addresses [start, end) of a symbol of the file whose code m maps.
func findSymbol(m module.Mapping, name string) (start, end uint64, found bool) {
	useFile(m, func(o *objfile.OpenModule, bias uint64) {
		if table, err := symtab.Of(o); err == nil {
			s, ok := table.Search(name)
			start, end, found = s.Start+bias, s.End+bias, ok
		}
	})
	return start, end, found
}

// functionAt returns the linker's name for the function that holds addr, or "".
func functionAt(space *module.Space, addr uint64) (name string) {
	m, _ := space.Find(addr)
	useFile(m, func(o *objfile.OpenModule, bias uint64) {
		if table, err := symtab.Of(o); err == nil {
			s, _ := table.Lookup(addr - bias)
			name = strings.Clone(s.Name)
		}
	})
	// A suffix such as ".cold" marks a part of the function.
	name, _, _ = strings.Cut(name, ".")
	return name
}
