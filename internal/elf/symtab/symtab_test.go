package symtab

import (
	"debug/elf"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testbins"
)

func TestLookup(t *testing.T) {
	type names = map[uint64]string
	for name, c := range map[string]struct {
		syms []sym
		want names
	}{
		"gaps": {
			[]sym{fn("b", 0x1020, 8), fn("a", 0x1000, 8)},
			names{0xfff: "", 0x1000: "a", 0x1007: "a", 0x1008: "", 0x1020: "b", 0x1028: ""},
		},
		"nested": {
			[]sym{fn("outer", 0x1000, 0x40), fn("head", 0x1000, 4), fn("middle", 0x1010, 0x20), fn("inner", 0x1018, 8)},
			names{0x1003: "head", 0x1004: "outer", 0x1018: "inner", 0x1020: "middle", 0x1030: "outer", 0x1040: ""},
		},
		"labels in a function": {
			[]sym{label("marker", 0x1000), fn("real", 0x1000, 0x10).local(), label("loop", 0x1008)},
			names{0x1000: "real", 0x1009: "real", 0x1010: ""},
		},
		"sizeless": {
			[]sym{fn("a", 0x1000, 0), label("b", 0x1100), fn("c", 0x1200, 4), fn("d", 0x1300, 0)},
			names{0x10ff: "a", 0x11ff: "b", 0x1204: "", textEnd - 1: "d", textEnd: ""},
		},
		"assembler labels": {
			[]sym{fn("f", 0x1000, 0), label("$x", 0x1000).local(), label("$xrv64i2p0_zba1p0", 0x1004).local(), label(".L0 ", 0x1008).local(), label("$d", 0x100c).local()},
			names{0x1000: "f", 0x1004: "f", 0x1008: "f", 0x100c: "f"},
		},
		"not code": {
			[]sym{
				label("__stop_text", textEnd), fn("table", 0x1000, 8).as(elf.STT_OBJECT), fn("tls", 0x1010, 8).as(elf.STT_TLS),
				fn("import", 0x1020, 8).in(0), label("constant", 0x1030).in(uint16(elf.SHN_ABS)), label("edata", dataStart).in(dataIndex), fn("dead", 0, 0x2000),
			},
			names{textEnd: "", 0x1000: "", 0x1010: "", 0x1020: "", 0x1030: "", dataStart: "", 0: ""},
		},
		"suffixes": {
			[]sym{
				fn("api@@V2", 0x1000, 1), fn("old@V1", 0x1001, 1), fn("f.llvm.123", 0x1002, 1), fn("f.llvm.123.cold", 0x1003, 1),
				fn("pkg.llvm.Open", 0x1004, 1), fn("a.com/m@v2/p.F", 0x1005, 1), fn("_fini", textEnd, 0).in(finiIndex),
			},
			names{0x1000: "api", 0x1001: "old", 0x1002: "f", 0x1003: "f.cold", 0x1004: "pkg.llvm.Open", 0x1005: "a.com/m@v2/p.F", finiEnd - 1: "_fini"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			withImage(t, image(c.syms...), func(table *Table) {
				for addr, want := range c.want {
					wantName(t, table, addr, want)
				}
			})
		})
	}
}

func TestAliases(t *testing.T) {
	at := func(name string) sym { return fn(name, textStart, 8) }
	folded := []sym{at("kept")}
	for i := range 3 * maxRanked {
		folded = append(folded, at(fmt.Sprint("folded", i)))
	}
	for want, syms := range map[string][]sym{
		"malloc":   {at("__libc_malloc"), at("malloc"), at("__GI___libc_malloc").local()},
		"write":    {at("__write"), at("write").weak()},
		"strchr":   {at("index").weak(), at("strchr")},
		"open":     {at("open64").weak(), at("open").weak()},
		"lseek":    {at("seek@V1"), at("lseek").weak()},
		"_exit":    {at("exit_impl").local(), at("_exit")},
		"resolver": {at("resolver").local(), at("dispatch").as(elf.STT_GNU_IFUNC)},
		"kept":     folded,
	} {
		for range 2 {
			withImage(t, image(syms...), func(table *Table) { wantName(t, table, textStart, want) })
			slices.Reverse(syms)
		}
	}
	withImage(t, image(append(folded, at("__GI_kept").local())...), func(table *Table) {
		for asked, want := range map[string]string{"folded0": "folded0", "folded40": "folded40", "__GI_kept": "kept", "fold": "kept"} {
			if got, _ := table.LookupAs(textStart, asked); got.Name != want {
				t.Errorf("LookupAs(%q) = %q, want %q", asked, got.Name, want)
			}
		}
	})
}

