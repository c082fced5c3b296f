// Package funcstart finds where a function starts when no symbol says so.
package funcstart

import (
	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/tables/sframe"
	"example.com/unspool/module"
)

// Find returns the ELF address at which the function around addr starts, or
// zero. Stripping takes a function's name, but leaves its entry in the unwind tables.
// Damage to those is not reported here, since it is the end of a stack that shows it.
func Find(m *module.Module, addr uint64) (start uint64) {
	err := bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
		start = functionInTables(o, addr)
		return nil
	})
	if err != nil {
		return 0
	}
	return start
}

func functionInTables(o *objfile.OpenModule, addr uint64) uint64 {
	for _, open := range [...]func(*objfile.OpenModule) (*dwarfcfi.Table, error){elfcfi.EHFrame, elfcfi.DebugFrame} {
		table, _ := open(o)
		if table == nil {
			continue
		}
		if start, _, err := table.Function(addr); err == nil {
			return start
		}
	}
	if table, _ := sframe.Of(o); table != nil {
		return table.Function(addr).Start
	}
	return 0
}
