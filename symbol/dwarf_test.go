package symbol_test

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/symbol"
)

func TestCompilersAndLinkers(t *testing.T) {
	const both = " -O2 -o prog other.c main.c"
	for name, script := range map[string]string{
		"DWARF 2":                             "gcc -gdwarf-2 -gno-as-loc-support" + both,
		"DWARF 3":                             "clang-19 -gdwarf-3" + both,
		"DWARF 4":                             "gcc -gdwarf-4" + both,
		"DWARF 5":                             "gcc -gdwarf-5" + both,
		"DWARF 5 of clang":                    "clang-19 -gdwarf-5 -ffunction-sections" + both,
		"64-bit":                              "gcc -g -gdwarf64" + both,
		"64-bit of clang":                     "clang-19 -g -gdwarf64 -ffunction-sections" + both,
		"addresses as an index and an offset": "clang-19 -gdwarf-5 -mllvm -minimize-addr-in-v5=Form" + both,
		"line tables only":                    "clang-19 -gline-tables-only" + both,
		"arm64":                               "aarch64-linux-gnu-gcc -g" + both,
		"riscv64":                             "riscv64-linux-gnu-gcc -g" + both,
		"mixed versions and partial aranges": "gcc -gdwarf-2 -O2 -c other.c; clang-19 -g -gdwarf64 -O2 -c main.c; " +
			"gcc -o prog other.o main.o",
		"no aranges": "gcc -g" + both + "; objcopy -R .debug_aranges prog",
		"unsorted sequences": "printf 'main\\nother\\nworker\\n' > order; " +
			"clang-19 -gdwarf-4 -ffunction-sections -fuse-ld=lld -Wl,--symbol-ordering-file=order" + both,
		"zlib":    "gcc -g -gz=zlib" + both,
		"zdebug":  "gcc -g" + both + "; objcopy --compress-debug-sections=zlib-gnu prog; grep -q zdebug_info prog",
		"zstd":    "gcc -g" + both + "; objcopy --compress-debug-sections=zstd prog",
		"dwz":     "gcc -g" + both + "; cp prog twin; dwz -m shared.dwz -M shared.dwz prog twin; test -s shared.dwz",
		"dwz sup": "gcc -g" + both + "; cp prog twin; dwz -5 -m shared.dwz -M shared.dwz prog twin; grep -q debug_sup prog",

		"dwo 4":          "gcc -gdwarf-4 -gsplit-dwarf" + both,
		"dwo 5":          "gcc -gdwarf-5 -gsplit-dwarf -ffunction-sections" + both,
		"dwo 4 of clang": "clang-19 -gdwarf-4 -gsplit-dwarf -ffunction-sections -O2 -c *in.c other.c; gcc -o prog other.o main.o",
		"dwo in the object": "clang-19 -g -gsplit-dwarf=single -O2 -c main.c other.c; " +
			"clang-19 -fuse-ld=lld -o prog other.o main.o",
		"dwo moved with the program": "mkdir old; (cd old; gcc -g -gsplit-dwarf -O2 -o prog ../other.c ../main.c); mv old/* .; rmdir old",
		"dwp 2":                      "gcc -gdwarf-4 -gsplit-dwarf" + both + "; dwp -o prog.dwp *.dwo; rm *.dwo",
		"dwp 5": "clang-19 -gdwarf-5 -gsplit-dwarf -ffunction-sections -O2 -c main.c other.c; gcc -o prog other.o main.o; " +
			"llvm-dwp-19 -e prog -o prog.dwp; rm *.dwo",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			build(t, script).wantLines(basic)
		})
	}
}

func TestNamesInOtherUnitsAfterLTO(t *testing.T) {
	for _, cc := range []string{"gcc", "clang-19 -fuse-ld=lld"} {
		build(t, cc+" -g -O2 -flto -o prog main.c other.c").wantLines(marks{3: basic[3], 7: "helper < other < main"})
	}
}

func TestDiscardedCode(t *testing.T) {
	for _, flags := range []string{"-gdwarf-5", "-gdwarf-4", "-g -fuse-ld=gold", "-g -fuse-ld=mold"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			p := build(t, "gcc -O1 -ffunction-sections -pie -Wl,--gc-sections,-u,survivor -o prog dead.c main.c other.c "+flags)
			p.wantLines(basic)
			p.wantLines(marks{10: "survivor"})
			if got := spell(p.at("_start", 4)); got != "_start" {
				t.Errorf("in _start, which has no DWARF, got %s", got)
			}
		})
	}
}

// at resolves the address at an offset from a symbol.
func (p program) at(name string, offset uint64) []symbol.Location {
	p.t.Helper()
	locs, err := symbol.New(nil).AppendELF(nil, p.module(), p.symbol(name).Value+offset)
	if err != nil {
		p.t.Fatal(err)
	}
	return locs
}

func (p program) symbol(name string) elf.Symbol {
	p.t.Helper()
	f, err := elf.Open(p.path("prog"))
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	symbols, _ := f.Symbols()
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })
	if i < 0 {
		p.t.Fatalf("there is no symbol %s", name)
	}
	return symbols[i]
}

