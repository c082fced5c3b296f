package dwarf

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIndexAgainstModel(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		base, wins := []uint64{0, 1 << 40, math.MaxUint64 - 600}[seed%3], []precedence{narrowest, innermost}[seed%2]
		spans := make([]span, rng.IntN(60))
		for i := range spans {
			start := base + rng.Uint64N(500)
			spans[i] = span{start, start + 1 + rng.Uint64N(1<<rng.IntN(7)), int32(i)}
		}
		x := newTable(nil).newIndex(slices.Clone(spans), wins)
		for addr := base - 2; addr != base+600; addr++ {
			best := span{id: noID}
			for _, s := range spans {
				if s.start <= addr && addr < s.end && (best.id == noID || wins(s, best)) {
					best = s
				}
			}
			if got := x.find(addr); got != best.id {
				t.Fatalf("seed %d, %#x: got %d, want %d", seed, addr, got, best.id)
			}
		}
	}
}

// inlining has g inlined into f directly and, beside that, through a block and h.
// The function local is nested in f, behind a sibling reference.
func inlining() sections {
	g, h := function([]attr{name("g")}), function([]attr{name("h")})
	block := &die{tag: 0x0b, children: []*die{
		inlined(code(0x1020, 0x10, origin(h), callLine(2)), inlined(code(0x1028, 4, origin(g), callLine(3)))),
	}}
	local := function(code(0x1100, 0x10, name("local")), inlined(code(0x1104, 4, origin(h), callLine(4))))
	sibling := attr{name: 0x01, form: 0x13, target: g}
	f := function(code(0x1000, 0x100, name("f"), sibling), inlined(code(0x1010, 4, origin(g), callLine(1)), &die{tag: 0x05}), block, local)
	s := sections{}
	s.addUnit(5, compileUnit(code(0x1000, 0x200), f, g, h))
	return s
}

func TestInlinedAndNestedFunctions(t *testing.T) {
	wantChains(t, newTable(inlining()), map[uint64]string{
		0x0fff: "", 0x1000: "f", 0x1010: "g < f :1", 0x1014: "f", 0x1020: "h < f :2", 0x102b: "g < h :3 < f :2",
		0x102c: "h < f :2", 0x1100: "local", 0x1104: "h < local :4", 0x1110: "",
	})
}

// rangeLists has a function whose list holds every kind of entry.
func rangeLists() sections {
	s := sections{".debug_addr": cat(u64(0), u64(0x2000), u64(0x2010), u64(0x3000), u64(0x4000), u64(0))}
	s[".debug_rnglists"] = cat(make([]byte, 12), u32(4),
		u8(4, 0x10, 0x20), u8(2, 0, 1), u8(3, 2, 0x10), u8(1, 3), u8(4, 0, 0x10),
		u8(5), u64(0x5000), u8(4, 0, 0x10), u8(6), u64(0x6000), u64(0x6010), u8(7), u64(0x7000), u8(0x10),
		u8(1, 4), u8(4), uleb(0x8000), uleb(0x8010), // from a discarded base
		u8(0))
	bases := code(0x1000, 0x8000, attr{name: 0x73, form: 0x17, value: u32(8)}, attr{name: 0x74, form: 0x17, value: u32(12)})
	s.addUnit(5, compileUnit(bases, function([]attr{name("f"), {name: 0x55, form: 0x23, value: u8(0)}})))

	s[".debug_ranges"] = cat(u64(0x10), u64(0x20), u64(1), u64(1), u64(math.MaxUint64), u64(0x11000), u64(0), u64(0x10), u64(0), u64(0))
	s.addUnit(4, compileUnit(code(0x10000, 0x8000), function([]attr{name("old"), rangesAt(0)})))
	return s
}

func TestRangeLists(t *testing.T) {
	want := map[uint64]string{0x8000: "", 0x10010: "old", 0x10020: "", 0x11000: "old", 0x11010: ""}
	for _, start := range []uint64{0x1010, 0x2000, 0x3000, 0x4000, 0x5000, 0x6000, 0x7000} {
		want[start-1], want[start], want[start+0xf], want[start+0x10] = "", "f", "f", ""
	}
	wantChains(t, newTable(rangeLists()), want)
}

