package analysis

import (
	"debug/elf"
	"fmt"
	"math"
	"slices"
	"sort"

	"example.com/unspool/internal/object"
	"example.com/unspool/internal/symtab"
)

var slotOfFile = object.NewSlot(func(o *object.Object) (*Analyzer, error) {
	src := SourceOf(o.Main)
	src.Charge = o.Charge
	src.Bounds = (&symbolBounds{object: o}).at
	if a := New(src); a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("%s: no instruction analysis for %v", o.Main.Path, o.Main.Arch)
})

// Of returns the Analyzer of a file, which takes ELF addresses. Use it only
// inside object.Handle.Use.
func Of(o *object.Object) (*Analyzer, error) { return slotOfFile.Get(o) }

// SourceOf returns the code of f, with nothing from its symbols.
func SourceOf(f *object.File) Source {
	src := Source{Arch: f.Arch, Entry: f.Entry}
	flags, _ := f.Dynamic(elf.DT_FLAGS_1)
	src.Library = f.Type == elf.ET_DYN && f.Segment(elf.PT_INTERP) == nil && elf.DynFlag1(flags)&elf.DF_1_PIE == 0
	if f.DebugOnly {
		return src
	}
	add := func(addr, size uint64) {
		if code := f.At(addr); len(code) > 0 {
			src.Texts = append(src.Texts, Text{addr, code[:min(uint64(len(code)), size)]})
		}
	}
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Flags&elf.SHF_ALLOC != 0 && s.Type != elf.SHT_NOBITS {
			add(s.Addr, s.Size)
		}
	}
	if src.Texts == nil { // segments may hold data too, so they come second
		for _, p := range f.Segments {
			if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
				add(p.Vaddr, p.Filesz)
			}
		}
	}
	return src
}

// symbolBounds answers Source.Bounds, under the Analyzer's lock.
type symbolBounds struct {
	object *object.Object
	edges  []edge // in order; nil until an address lies in no sized symbol
}

// An edge is where a symbol starts or ends.
type edge struct {
	addr  uint64
	start bool
}

func (b *symbolBounds) at(addr uint64) Bounds {
	table, err := symtab.Of(b.object)
	if err != nil {
		return Bounds{}
	}
	if s, ok := table.Lookup(addr); ok && s.Sized && !s.Stub {
		return Bounds{Start: s.Start, End: s.End, Named: true, Whole: true}
	}
	if b.edges == nil {
		b.edges = edgesOf(table)
		b.object.Charge(int64(16 * cap(b.edges)))
	}
	next := sort.Search(len(b.edges)-1, func(i int) bool { return b.edges[i].addr > addr })
	return Bounds{Start: b.edges[next-1].addr, End: b.edges[next].addr, Named: b.edges[next-1].start}
}

// edgesOf leaves out PLT stubs, which jump to code that they share.
func edgesOf(table *symtab.Table) []edge {
	edges := []edge{{addr: 0}}
	for s := range table.All() {
		if !s.Stub {
			edges = append(edges, edge{s.Start, true})
		}
		if !s.Stub && s.Sized {
			edges = append(edges, edge{addr: s.End})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { // a start counts over an end at one address
		switch {
		case a == b:
			return 0
		case a.addr < b.addr, a.addr == b.addr && b.start:
			return -1
		}
		return 1
	})
	return append(edges, edge{addr: math.MaxUint64})
}
