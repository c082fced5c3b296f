package symtab

import (
	"cmp"
	"debug/elf"
	"fmt"
	"iter"
	"slices"

	"example.com/unspool/internal/elf/objfile"
)

const (
	stubSuffix = "@plt"

	// maxStubNameBytes bounds the memory of all the stub names of one file.
	maxStubNameBytes = 256 << 20
)

// pltSections returns the sections in which linkers put stubs.
func pltSections(f *objfile.ELF) []span {
	var spans []span
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"} {
		if s := f.Find(name); s != nil {
			spans = append(spans, span{s.Addr, s.Addr + s.Size})
		}
	}
	return spans
}

// stubs returns the PLT stubs by address.
func (t *Table) stubs() []Symbol {
	stubs, _ := stubsSlot.Get(t.object) // fails only where Of did
	return stubs
}

var stubsSlot = objfile.NewLazy(func(o *objfile.OpenModule) ([]Symbol, error) {
	t, err := Of(o)
	if err != nil {
		return nil, err
	}
	return t.nameStubs(), nil
})

// nameStubs names each stub after the relocation of the GOT slot that it jumps
// through. Counting entries instead would need the layout of every linker.
func (t *Table) nameStubs() []Symbol {
	f := t.object.Main
	stubs := t.decodeStubs()
	if len(stubs) == 0 {
		return nil
	}
	targets := make(map[uint64]relocation, len(stubs))
	for _, s := range stubs {
		targets[s.slot] = relocation{}
	}
	for _, table := range relocationTables(f) {
		for r := range relocations(table) {
			if _, ok := targets[r.slot]; ok {
				targets[r.slot] = r
			}
		}
	}
	ifuncs := t.ifuncs()
	var named []Symbol
	nameBytes := 0
	for _, s := range stubs {
		name := t.targetName(targets[s.slot], ifuncs)
		if nameBytes += len(name); nameBytes > maxStubNameBytes {
			break
		}
		if name != "" {
			named = append(named, Symbol{Name: name + stubSuffix, Start: s.start, End: s.end, Sized: true, Stub: true})
		}
	}
	t.object.Charge(sizeOf(named) + int64(nameBytes))
	return named
}

// A stub is code that jumps to the address held in a slot of the GOT.
type stub struct {
	span
	slot uint64
}

// decodeStubs finds the stubs in the PLT sections, or with no section headers
// in all code. They are sorted and do not overlap.
func (t *Table) decodeStubs() []stub {
	f := t.object.Main
	format, ok := stubFormats[f.Arch]
	if !ok {
		return nil
	}
	areas := slices.Clone(t.plts)
	if len(f.Sections) == 0 {
		areas = codeSegments(f)
		areas = areas[:min(len(areas), 1)] // a linker puts the PLT with .text
	}
	slices.SortFunc(areas, func(a, b span) int { return cmp.Compare(a.start, b.start) })

	var stubs []stub
	lazy := pltRelocations(f)
	for i, area := range areas {
		if i+1 < len(areas) && area.contains(areas[i+1].start) {
			area.end = areas[i+1].start // only in a damaged file
		}
		if area.end <= area.start {
			continue
		}
		code := f.At(area.start)
		code = code[:min(uint64(len(code)), area.end-area.start)]
		for at := int(-area.start % uint64(format.align)); at < len(code); {
			addr := area.start + uint64(at)
			d, ok := format.decode(code[at:], addr, lazy)
			if !ok {
				at += format.align
				continue
			}
			if n := len(stubs); n > 0 {
				stubs[n-1].end = min(stubs[n-1].end, addr)
			}
			stubs = append(stubs, stub{span{addr, addr + uint64(min(d.size, len(code)-at))}, d.slot})
			at += (d.read + format.align - 1) &^ (format.align - 1)
		}
	}
	return slices.DeleteFunc(stubs, func(s stub) bool { return s.end <= s.start })
}

// targetName names the function that r puts in a slot, or returns "".
func (t *Table) targetName(r relocation, ifuncs map[uint64]record) string {
	if r.kind == stubFormats[t.object.Main.Arch].irelative {
		if sym, ok := ifuncs[r.addend]; ok {
			return sym.name()
		}
		return fmt.Sprintf("*ABS*+%#x", r.addend) // as binutils writes it
	}
	if r.symbol == 0 || int64(r.symbol) >= int64(t.dynamic.len()) {
		return ""
	}
	return t.dynamic.at(int(r.symbol)).name()
}

// ifuncs returns the IFUNC symbols by the address of their resolver.
func (t *Table) ifuncs() map[uint64]record {
	found := make(map[uint64]record)
	for _, r := range t.symbols.all {
		if r.kind() != elf.STT_GNU_IFUNC {
			continue
		}
		if other, ok := found[r.value()]; !ok || r.rank().before(other.rank()) {
			found[r.value()] = r
		}
	}
	return found
}

const relaSize = 24

// A relocation is an ELF relocation with an addend, of relaSize bytes.
type relocation struct {
	slot, addend uint64
	symbol, kind uint32
}

func relocations(table []byte) iter.Seq[relocation] {
	return func(yield func(relocation) bool) {
		for i := range len(table) / relaSize {
			b := table[i*relaSize:]
			info := le.Uint64(b[8:])
			if !yield(relocation{le.Uint64(b), le.Uint64(b[16:]), elf.R_SYM64(info), elf.R_TYPE64(info)}) {
				return
			}
		}
	}
}

func pltRelocations(f *objfile.ELF) []byte { return sizedTable(f, elf.DT_JMPREL, elf.DT_PLTRELSZ) }

// relocationTables returns the tables that may fill a stub's slot.
func relocationTables(f *objfile.ELF) [][]byte {
	// Outside a PLT section, a jump through any other slot may be a tail call.
	if len(f.Sections) == 0 {
		return [][]byte{pltRelocations(f)}
	}
	if f.Segment(elf.PT_DYNAMIC) != nil {
		return [][]byte{sizedTable(f, elf.DT_RELA, elf.DT_RELASZ), pltRelocations(f)} //nolint:misspell // the name in the gABI
	}
	var tables [][]byte
	for _, name := range []string{".rela.dyn", ".rela.plt", ".rela.iplt"} {
		table, _ := f.Section(name) // without it, its stubs stay unnamed
		tables = append(tables, table)
	}
	return tables
}
