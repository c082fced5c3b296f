package stacks

import (
	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/tables/sframe"
)

// functionAddr returns the ELF address at which the function around addr starts, or
// zero. Stripping takes a function's name, but leaves its entry in the unwind tables.
// Damage to those is not reported here, since it is the end of a stack that shows it.
func (m *Module) functionAddr(addr uint64) (start uint64) {
	err := bridge.HandleOf(m.Handle).Use(func(o *objfile.OpenModule) error {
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
