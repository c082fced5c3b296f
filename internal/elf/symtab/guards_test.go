package symtab

import (
	"debug/elf"
	"slices"
	"strings"
	"testing"
)

func wantError(t *testing.T, data []byte, want string) {
	t.Helper()
	if err := useImage(data, func(*Table) {}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func wantNoSymbols(t *testing.T, data []byte) {
	t.Helper()
	withImage(t, data, func(table *Table) {
		if got := slices.Collect(table.All()); len(got) != 0 {
			t.Errorf("got %+v, want no symbols", got)
		}
	})
}

func TestNamesComeOnlyFromAStringTable(t *testing.T) {
	const shLink = 40
	data := image(fn("f", textStart, 8))
	le.PutUint32(data[sectionHeaderAt(symtabIndex)+shLink:], symtabIndex)
	wantError(t, data, "no string table")
}

func TestNameOutsideTheStringTableIsNoSymbol(t *testing.T) {
	data := image(fn("f", textStart, 8))
	le.PutUint32(data[sectionHeaderAt(sectionCount)+elf.Sym64Size:], 1000) // st_name of the first symbol
	wantNoSymbols(t, data)
}

func TestSymbolEndsWithTheCode(t *testing.T) {
	withImage(t, image(fn("f", textStart, 1<<20)), func(table *Table) {
		wantName(t, table, finiEnd-1, "f")
		wantName(t, table, dataStart, "")
	})
}

func TestEndlessNameIsCut(t *testing.T) {
	withImage(t, image(fn(strings.Repeat("x", maxNameBytes+1), textStart, 8)), func(table *Table) {
		if got, _ := table.Lookup(textStart); len(got.Name) != maxNameBytes {
			t.Errorf("the name has %d bytes", len(got.Name))
		}
	})
}

func TestOnlyANumberMakesAnLLVMSuffix(t *testing.T) {
	withImage(t, image(fn("pkg.llvm.3d", textStart, 8)), func(table *Table) { wantName(t, table, textStart, "pkg.llvm.3d") })
}

func TestOnlyALocalFunctionHasASourceFile(t *testing.T) {
	file := func(name string) sym { return fn(name, 0, 0).as(elf.STT_FILE).local().in(uint16(elf.SHN_ABS)) }
	data := image(
		file("a.c"), fn("in_a", 0x1000, 8).local(),
		file("b.c"), fn("in_b", 0x1010, 8).local(), fn("last", textEnd-8, 0).local(),
		fn("global", 0x1020, 8),
	)
	withImage(t, data, func(table *Table) {
		for addr, want := range map[uint64]string{0x1000: "a.c", 0x1008: "", 0x1010: "b.c", 0x1020: "", textEnd - 1: "b.c", textEnd: ""} {
			if got := table.SourceFile(addr); got != want {
				t.Errorf("SourceFile(%#x) = %q, want %q", addr, got, want)
			}
		}
	})
}

func stubImage(example string) []byte {
	return sectionlessImage(stubExamples[example].machine, stubExamples[example].code)
}

func TestDamagedHashTableIsAnError(t *testing.T) {
	for field, at := range map[string]int{"buckets": hashAt, "first hashed symbol": hashAt + 4} {
		t.Run(field, func(t *testing.T) {
			data := stubImage("arm64")
			le.PutUint32(data[at:], 1000)
			wantError(t, data, "hash table")
		})
	}
}

func TestLazyStubWithNoRelocationHasNoName(t *testing.T) {
	data := stubImage("x86-64 lazy half")
	data[stubStart+5] = 1 // push $1, where only relocation 0 exists
	wantNoSymbols(t, data)
}

// With no section headers all code is searched for stubs, and a function that
// ends in "jmp *puts@GOTPCREL(%rip)" looks like one.
func TestTailCallThroughTheGOTIsNoStub(t *testing.T) {
	const dynSize, jmprelEntry = 16, 4
	data := stubImage("x86-64 bnd")
	le.PutUint64(data[dynamicAt+dynSize*jmprelEntry:], uint64(elf.DT_RELA)) //nolint:misspell // the name in the gABI
	le.PutUint64(data[dynamicAt+dynSize*(jmprelEntry+1):], uint64(elf.DT_RELASZ))
	le.PutUint32(data[hashAt+4:], 2) // count the import
	wantNoSymbols(t, data)
}
