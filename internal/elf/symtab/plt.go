package symtab

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"sort"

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
	stubs, _ := lazyStubs.Get(t.module) // fails only where Of did
	return stubs
}

// stubAt returns the PLT stub that covers addr.
func (t *Table) stubAt(addr uint64) (Symbol, bool) {
	// Where sections say that addr is in no PLT, the stubs need not be decoded.
	if len(t.module.Main.Sections) > 0 && !within(t.plts, addr) {
		return Symbol{}, false
	}
	stubs := t.stubs()
	i := sort.Search(len(stubs), func(i int) bool { return stubs[i].Start > addr }) - 1
	if i < 0 || addr >= stubs[i].End {
		return Symbol{}, false
	}
	return stubs[i], true
}

var lazyStubs = objfile.NewLazy(func(o *objfile.OpenModule) ([]Symbol, error) {
	t, err := Of(o)
	if err != nil {
		return nil, err
	}
	return t.nameStubs(), nil
})

// nameStubs names each stub after the relocation of the GOT slot that it jumps
// through. Counting entries instead would need the layout of every linker.
func (t *Table) nameStubs() []Symbol {
	stubs := t.decodeStubs()
	if len(stubs) == 0 {
		return nil
	}
	bySlot := relocationsOf(stubs, t.module.Main)
	ifuncs := t.ifuncs()
	var named []Symbol
	nameBytes := 0
	for _, s := range stubs {
		name := t.targetName(bySlot[s.slot], ifuncs)
		nameBytes += len(name)
		if nameBytes > maxStubNameBytes {
			break
		}
		if name != "" {
			named = append(named, Symbol{Name: name + stubSuffix, Start: s.start, End: s.end, Sized: true, Stub: true})
		}
	}
	t.module.Charge(sizeOf(named) + int64(nameBytes))
	return named
}

// relocationsOf returns the relocation of each stub's slot, or the zero one. It
// keeps no others, as a large library has hundreds of thousands.
func relocationsOf(stubs []stub, f *objfile.ELF) map[uint64]relocation {
	bySlot := make(map[uint64]relocation, len(stubs))
	for _, s := range stubs {
		bySlot[s.slot] = relocation{}
	}
	for _, table := range relocationTables(f) {
		for r := range relocations(table) {
			if _, wanted := bySlot[r.slot]; wanted {
				bySlot[r.slot] = r
			}
		}
	}
	return bySlot
}

// A stub is code that jumps to the address held in a slot of the GOT.
type stub struct {
	span
	slot uint64
}

// stubAreas returns where to look for stubs: the PLT sections, or with no section
// headers the first code segment. They are sorted, and neither empty nor overlapping.
func (t *Table) stubAreas() []span {
	areas := slices.Clone(t.plts)
	if f := t.module.Main; len(f.Sections) == 0 {
		areas = codeSegments(f)
		areas = areas[:min(len(areas), 1)] // a linker puts the PLT with .text
	}
	slices.SortFunc(areas, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(areas); i++ {
		if areas[i-1].contains(areas[i].start) {
			areas[i-1].end = areas[i].start // only in a damaged file
		}
	}
	return slices.DeleteFunc(areas, span.isEmpty)
}

// decodeStubs tries every aligned address of the stub areas, since linkers differ
// in the sizes of the PLT's header and entries. The stubs are sorted and do not overlap.
func (t *Table) decodeStubs() []stub {
	f := t.module.Main
	format, ok := stubFormats[f.Arch]
	if !ok {
		return nil
	}
	var stubs []stub
	jmprel := pltRelocations(f)
	for _, area := range t.stubAreas() {
		code := f.At(area.start)
		code = code[:min(uint64(len(code)), area.end-area.start)]
		at := format.padding(area.start)
		for at < len(code) {
			addr := area.start + uint64(at)
			decoded, ok := format.decode(code[at:], addr, jmprel)
			if !ok {
				at += format.align
				continue
			}
			if len(stubs) > 0 {
				previous := &stubs[len(stubs)-1]
				previous.end = min(previous.end, addr)
			}
			size := min(decoded.size, len(code)-at)
			stubs = append(stubs, stub{span: span{addr, addr + uint64(size)}, slot: decoded.slot})
			at += decoded.read + format.padding(uint64(decoded.read))
		}
	}
	return slices.DeleteFunc(stubs, stub.isEmpty)
}

// targetName names the function that r puts in a slot, or returns "".
func (t *Table) targetName(r relocation, ifuncs map[uint64]record) string {
	if r.kind == stubFormats[t.module.Main.Arch].irelative {
		// This kind names no symbol. Its addend is the address of the resolver.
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
	for _, r := range t.tables.all {
		if r.kind() != elf.STT_GNU_IFUNC {
			continue
		}
		other, hasAlias := found[r.value()]
		if !hasAlias || r.rank().before(other.rank()) {
			found[r.value()] = r
		}
	}
	return found
}
