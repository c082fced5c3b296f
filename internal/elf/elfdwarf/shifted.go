package elfdwarf

import (
	"fmt"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/tables/dwarf"
)

// dwarfIsShifted decides, for a debug file whose sections have other addresses than
// its module's, whether its DWARF does too. It has as a rule. But objcopy
// --change-addresses moves a file's sections and symbols, and leaves its DWARF.
// So the functions of the symbol table are looked up both ways.
func dwarfIsShifted(o *objfile.OpenModule, f *objfile.ELF, opts dwarf.Options) (bool, error) {
	const maxProbes, enoughHits = 10_000, 16
	symbols, _ := symtab.Of(o) // without symbols, the rule has to do
	if symbols == nil {
		return true, nil
	}
	opts.Rename = nil
	opts.CodeStart = dwarf.DefaultCodeStart
	probe := prober{table: dwarf.New(f, opts)}
	probes, shiftedHits, plainHits := 0, 0, 0
	for sym := range symbols.All() {
		if addr, ok := f.FromModule(sym.Start); ok && probe.startsAt(sym.Name, addr) {
			shiftedHits++
		}
		if probe.startsAt(sym.Name, sym.Start) {
			plainHits++
		}
		probes++
		if probes == maxProbes || max(shiftedHits, plainHits) == enoughHits {
			break
		}
	}
	if probe.sawFunction && shiftedHits+plainHits == 0 {
		return false, fmt.Errorf("%s: its addresses were shifted, and its DWARF no longer agrees with its symbols", f.Path)
	}
	return shiftedHits >= plainHits, nil
}

// NextChange is the table's NextChange for addresses of the module.
func (info Info) NextChange(addr uint64) uint64 {
	if info.Shifted == nil {
		return info.Table.NextChange(addr)
	}
	toEdge := info.Shifted.NextCodeEdge(addr) - addr
	old, isCode := info.Shifted.FromModule(addr)
	if !isCode {
		return addr + toEdge
	}
	return addr + min(toEdge, info.Table.NextChange(old)-old)
}

// A prober compares DWARF with symbols.
type prober struct {
	table       *dwarf.Table
	sawFunction bool // DWARF had some function at one of the addresses
}

// startsAt reports whether DWARF has the function with that symbol start at addr.
func (p *prober) startsAt(symbol string, addr uint64) (found bool) {
	_ = p.table.Lookup(addr, func(f dwarf.Frame) { // the lookups that follow report any damage
		if f.Inlined || f.Function == nil {
			return
		}
		p.sawFunction = true
		found = f.Start == addr && strings.Contains(symbol, f.Function.Symbol)
	})
	return found
}
