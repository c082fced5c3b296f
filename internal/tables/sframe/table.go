// Package sframe reads SFrame, versions 1 to 3: the compact unwind table that
// the GNU assembler writes under --gsframe.
//
// A section has a header, a function descriptor entry (FDE) for each function
// (unit.go), and for each function a list of frame row entries (FREs; row.go).
// A row says where the canonical frame address (CFA), the return address and the
// frame pointer are, and nothing of the other registers. Unlike DWARF's, the rows
// are stored whole, so there is no program to run. Section numbers in comments
// are those of "The SFrame Format", version 3.
//
// Addresses are ELF addresses. A Table borrows its file's bytes, so use it only
// inside [objfile.Handle.Use].
package sframe

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"iter"
	"slices"
	"sort"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// ptGNUSFrame is PT_GNU_SFRAME, which debug/elf lacks.
const ptGNUSFrame elf.ProgType = 0x6474e554

// A Table is one file's SFrame data. It is safe for concurrent use.
type Table struct {
	// GNU ld merges its inputs into one sorted unit. A linker that does not know
	// the format leaves them end to end, and then index puts the functions in order.
	units []unit
	index []fdeRef
}

// An fdeRef names a function's descriptor.
type fdeRef struct{ unit, fde uint32 }

var lazyTable = objfile.NewLazy(func(o *objfile.OpenModule) (*Table, error) {
	data, addr := locate(o.Main)
	if len(data) == 0 {
		return nil, nil
	}
	t, err := parse(data, addr, o.Main.Arch)
	if err != nil {
		return nil, fmt.Errorf(".sframe: %w", err)
	}
	o.Charge(int64(len(t.units))*int64(unsafe.Sizeof(unit{})) + int64(len(t.index))*int64(unsafe.Sizeof(fdeRef{})))
	return t, nil
})

// Of returns o's table, or nil if it has none.
func Of(o *objfile.OpenModule) (*Table, error) { return lazyTable.Get(o) }

// locate finds the data by its section, or by its segment in a file that has no
// section headers.
func locate(f *objfile.ELF) (data []byte, addr uint64) {
	var size uint64
	if s := f.Find(".sframe"); s != nil && s.Type != elf.SHT_NOBITS {
		addr, size = s.Addr, s.Size
	} else if seg := f.Segment(ptGNUSFrame); seg != nil {
		addr, size = seg.Vaddr, seg.Filesz
	}
	data = f.At(addr)
	return data[:min(uint64(len(data)), size)], addr
}

// parse reads the units in data, which is at addr. A linker may pad between them.
func parse(data []byte, addr uint64, arch machine.Arch) (*Table, error) {
	t := new(Table)
	rest := data
	for len(t.units) == 0 || bytes.HasPrefix(rest, []byte(magic)) {
		offset := uint64(len(data) - len(rest))
		u, size, err := parseUnit(rest, addr+offset, arch)
		if err != nil {
			return nil, err
		}
		t.units = append(t.units, u)
		rest = bytes.TrimLeft(rest[size:], "\x00")
	}
	if len(t.units) > 1 || !t.units[0].sorted {
		t.buildIndex()
	}
	return t, nil
}

func (t *Table) buildIndex() {
	t.index = []fdeRef{}
	for i := range t.units {
		for j := range t.units[i].count {
			t.index = append(t.index, fdeRef{uint32(i), j})
		}
	}
	slices.SortFunc(t.index, func(a, b fdeRef) int {
		return cmp.Compare(t.extent(a).Start, t.extent(b).Start)
	})
}

func (t *Table) count() int {
	if t.index != nil {
		return len(t.index)
	}
	return int(t.units[0].count)
}

// fdeAt returns the descriptor of the function that is ith by address.
func (t *Table) fdeAt(i int) fdeRef {
	if t.index != nil {
		return t.index[i]
	}
	return fdeRef{0, uint32(i)}
}

func (t *Table) extent(p fdeRef) Range { return t.units[p.unit].extent(p.fde) }

// A Range is the code of one function, or of a run of PLT entries.
type Range struct{ Start, End uint64 }

// Functions yields by address the ranges that the table covers.
func (t *Table) Functions() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for i := range t.count() {
			r := t.extent(t.fdeAt(i))
			if r.Start < r.End && !yield(r) {
				return
			}
		}
	}
}

// find returns the function that covers addr, whose Range is zero if there is none.
func (t *Table) find(addr uint64) (fdeRef, Range) {
	above := sort.Search(t.count(), func(i int) bool { return t.extent(t.fdeAt(i)).Start > addr })
	for i := above - 1; i >= 0; i-- {
		p := t.fdeAt(i)
		r := t.extent(p)
		if r.Start == r.End { // an empty function may share the real one's address
			continue
		}
		if addr < r.Start || addr >= r.End {
			break
		}
		return p, r
	}
	return fdeRef{}, Range{}
}

// Function returns the range that covers addr, or a zero one.
func (t *Table) Function(addr uint64) Range {
	_, r := t.find(addr)
	return r
}

// Rule sets dst to the rule for addr, and reports whether the table has any.
func (t *Table) Rule(dst *rule.Rule, addr uint64) (bool, error) {
	p, r := t.find(addr)
	if r == (Range{}) {
		return false, nil
	}
	ok, err := t.units[p.unit].ruleAt(dst, p.fde, addr-r.Start)
	if err != nil {
		return false, fmt.Errorf(".sframe: function at %#x: %w", r.Start, err)
	}
	return ok, nil
}