// everyForm has an attribute of each form before the name that is looked for,
// both in an entry that is skipped and in one that is read.
func everyForm() sections {
	var attrs []attr
	for size, forms := range [][]uint64{
		0: {0x19}, 1: {0x0b, 0x0c, 0x11, 0x25, 0x29}, 2: {0x05, 0x12, 0x26, 0x2a}, 3: {0x27, 0x2b},
		4: {0x06, 0x0e, 0x10, 0x13, 0x17, 0x1c, 0x1d, 0x1f, 0x28, 0x2c, 0x1f20, 0x1f21}, 8: {0x01, 0x07, 0x14, 0x20, 0x24}, 16: {0x1e},
	} {
		for _, form := range forms {
			attrs = append(attrs, attr{name: 0x1c, form: form, value: slices.Repeat(u8(0xff), size)})
		}
	}
	for _, form := range []uint64{0x0d, 0x0f, 0x15, 0x1a, 0x1b, 0x22, 0x23, 0x1f01, 0x1f02} {
		attrs = append(attrs, attr{name: 0x1c, form: form, value: uleb(1 << 20)})
	}
	block := slices.Repeat(u8(0xff), 200)
	for i, length := range [][]byte{u8(200), u16(200), u32(200), uleb(200), uleb(200), cat(u8(0x0a), u8(200))} {
		attrs = append(attrs, attr{name: 0x1c, form: []uint64{0x0a, 0x03, 0x04, 0x09, 0x18, 0x16}[i], value: cat(length, block)})
	}
	indirectName := attr{name: 0x03, form: 0x16, value: cat(u8(0x08), str("f"))}
	s := sections{}
	s.addUnit(5, compileUnit(code(0x1000, 4), &die{tag: 0x34, attrs: attrs}, function(slices.Concat(attrs, code(0x1000, 4, indirectName)))))
	return s
}

func TestEveryForm(t *testing.T) {
	wantChains(t, newTable(everyForm()), map[uint64]string{0x1000: "f"})
}

func TestDiscardedCode(t *testing.T) {
	for _, mark := range []uint64{0, 1, 0x40, math.MaxUint64 - 1, math.MaxUint64} {
		s := sections{}
		s.addArange(s.addSimpleUnit("dead", mark, 0x3000), mark, 0x3000)
		lines := s.addLines(plainHeader("a.c"), cat(oneRow(mark, 0x3000, 99), oneRow(0x1000, 0x10, 7)))
		s.addUnit(4, compileUnit(code(0x1000, 0x20, linesAt(lines)),
			function(code(mark, 0x3000, name("dead"))), function(code(0x1000, 0x10, name("live")))))
		wantChains(t, newTable(s), map[uint64]string{0x1000: "live a.c:7", 0x1010: "", 0x2000: "", 0x50: ""})
	}
}

func TestUnitsAreFoundWithoutAranges(t *testing.T) {
	s := sections{}
	s.addSimpleUnit("unlisted", 0x1000, 4)
	s.addArange(s.addSimpleUnit("listed", 0x2000, 4), 0x2000, 4)
	s[".debug_info"] = append(s[".debug_info"], u32(0)...) // padding
	s.addUnit(4, compileUnit([]attr{linesAt(s.addLines(plainHeader("rangeless.c"), oneRow(0x3000, 4, 7)))}))
	wantChains(t, newTable(s), map[uint64]string{
		0x1000: "unlisted unlisted.c:7", 0x2000: "listed listed.c:7", 0x3000: "? rangeless.c:7", 0x4000: "",
	})
}

// scopes has a lambda in a method that is defined outside its class.
func scopes() sections {
	declared := function([]attr{name("method")})
	class := &die{tag: 0x02, attrs: []attr{name("box<int>")}, children: []*die{declared, function([]attr{name("other")})}}
	space := &die{tag: 0x39, attrs: []attr{name("ns")}, children: []*die{{tag: 0x39, children: []*die{class}}, function(code(0x1020, 4, name("free")))}}
	lambda := &die{tag: 0x13, children: []*die{function(code(0x1010, 4, name("operator()")))}}
	s := sections{}
	s.addUnit(4, compileUnit(code(0x1000, 0x100, cPlusPlus), space,
		function(code(0x1000, 4, attr{name: 0x47, form: 0x13, target: declared}), lambda), function(code(0x1030, 4, name("top")))))
	return s
}

func TestQualifiedNames(t *testing.T) {
	const method = "ns::(anonymous namespace)::box<int>::method"
	wantChains(t, newTable(scopes()), map[uint64]string{
		0x1000: method, 0x1010: method + "::{lambda}::operator()", 0x1020: "ns::free", 0x1030: "top",
	})
}

