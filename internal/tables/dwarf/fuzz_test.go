package dwarf

import (
	"debug/elf"
	"iter"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
)

// packaged has a skeleton whose split unit, the one in a package, has the ID 7.
// Its function's name is in the supplement. One set of sections serves as all
// three files.
func packaged() sections {
	id := attr{name: 0x2131, form: 0x07, value: u64(7)}
	s := sections{".debug_str": str("f")}
	s.addUnit(4, compileUnit([]attr{id}, function(code(0x1000, 4, attr{name: 0x03, form: 0x1f21, value: u32(0)}))))
	s[".debug_cu_index"] = cat(u32(2), u32(2), u32(1), u32(2), u64(0), u64(7), u32(0), u32(1),
		u32(1), u32(3), u32(0), u32(0), u32(len(s[".debug_info"])), u32(len(s[".debug_abbrev"])))
	s.addUnit(4, compileUnit(code(0x1000, 4, id, attr{name: 0x2130, form: 0x08, value: str("a.dwo")})))
	return s
}

// asSplit serves the sections of a program under their names in a .dwo.
type asSplit struct{ sections }

func (s asSplit) Prefix(name string, n uint64) ([]byte, error) {
	return s.sections.Prefix(strings.TrimSuffix(name, ".dwo"), n)
}

func selfContained(s sections) *Table {
	return New(s, Options{
		CodeStart: 2, QualifyAll: true,
		Supplement: func() (Source, error) { return s, nil },
		Split: func(string, string, uint64) iter.Seq2[Source, error] {
			return func(yield func(Source, error) bool) { yield(asSplit{s}, nil) }
		},
	})
}

func TestPackageAndSupplement(t *testing.T) {
	wantChains(t, selfContained(packaged()), map[uint64]string{0x1000: "f"})
	wantDamage(t, newTable(packaged()), 0x1000, "", "split unit a.dwo: file does not exist")
}

var fuzzedSections = []string{"info", "abbrev", "aranges", "line", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists", "cu_index"}

func fixtureSections(t testing.TB, path string) sections {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	s := sections{}
	for _, name := range fuzzedSections {
		if section := f.Section(".debug_" + name); section != nil {
			s[section.Name], err = section.Data()
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return s
}

func FuzzTable(f *testing.F) {
	seeds := []sections{inlining(), rangeLists(), everyForm(), scopes(), packaged(), manyUnits(3)}
	for _, name := range []string{"calls-gcc", "calls-clang"} {
		seeds = append(seeds, fixtureSections(f, testbins.Get(f, machine.AMD64, name).Program))
	}
	for _, s := range seeds {
		at := func(i int) []byte { return s[".debug_"+fuzzedSections[i]] }
		f.Add(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9), at(10))
	}
	f.Fuzz(func(t *testing.T, a, b, c, d, e, f, g, h, i, j, k []byte) {
		s := sections{}
		for n, data := range [][]byte{a, b, c, d, e, f, g, h, i, j, k} {
			s[".debug_"+fuzzedSections[n]] = data
		}
		// Visit each boundary that the tables themselves come to hold.
		table := selfContained(s)
		seen, queue := map[uint64]bool{}, []uint64{0}
		for ; len(queue) > 0 && len(seen) < 200; queue = queue[1:] {
			if addr := queue[0]; !seen[addr] {
				seen[addr] = true
				checkFrames(t, table, addr)
				queue = append(queue, boundaries(table, addr)...)
			}
		}
	})
}

func checkFrames(t *testing.T, table *Table, addr uint64) {
	var frames []Frame
	_ = table.Lookup(addr, func(f Frame) { frames = append(frames, f) })
	for i, f := range frames {
		if last := i == len(frames)-1; f.Inlined == last || f.Start > addr {
			t.Fatalf("%#x: frame %d of %d is %+v", addr, i, len(frames), f)
		}
	}
	if calls := table.CallSites(addr); calls != nil && len(frames) == 0 {
		t.Fatalf("%#x is in no function, yet has the call sites %+v", addr, calls)
	}
}

func boundaries(table *Table, addr uint64) (all []uint64) {
	_, _ = table.codeAt(addr) // a lookup below the first code reads no table
	add := func(x index) { all = append(all, x.starts[:min(len(x.starts), 30)]...) }
	if addr == 0 {
		add(table.listed.Load().index)
		add(table.unlisted.Load().index)
	}
	code, _ := table.codeAt(addr)
	if code == nil {
		return all
	}
	add(code.outer.index)
	if code.lines != nil {
		add(code.lines.index)
	}
	if list := code.all.Load(); list != nil {
		add(list.index)
	}
	if p, _ := code.rangeAt(addr); p != nil && p.body.Load().calls != nil {
		add(p.body.Load().calls.index)
	}
	return all
}
