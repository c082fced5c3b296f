// Package sframe reads SFrame, versions 1 to 3: the compact unwind table that
// the GNU assembler writes under --gsframe.
//
// A section has a header, a descriptor (FDE) for each function, and for each
// function a list of rows (FREs). A row says where the CFA, the return address
// and the frame pointer are, and nothing of the other registers. Section
// numbers in comments are those of "The SFrame Format", version 3.
//
// Addresses are ELF addresses. A Table borrows its file's bytes, so use it only
// inside [object.Handle.Use].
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

const ptGNUSFrame elf.ProgType = 0x6474e554

// A Table is one file's SFrame data. It is safe for concurrent use.
type Table struct {
	// GNU ld merges its inputs into one sorted unit. A linker that does not know
	// the format leaves them end to end, and then index puts the functions in order.
	units []unit
	index []place
}

// A place names a function's descriptor.
type place struct{ unit, fde uint32 }

var slot = objfile.NewLazy(func(o *objfile.OpenModule) (*Table, error) {
	data, addr := locate(o.Main)
	if len(data) == 0 {
		return nil, nil
	}
	t, err := parse(data, addr, o.Main.Arch)
	if err != nil {
		return nil, fmt.Errorf(".sframe: %w", err)
	}
	o.Charge(int64(len(t.units))*int64(unsafe.Sizeof(unit{})) + int64(len(t.index))*int64(unsafe.Sizeof(place{})))
	return t, nil
})

// Of returns o's table, or nil if it has none.
func Of(o *objfile.OpenModule) (*Table, error) { return slot.Get(o) }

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

func parse(data []byte, addr uint64, arch machine.Arch) (*Table, error) {
	t := new(Table)
	for rest := data; len(t.units) == 0 || bytes.HasPrefix(rest, []byte(magic)); {
		u, size, err := parseUnit(rest, addr+uint64(len(data)-len(rest)), arch)
		if err != nil {
			return nil, err
		}
		t.units = append(t.units, u)
		rest = bytes.TrimLeft(rest[size:], "\x00")
	}
	if len(t.units) > 1 || !t.units[0].sorted {
		t.sort()
	}
	return t, nil
}

func (t *Table) sort() {
	t.index = []place{}
	for i := range t.units {
		for j := range t.units[i].count {
			t.index = append(t.index, place{uint32(i), j})
		}
	}
	slices.SortFunc(t.index, func(a, b place) int {
		return cmp.Compare(t.extent(a).Start, t.extent(b).Start)
	})
}

func (t *Table) count() int {
	if t.index != nil {
		return len(t.index)
	}
	return int(t.units[0].count)
}

// nth returns the place of the function that is ith by address.
func (t *Table) nth(i int) place {
	if t.index != nil {
		return t.index[i]
	}
	return place{0, uint32(i)}
}

func (t *Table) extent(p place) Range { return t.units[p.unit].extent(p.fde) }

// A Range is the code of one function, or of a run of PLT entries.
type Range struct{ Start, End uint64 }

// Functions yields by address the ranges that the table covers.
func (t *Table) Functions() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for i := range t.count() {
			if r := t.extent(t.nth(i)); r.Start < r.End && !yield(r) {
				return
			}
		}
	}
}

// Rule sets rule to the one for addr, and reports whether the table has any.
func (t *Table) Rule(rule *rule.Rule, addr uint64) (bool, error) {
	i := sort.Search(t.count(), func(i int) bool { return t.extent(t.nth(i)).Start > addr })
	for i--; i >= 0; i-- {
		p := t.nth(i)
		r := t.extent(p)
		if r.Start == r.End { // an empty function may share the real one's address
			continue
		}
		if addr < r.Start || addr >= r.End {
			break
		}
		ok, err := t.units[p.unit].frameRule(rule, p.fde, addr-r.Start)
		if err != nil {
			return false, fmt.Errorf(".sframe: function at %#x: %w", r.Start, err)
		}
		return ok, nil
	}
	return false, nil
}
