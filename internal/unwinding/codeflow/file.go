package codeflow

import (
	"cmp"
	"debug/elf"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
)

var analyzerOfFile = objfile.NewLazy(func(o *objfile.OpenModule) (*Analyzer, error) { return NewOf(o, UseSymbols|UseTables) })

// Of returns the Analyzer of a file, which takes ELF addresses. Use it only
// inside objfile.Handle.Use.
func Of(o *objfile.OpenModule) (*Analyzer, error) { return analyzerOfFile.Get(o) }

// A Use is a set of things that tell where a file's functions lie.
type Use uint8

// The members of a Use.
const (
	UseSymbols Use = 1 << iota
	UseTables      // the ranges that .eh_frame covers, and none of its rules
)

// NewOf is like Of, but returns a new Analyzer that knows only what use allows.
func NewOf(o *objfile.OpenModule, use Use) (*Analyzer, error) {
	src := sourceOf(o.Main)
	src.Charge = o.Charge
	src.Bounds = (&fileBounds{module: o, use: use}).at
	if a := New(src); a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("%s: no instruction analysis for %v", o.Main.Path, o.Main.Arch)
}

func sourceOf(f *objfile.ELF) Source {
	src := Source{Arch: f.Arch, Entry: f.Entry, Library: isLibrary(f)}
	if f.DebugOnly {
		return src
	}
	add := func(addr, size uint64, stubs bool) {
		if code := f.At(addr); len(code) > 0 {
			src.Texts = append(src.Texts, Text{addr, code[:min(uint64(len(code)), size)], stubs})
		}
	}
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Flags&elf.SHF_ALLOC != 0 && s.Type != elf.SHT_NOBITS {
			add(s.Addr, s.Size, s.Name == ".iplt" || strings.HasPrefix(s.Name, ".plt"))
		}
	}
	if src.Texts == nil { // segments may hold data too, so they come second
		for _, p := range f.Segments {
			if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
				add(p.Vaddr, p.Filesz, false)
			}
		}
	}
	return src
}

// isLibrary reports whether f is a shared object that shows no sign of being a program.
func isLibrary(f *objfile.ELF) bool {
	flags, _ := f.Dynamic(elf.DT_FLAGS_1)
	isPIE := elf.DynFlag1(flags)&elf.DF_1_PIE != 0
	return f.Type == elf.ET_DYN && f.Segment(elf.PT_INTERP) == nil && !isPIE
}

// fileBounds answers Source.Bounds, under the Analyzer's lock.
type fileBounds struct {
	module *objfile.OpenModule
	use    Use
	edges  []edge // in order; nil until an address lies in no sized symbol
}

// An edge is where a function starts or ends.
type edge struct {
	addr  uint64
	start bool
}

// at returns the symbol that holds addr, or else the gap between the nearest edges.
func (b *fileBounds) at(addr uint64) Bounds {
	symbols := b.symbols()
	if symbols != nil {
		if s, ok := symbols.Lookup(addr); ok && s.Sized && !s.Stub {
			return Bounds{Start: s.Start, End: s.End, Named: true, Whole: true, Unsplit: !mayBeSplitPart(s.Name)}
		}
	}
	if b.edges == nil {
		b.edges = b.findEdges(symbols)
		b.module.Charge(int64(unsafe.Sizeof(edge{})) * int64(cap(b.edges)))
	}
	next := sort.Search(len(b.edges)-1, func(i int) bool { return b.edges[i].addr > addr })
	return Bounds{Start: b.edges[next-1].addr, End: b.edges[next].addr, Named: b.edges[next-1].start}
}

func (b *fileBounds) symbols() *symtab.Table {
	if b.use&UseSymbols != 0 {
		if t, err := symtab.Of(b.module); err == nil {
			return t
		}
	}
	return nil
}

func (b *fileBounds) findEdges(symbols *symtab.Table) []edge {
	edges := []edge{{addr: 0}}
	if symbols != nil {
		for s := range symbols.All() {
			if s.Stub { // stubs jump to code that they share, so they stay together
				continue
			}
			edges = append(edges, edge{s.Start, true})
			if s.Sized {
				edges = append(edges, edge{addr: s.End})
			}
		}
	}
	table, _ := elfcfi.EHFrame(b.module) // damage is reported by those who use its rules
	if table != nil && b.use&UseTables != 0 {
		for start, end := range table.Functions() {
			edges = append(edges, edge{start, true}, edge{addr: end})
		}
	}
	slices.SortFunc(edges, compareEdges)
	return append(edges, edge{addr: math.MaxUint64})
}

// compareEdges puts a start after an end at the same address, so that the start counts.
func compareEdges(a, b edge) int {
	switch {
	case a.addr != b.addr:
		return cmp.Compare(a.addr, b.addr)
	case a.start == b.start:
		return 0
	case a.start:
		return 1
	}
	return -1
}