func TestClonesAliasesAndNestedFunctions(t *testing.T) {
	p := build(t, "gcc -g -O2 -o prog shapes.c")
	p.wantLines(marks{20: "split", 21: "split", 22: "cloned", 23: "public_open", 24: "defined", 25: "nested", 26: "host"})
	locs, _ := symbol.New(nil).AppendELF(nil, p.module(), p.mark(20))
	if l, offset := locs[0], p.mark(20)-p.symbol("split.cold").Value; l.Linkage != "split.cold" || l.Offset != offset {
		t.Errorf("the cold part is %s+%d, want split.cold+%d", l.Linkage, l.Offset, offset)
	}
	p.check(p.module(), &symbol.Options{NoLines: true}, marks{20: "split.cold", 23: "public_open"}, false)
}

func TestStartLineAndColumn(t *testing.T) {
	p := build(t, "gcc -g -O2 -o prog main.c other.c")
	locs, _ := symbol.New(nil).AppendELF(nil, p.module(), p.mark(2))
	// The call is indented by a tab.
	if l := locs[1]; fmt.Sprint("main.c:", l.StartLine) != sourceLine(t, "// starts worker") || l.Column != 2 || l.Inlined || !locs[0].Inlined {
		t.Errorf("got %+v", locs)
	}
}

func TestFoldedFunctionsKeepNameAndLineTogether(t *testing.T) {
	for _, cc := range []string{"clang-19 -fuse-ld=lld", "gcc -fno-ipa-icf -fuse-ld=gold"} {
		p := build(t, cc+" -g -O2 -ffunction-sections -Wl,--icf=all -o prog twins.c")
		if p.symbol("twin_a").Value != p.symbol("twin_b").Value {
			t.Fatal("the linker did not fold the twins")
		}
		locs := p.at("twin_b", 0)
		if name := locs[0].Function; spell(locs) != name+" "+sourceLine(t, "void "+name) || !strings.HasPrefix(name, "twin_") {
			t.Errorf("%s: got %s", cc, spell(locs))
		}
		p.wantLines(marks{30: "chooser"})
	}
}

func TestLineZeroIsNoLine(t *testing.T) {
	p := build(t, "clang-19 -g -O2 -o prog twins.c")
	// The last byte of the merged call is just before the mark's nop.
	locs, err := symbol.New(nil).AppendELF(nil, p.module(), p.mark(30)-2)
	if got := spell(locs); got != "chooser twins.c:0" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCPlusPlus(t *testing.T) {
	const open = " < shop::open(int)"
	for cc, pull := range map[string]string{
		"g++":       "pull", // GCC gives it no mangled name
		"g++ -flto": "pull",
		"g++ -gsplit-dwarf -fdebug-types-section": "pull",
		"clang-19 -c -o prog.o":                   "pull()",
	} {
		t.Run(cc, func(t *testing.T) {
			t.Parallel()
			script := cc + " -g -O1 -o prog objects.cc"
			if strings.HasPrefix(cc, "clang") {
				script = cc + " -g -O1 objects.cc; gcc -o prog prog.o"
			}
			p := build(t, script)
			p.wantLines(marks{
				40: "shop::Till<int>::ring(int)" + open,
				41: "shop::(anonymous namespace)::Drawer::" + pull + open,
				42: "shop::count(long)",
			})
			p.check(p.module(), &symbol.Options{Names: symbol.Short}, marks{40: "shop::Till::ring < shop::open"}, true)
			p.check(p.module(), &symbol.Options{Names: symbol.Mangled, NoLines: true}, marks{40: "_ZN4shop4openEi"}, false)
			locs, _ := symbol.New(nil).AppendELF(nil, p.module(), p.mark(43))
			if got := spell(locs); !strings.HasPrefix(got, "shop::open(int)::") || !strings.Contains(got, "::operator()(int) const "+sourceLine(t, "MARK(43)")) {
				t.Errorf("the lambda is %s", got)
			}
		})
	}
}

func TestRust(t *testing.T) {
	for _, flags := range []string{"", "-C symbol-mangling-version=v0"} {
		p := build(t, "rustc --crate-name demo -O -g -C panic=abort -C link-arg=-lc -o prog demo.rs "+flags)
		p.wantLines(marks{50: "demo::shop::tally < demo::shop::open", 51: "demo::shop::open", 52: "main"})
	}
}

func TestSymbolsOfEveryShape(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			p := build(t, "echo 'V2 { global: *; };' > versions; "+target.Triple+"-gcc -shared -Wa,-L -Wl,--discard-none,--version-script=versions -o prog labels.S")
			p.wantNames(marks{60: "large", 61: "small", 62: "large", 63: "sizeless", 64: "dispatch", 65: "api", 66: "promoted"})

			testenv.Run(t, p.dir, target.Tool(t, "strip"), "prog")
			p.wantNames(marks{60: "large", 65: "api"})
			if err := p.wantError(66, ""); !errors.Is(err, symbol.ErrNotFound) {
				t.Errorf("in a gap of a stripped library the error is %v", err)
			}
		})
	}
}

func TestDamagedUnitKeepsItsNames(t *testing.T) {
	p := build(t, "gcc -g -O2 -o prog main.c other.c")
	f, err := elf.Open(p.path("prog"))
	if err != nil {
		t.Fatal(err)
	}
	version := f.Section(".debug_info").Offset + 4
	data, err := os.ReadFile(p.path("prog"))
	data[version] = 99
	if errors.Join(err, f.Close(), os.WriteFile(p.path("prog"), data, 0o600)) != nil {
		t.Fatal("cannot damage the program")
	}
	_ = p.wantError(3, "worker", p.path("prog"), "unit at 0x0", "version is 99")
	p.wantLines(marks{6: basic[6], 7: basic[7]})
}
