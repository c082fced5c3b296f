package sourceline_test

import (
	"debug/dwarf"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
)

func openELF(t *testing.T, path string) elfSections {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return elfSections{f}
}

func newTable(t *testing.T, s sourceline.Sections, opts *sourceline.Options) module.Resolver {
	table, err := sourceline.New(s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestFixtures(t *testing.T) {
	for _, f := range testbins.All(t) {
		if !f.Lines {
			if _, err := sourceline.New(openELF(t, f.Program), nil); err == nil {
				t.Errorf("%s has no DWARF, and New gave no error", f)
			}
			continue
		}
		table := newTable(t, openELF(t, f.Program), nil)
		var locs []sourceline.Location
		for _, want := range f.Frames {
			if want.File == "" {
				continue
			}
			if addr := want.PC - f.Bias; len(locs) == 0 {
				if !want.Exact {
					addr--
				}
				locs, _ = table.Resolve(nil, addr)
			}
			if len(locs) == 0 {
				t.Fatalf("%s: nothing for %+v", f, want)
			}
			if l := locs[0]; l.Function != want.Function || path.Base(l.File) != path.Base(want.File) || l.Line != want.Line || l.Inlined != want.Inlined {
				t.Errorf("%s: got %+v, want %+v", f, l, want)
			}
			locs = locs[1:]
		}
	}
}

func TestEveryRowAgainstTheStandardLibrary(t *testing.T) {
	checked := 0
	for _, f := range testbins.All(t) {
		if !f.Lines {
			continue
		}
		file := openELF(t, f.Program)
		table := newTable(t, file, nil)
		rows := rowsOf(t, file.File)
		for i, row := range rows {
			if row.EndSequence || rows[i+1].Address == row.Address {
				continue
			}
			checked++
			locs, err := table.Resolve(nil, rows[i+1].Address-1)
			if len(locs) == 0 || err != nil {
				t.Fatalf("%s: nothing for %+v: %v", f, row, err)
			}
			if l := locs[0]; path.Base(l.File) != path.Base(row.File.Name) || l.Line != row.Line || l.Column != row.Column || l.Discriminator != row.Discriminator {
				t.Errorf("%s: got %+v, want %+v", f, l, row)
			}
		}
	}
	if checked < 100 {
		t.Errorf("checked only %d rows", checked)
	}
}

func rowsOf(t *testing.T, f *elf.File) (rows []dwarf.LineEntry) {
	data, err := f.DWARF()
	if err != nil {
		t.Fatal(err)
	}
	for r := data.Reader(); ; r.SkipChildren() {
		unit, _ := r.Next()
		if unit == nil {
			return rows
		}
		lines, _ := data.LineReader(unit)
		for row := (dwarf.LineEntry{}); lines != nil && lines.Next(&row) == nil; {
			rows = append(rows, row)
		}
	}
}

func TestRepeatedLookupAllocatesNothing(t *testing.T) {
	f := testbins.Get(t, machine.ARM64, "calls-clang")
	table, locs := newTable(t, openELF(t, f.Program), nil), make([]sourceline.Location, 0, 3)
	if n := testing.AllocsPerRun(10, func() { locs, _ = table.Resolve(locs[:0], f.Frames[1].PC-f.Bias-1) }); n != 0 || len(locs) != 3 {
		t.Errorf("%v allocations for %d locations", n, len(locs))
	}
}

func TestSplitAndSupplement(t *testing.T) {
	testenv.Tool(t, "g++")
	testenv.Tool(t, "dwz")
	dir := t.TempDir()
	source := "namespace ns { struct box { int get(); }; int box::get() { return 1; } }\nint main() {}\n"
	if err := os.WriteFile(filepath.Join(dir, "a.cc"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, "sh", "-ec", "g++ -g -gsplit-dwarf -o split a.cc; g++ -g -o shrunk a.cc; cp shrunk twin; dwz -m shared shrunk twin")
	for name, opts := range map[string]*sourceline.Options{
		"shrunk": {Supplement: openELF(t, filepath.Join(dir, "shared"))},
		"split": {Split: func(name, compDir string, _ uint64) (sourceline.Sections, error) {
			return openELF(t, filepath.Join(compDir, name)), nil
		}},
	} {
		const linkage = "_ZN2ns3box3getEv"
		file := openELF(t, filepath.Join(dir, name))
		symbols, _ := file.Symbols()
		addr := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == linkage })].Value + 1
		locs, err := newTable(t, file, opts).Resolve(nil, addr)
		if len(locs) != 1 || locs[0].Function != "ns::box::get" || locs[0].Linkage != linkage || locs[0].Offset != 1 || err != nil {
			t.Errorf("%s: got %+v, %v", name, locs, err)
		}
		locs, err = newTable(t, file, nil).Resolve(nil, addr)
		if len(locs) != 1 || locs[0].Line != 1 || !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s without its other file: got %+v, %v", name, locs, err)
		}
	}
}