func TestFindAndAll(t *testing.T) {
	long := strings.Repeat("x", 2*headBytes)
	data := image(
		fn("f", 0x1000, 8).local(), fn("f@V1", 0x1010, 8), fn("f@@V2", 0x1020, 8), fn("__f", 0x1020, 8),
		fn("g.llvm.7", 0x1030, 0), fn(long+"a", 0x1040, 8), fn(long+"b", 0x1050, 8),
		fn("counter", dataStart, 4).as(elf.STT_OBJECT).in(dataIndex), fn("import", 0, 0).in(0),
	)
	withImage(t, data, func(table *Table) {
		for name, want := range map[string]uint64{"f": 0x1020, "f@V1": 0x1010, "__f": 0x1020, "g": 0x1030, long + "b": 0x1050, "counter": dataStart, "import": 0, long: 0, "": 0} {
			if got, ok := table.Find(name); got.Start != want || ok != (want != 0) {
				t.Errorf("Find(%.20q) = %#x, %v; want %#x", name, got.Start, ok, want)
			}
		}
		want := []Symbol{
			{"f", 0x1000, 0x1008, true, false}, {"f", 0x1010, 0x1018, true, false}, {"f", 0x1020, 0x1028, true, false},
			{"g", 0x1030, 0x1040, false, false}, {long + "a", 0x1040, 0x1048, true, false}, {long + "b", 0x1050, 0x1058, true, false},
		}
		if diff := cmp.Diff(want, slices.Collect(table.All())); diff != "" {
			t.Errorf("All (-want +got):\n%s", diff)
		}
		if n := testing.AllocsPerRun(10, func() { table.Lookup(0x1020); table.Lookup(0x1030); table.Lookup(0) }); n != 0 {
			t.Errorf("lookups allocate %v times", n)
		}
	})
}

// The model: of the symbols that cover an address, the last to start, and then the shortest.
func TestAgainstModel(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		extent := uint64(1) << (4 + rng.IntN(11))
		syms := make([]sym, rng.IntN(60))
		for i := range syms {
			start, size := textStart+rng.Uint64N(extent), 1+rng.Uint64N(extent>>rng.IntN(4))
			syms[i] = fn(fmt.Sprintf("f%x+%x", start, size), start, size)
		}
		withImage(t, image(syms...), func(table *Table) {
			for _, s := range syms {
				for _, addr := range []uint64{s.start - 1, s.start, s.start + s.size - 1, s.start + s.size} {
					var want sym
					for _, c := range syms {
						if c.start <= addr && addr < c.start+c.size && (c.start > want.start || c.start == want.start && c.size < want.size) {
							want = c
						}
					}
					wantName(t, table, addr, want.name)
				}
			}
		})
	}
}

func TestDamagedTableIsAnError(t *testing.T) {
	data := image(fn("f", textStart, 8))
	if err := useImage(data[:len(data)-1], func(*Table) {}); err == nil || !strings.Contains(err.Error(), "image: ") {
		t.Errorf("error = %v, want one that names the file", err)
	}
}

func smallImages() [][]byte {
	images := [][]byte{image(fn("outer@@V", 0x1000, 0x40), fn("inner.llvm.1", 0x1010, 8), label("l", 0x1100), fn("alias", 0x1000, 0x40).weak())}
	for _, name := range slices.Sorted(maps.Keys(stubExamples)) {
		images = append(images, sectionlessImage(stubExamples[name].machine, stubExamples[name].code))
	}
	return images
}

// checkConsistent holds for any file that gives a Table at all.
func checkConsistent(t *testing.T, data []byte) {
	_ = useImage(data, func(table *Table) {
		var previous uint64
		for s := range table.All() {
			if s.Start < previous || s.End <= s.Start {
				t.Fatalf("All yields %+v after one at %#x", s, previous)
			}
			previous = s.Start
			if _, ok := table.Lookup(s.Start); !ok {
				t.Fatalf("nothing covers %+v", s)
			}
			if got, ok := table.LookupAs(s.End, s.Name); ok && (s.End < got.Start || s.End >= got.End) {
				t.Fatalf("Lookup(%#x) = %+v", s.End, got)
			}
			table.Find(s.Name)
		}
	})
}

func TestEachWordDamaged(t *testing.T) {
	for _, data := range smallImages() {
		for at := 0; at+8 <= len(data); at += 4 {
			was := le.Uint64(data[at:])
			for _, v := range []uint64{0, was + 1, was - 1, was | 0xffffffff, 1 << 63, math.MaxUint64 - 0x1000, math.MaxUint64} {
				le.PutUint64(data[at:], v)
				checkConsistent(t, data)
			}
			le.PutUint64(data[at:], was)
		}
	}
}

func FuzzTable(f *testing.F) {
	for _, data := range smallImages() {
		f.Add(data)
	}
	for _, fixture := range testbins.All(f) {
		if fixture.Name == "calls-nodebug" {
			data, err := os.ReadFile(fixture.Program)
			if err != nil {
				f.Fatal(err)
			}
			f.Add(data)
		}
	}
	f.Fuzz(checkConsistent)
}

func BenchmarkBuild(b *testing.B) {
	for _, n := range []int{3_000, 30_000, 300_000} {
		rng, syms := rand.New(rand.NewPCG(1, 2)), make([]sym, n)
		for i := range syms {
			syms[i] = fn("f", textStart+rng.Uint64N(1<<28), 16)
		}
		data := image(syms...)
		le.PutUint64(data[64+64*textIndex+32:], 1<<28) // sh_size
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			withImage(b, data, func(table *Table) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := build(table.module); err != nil {
						b.Fatal(err)
					}
				}
			})
		})
	}
}
