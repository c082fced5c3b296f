package cfi_test

import (
	"debug/elf"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"example.com/unspool/cfi"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// sections returns the frame tables of an ELF file, as debug/elf reads them.
func sections(t testing.TB, path string, arch machine.Arch) (found []cfi.Section) {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	read := func(name string) ([]byte, uint64) {
		s := f.Section(name)
		if s == nil {
			return nil, 0
		}
		data, err := s.Data()
		if err != nil {
			t.Fatal(err)
		}
		return data, s.Addr
	}
	if data, addr := read(".eh_frame"); data != nil {
		index, indexAddr := read(".eh_frame_hdr")
		found = append(found, cfi.Section{Arch: arch, Data: data, Addr: addr, Index: index, IndexAddr: indexAddr})
	}
	if data, _ := read(".debug_frame"); data != nil {
		found = append(found, cfi.Section{Arch: arch, Format: cfi.DebugFrame, Data: data})
	}
	return found
}

// A printedRow is a row as "readelf -wF" prints it, by column, without the "u" cells.
type printedRow struct {
	start uint64
	cells map[string]string
}

var (
	entryLine = regexp.MustCompile(`^([0-9a-f]+) [0-9a-f]+ [0-9a-f]+ (?:CIE|FDE cie=([0-9a-f]+) pc=([0-9a-f]+)\.\.([0-9a-f]+))`)
	regAlias  = regexp.MustCompile(` \(\w+\)`) // "r5 (rdi)"
)

func hexNumber(s string) uint64 {
	v, _ := strconv.ParseUint(s, 16, 64)
	return v
}

// parseReadelf returns the rows of each FDE that is not empty, by its range.
func parseReadelf(arch machine.Arch, out string) map[[2]uint64][]printedRow {
	cies, fdes := map[string]map[string]string{}, map[[2]uint64][]printedRow{}
	var entry, columns []string
	var span [2]uint64
	for line := range strings.Lines(out) {
		fields := strings.Fields(regAlias.ReplaceAllString(line, ""))
		if m := entryLine.FindStringSubmatch(line); m != nil {
			if entry, span = m, [2]uint64{hexNumber(m[3]), hexNumber(m[4])}; span[0] < span[1] {
				fdes[span] = []printedRow{{span[0], cies[m[2]]}} // an FDE with no instructions prints no row
			}
		} else if len(fields) > 0 && fields[0] == "LOC" {
			columns = fields
		} else if len(fields) > 1 && len(fields[0]) == 16 {
			row := printedRow{hexNumber(fields[0]), map[string]string{}}
			for i, cell := range fields[1:] {
				if cell != "u" {
					row.cells[columnName(arch, columns[i+1])] = cell
				}
			}
			if i := strings.IndexAny(fields[1], "+-"); i > 0 { // the CFA's register
				reg, _ := arch.Reg(fields[1][:i])
				row.cells["CFA"] = strconv.Itoa(int(reg)) + fields[1][i:]
			}
			if rows := fdes[span]; entry[2] == "" {
				cies[entry[1]] = row.cells
			} else if row.start < span[1] && rows[len(rows)-1].start == row.start {
				rows[len(rows)-1] = row
			} else if row.start < span[1] {
				fdes[span] = append(rows, row)
			}
		}
	}
	return fdes
}

// columnName turns a heading of readelf's into "CFA", "ra" or a DWARF number.
func columnName(arch machine.Arch, heading string) string {
	if heading == "CFA" || heading == "ra" {
		return heading
	}
	if n, err := strconv.Atoi(strings.TrimPrefix(heading, "v")); err == nil {
		return strconv.Itoa(64 + n)
	}
	if n, err := strconv.Atoi(strings.TrimPrefix(heading, "fs")); err == nil { // f8, f9, f18-f27
		return strconv.Itoa(32 + 8 + n + 8*min(n/2, 1))
	}
	if reg, ok := arch.Reg(heading); ok {
		return strconv.Itoa(int(reg))
	}
	return heading
}

// printed writes a row in the manner of parseReadelf.
func printed(row *cfi.Row) printedRow {
	cells := map[string]string{"CFA": "exp"}
	if row.CFA.Kind == cfi.ValueReg {
		cells["CFA"] = fmt.Sprintf("%d%+d", row.CFA.Reg, row.CFA.Offset)
	}
	for reg, r := range row.Rules() {
		name := strconv.Itoa(int(reg))
		if reg == row.ReturnReg {
			name = "ra"
		}
		if r.Kind != cfi.Undefined {
			cells[name] = map[cfi.Kind]string{
				cfi.Same: "s", cfi.AtExpr: "exp", cfi.ValueExpr: "vexp", cfi.ValueReg: fmt.Sprintf("r%d", r.Reg),
				cfi.AtOffset: fmt.Sprintf("c%+d", r.Offset), cfi.ValueOffset: fmt.Sprintf("v%+d", r.Offset),
			}[r.Kind]
		}
	}
	return printedRow{row.Start, cells}
}

// agreeWithReadelf holds every row of a file against readelf's, and the row
// that is looked up against the row that is listed.
func agreeWithReadelf(t *testing.T, arch machine.Arch, path string) {
	want := parseReadelf(arch, testenv.Run(t, "", testenv.Tool(t, "readelf"), "-wN", "-wF", path))
	var looked cfi.Row
	rows := 0
	for _, section := range sections(t, path, arch) {
		table := mustNew(section)
		for row, err := range table.Rows() {
			if err != nil {
				t.Fatal(err)
			}
			span, got := [2]uint64{row.FuncStart, row.FuncEnd}, printed(row)
			if len(want[span]) == 0 || want[span][0].start != got.start || !maps.Equal(want[span][0].cells, got.cells) {
				t.Fatalf("at %#x we have %v, and readelf has %v", row.Start, got, want[span])
			}
			want[span] = want[span][1:]
			if len(want[span]) == 0 {
				delete(want, span)
			}
			err := table.Row(&looked, row.End-1)
			if err != nil || looked.Start != row.Start || looked.End != row.End || !maps.Equal(printed(&looked).cells, got.cells) {
				t.Fatalf("Row(%#x) = %v, %v; Rows has %v", row.End-1, printed(&looked), err, got)
			}
			rows++
		}
	}
	if rows == 0 || len(want) > 0 {
		t.Errorf("%d rows agree, and readelf has %d more FDEs", rows, len(want))
	}
	t.Logf("%d rows agree", rows)
}

func TestAgreesWithReadelf(t *testing.T) {
	for _, target := range testenv.Targets {
		for _, library := range []string{"libc.so.6", "libstdc++.so.6"} {
			t.Run(target.Arch.String()+"/"+library, func(t *testing.T) {
				agreeWithReadelf(t, target.Arch, testenv.File(t, filepath.Join(target.LibDir, library), "g++-"+target.Triple))
			})
		}
	}
}

// fixtureSections returns the tables of some of the committed programs.
func fixtureSections(t testing.TB) (found []cfi.Section) {
	for _, f := range testbins.All(t) {
		if f.Tables && f.Lines {
			found = append(found, sections(t, f.Program, f.Arch)...)
		}
	}
	return found
}