func TestDamageCostsOneUnit(t *testing.T) {
	for _, c := range []struct {
		what, section string
		at            int // from the start of the second unit's part, or from its end
		value         byte
		left, cause   string
	}{
		{"length", ".debug_info", 3, 0x70, "", "runs past its end"},
		{"version", ".debug_info", 4, 9, "", "version is 9"},
		{"abbreviation code", ".debug_info", -20, 0x55, "? b.c:7", "abbreviation 85"},
		{"form", ".debug_abbrev", -4, 0x7f, "? b.c:7", "unknown form"},
		{"line version", ".debug_line", 4, 9, "b", "line table at"},
		{"line program", ".debug_line", -2, 0x7f, "b", "cut short"},
	} {
		t.Run(c.what, func(t *testing.T) {
			s := sections{}
			s.addSimpleUnit("a", 0x1000, 4)
			at := len(s[c.section])
			s.addArange(s.addSimpleUnit("b", 0x2000, 4), 0x2000, 4)
			if c.at < 0 {
				at = len(s[c.section])
			}
			s.addArange(s.addSimpleUnit("c", 0x3000, 4), 0x3000, 4)
			s.addSimpleUnit("d", 0x4000, 4)
			s[c.section][at+c.at] = c.value
			table := newTable(s)
			wantDamage(t, table, 0x2000, c.left, c.cause)
			wantChains(t, table, map[uint64]string{0x1000: "a a.c:7", 0x3000: "c c.c:7", 0x4000: "d d.c:7"})
		})
	}
}

func TestLimits(t *testing.T) {
	unitOf := func(s sections, children ...*die) *Table {
		s.addUnit(4, compileUnit(code(0x1000, 4, cPlusPlus), children...))
		return newTable(s)
	}
	nest := func(depth int, inner *die, wrap func(*die) *die) *die {
		for range depth {
			inner = wrap(inner)
		}
		return inner
	}
	f := function(code(0x1000, 4, name("f")))

	cycle := function(code(0x1000, 4))
	cycle.attrs = append(cycle.attrs, origin(cycle))
	wantDamage(t, unitOf(sections{}, cycle), 0x1000, "?", "references exceeds the limit of 32")

	deep := nest(maxInlineDepth+1, &die{tag: 0x05}, func(d *die) *die { return inlined(code(0x1000, 4), d) })
	wantDamage(t, unitOf(sections{}, function(f.attrs, deep)), 0x1000, "f", "limit of 1024 levels")

	scoped := nest(maxScopes, f, func(d *die) *die { return &die{tag: 0x39, children: []*die{d}} })
	wantDamage(t, unitOf(sections{}, scoped), 0x1000, "f", "scopes exceed the limit of 256")

	wide := &die{tag: 0x34, attrs: slices.Repeat([]attr{{name: 0x3f, form: 0x19}}, maxAttributes+1)}
	wantDamage(t, unitOf(sections{}, wide, f), 0x1000, "", "limit of 255 attributes")

	long := sections{".debug_str": append(slices.Repeat(u8('x'), maxString), 0)}
	wantDamage(t, unitOf(long, function(code(0x1000, 4, attr{name: 0x03, form: 0x0e, value: u32(0)}))), 0x1000, "?", "limit of 1048576 bytes")

	shared := sections{".debug_ranges": append(slices.Repeat(cat(u64(0), u64(4)), 5000), make([]byte, 16)...)}
	sharers := slices.Repeat([]*die{function([]attr{rangesAt(0)})}, 5000)
	wantDamage(t, unitOf(shared, sharers...), 0x1000, "", "limit of 64 times")
}

func manyUnits(n int) sections {
	s := sections{}
	for i := range n {
		start := 0x1000 + 0x10*uint64(i)
		if offset := s.addSimpleUnit(fmt.Sprintf("f%06d", i), start, 0x10); i%2 == 0 {
			s.addArange(offset, start, 0x10)
		}
	}
	return s
}

// visitAll looks up an address in each of n units.
func visitAll(t testing.TB, s sections, n int) (work, memory int64) {
	table := New(s, Options{CodeStart: 0x1000, Charge: func(bytes int64) { memory += bytes }})
	found := 0
	for i := range n {
		if err := table.Lookup(0x1000+0x10*uint64(i), func(Frame) { found++ }); err != nil {
			t.Fatal(err)
		}
	}
	if found != n {
		t.Fatalf("found %d of %d functions", found, n)
	}
	return table.work.Load(), memory
}

func TestCostIsLinearInUnits(t *testing.T) {
	work, memory := visitAll(t, manyUnits(1000), 1000)
	moreWork, moreMemory := visitAll(t, manyUnits(10_000), 10_000)
	if work == 0 || memory == 0 || moreWork > 11*work || moreMemory > 11*memory {
		t.Errorf("ten times the units took %d for %d of work, and %d for %d of memory", moreWork, work, moreMemory, memory)
	}
}

func BenchmarkUnits(b *testing.B) {
	for _, n := range []int{4000, 40_000} {
		s := manyUnits(n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				visitAll(b, s, n)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/unit")
		})
	}
}
