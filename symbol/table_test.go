package symbol_test

import (
	"fmt"
	"io"
	"log"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/symbol"
)

func ExampleReadPerfMap() {
	table, err := symbol.ReadPerfMap(strings.NewReader("7f3a10 40 JS:*render app.js:12\n"))
	if err != nil {
		log.Fatal(err)
	}
	locations, _ := table.Resolve(nil, 0x7f3a18)
	fmt.Printf("%s+%d\n", locations[0].Function, locations[0].Offset)
	// Output: JS:*render app.js:12+8
}

// tableName returns "NAME+OFFSET", or "" if nothing covers addr.
func tableName(table *symbol.Table, addr uint64) string {
	locations, _ := table.Resolve(nil, addr)
	if len(locations) == 0 {
		return ""
	}
	return fmt.Sprintf("%s+%d", locations[0].Function, locations[0].Offset)
}

const tablePerfMap = `1a00 20 long Main.run(int, long)
1b00 100 old
1b40 10 new
1c00 0 empty
1d00 8 last
`

const tableKallsyms = `0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T __startup
ffffffff81000000 T _text
ffffffff81000040 t __local_alias
ffffffff81000040 W weak_alias
ffffffff81000040 T schedule
ffffffff81000050 t $x
ffffffff81000100 T _etext
ffffffff82000000 D jiffies
ffffffffc0100000 t xfs_last	[xfs]
ffffffffc0000000 t ext4_read	[ext4]
`

func TestTableInEveryForm(t *testing.T) {
	numbers := regexp.MustCompile(`(?m)^([0-9a-f]+) (\S+) `)
	forms := map[string]func(string) string{
		"clean":           func(s string) string { return s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"byte order mark": func(s string) string { return "\ufeff" + s },
		"blank lines":     func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n \n") },
		"upper case":      func(s string) string { return regexp.MustCompile(`(?m)^\S+`).ReplaceAllStringFunc(s, strings.ToUpper) },
		"extra spaces": func(s string) string {
			return strings.ReplaceAll(numbers.ReplaceAllString(s, "  $1 \t $2   "), "\n", " \n")
		},
		"0x":              func(s string) string { return numbers.ReplaceAllString(s, "0x$1 $2 ") },
		"no last newline": strings.TrimSpace,
		"unfinished line": func(s string) string { return s + "ffffffffc020" },
	}
	for _, kind := range []struct {
		read func(io.Reader) (*symbol.Table, error)
		text string
		want map[uint64]string
	}{
		{symbol.ReadPerfMap, tablePerfMap, map[uint64]string{
			0x19ff: "", 0x1a00: "long Main.run(int, long)+0", 0x1a20: "", 0x1b3f: "old+63", 0x1b4f: "new+15", 0x1b50: "old+80", 0x1c00: "", 0x1d07: "last+7"}},
		{symbol.ReadKallsyms, tableKallsyms, map[uint64]string{
			8: "", 0xffffffff81000001: "__startup+1", 0xffffffff810000ff: "schedule+191", 0xffffffff81000100: "", 0xffffffff82000000: "",
			0xffffffffc0000010: "ext4_read+16", 0xffffffffc00f0000: "", 0xffffffffc0100002: "xfs_last+2"}},
	} {
		for name, form := range forms {
			table, err := kind.read(strings.NewReader(form(kind.text)))
			if err != nil {
				t.Errorf("%s: %v", name, err)
			}
			for addr, want := range kind.want {
				if got := tableName(table, addr); got != want {
					t.Errorf("%s: %#x is %q, want %q", name, addr, got, want)
				}
			}
		}
	}
}

func TestTableErrors(t *testing.T) {
	table, err := symbol.ReadPerfMap(strings.NewReader("10 10 a\nof a regular expression/\n20 10 b\n"))
	if err == nil || !strings.Contains(err.Error(), "line 2: want START SIZE NAME") || tableName(table, 0x20) != "b+0" {
		t.Errorf("a bad line: got %q, %v", tableName(table, 0x20), err)
	}
	if _, err := symbol.ReadPerfMap(strings.NewReader("10 10 " + strings.Repeat("n", 1<<20))); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("a long line: got %v", err)
	}
	if _, err := symbol.ReadKallsyms(strings.NewReader("")); err == nil {
		t.Error("no error for an empty kallsyms")
	}
	hidden := regexp.MustCompile(`(?m)^\S+`).ReplaceAllString(tableKallsyms, "0000000000000000")
	if table, err := symbol.ReadKallsyms(strings.NewReader(hidden)); err == nil || !strings.Contains(err.Error(), "kptr_restrict") || tableName(table, 0) != "" {
		t.Errorf("hidden addresses: got %v", err)
	}
}

func TestPerfMapAgainstPlainArray(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		var want [140]string
		for i := range rapid.IntRange(0, 20).Draw(t, "lines") {
			start, size := rapid.IntRange(0, 100).Draw(t, "start"), rapid.IntRange(0, 30).Draw(t, "size")
			fmt.Fprintf(&text, "%x %x f%d\n", start, size, i)
			for offset := range size {
				want[start+offset] = fmt.Sprintf("f%d+%d", i, offset)
			}
		}
		table, err := symbol.ReadPerfMap(strings.NewReader(text.String()))
		for addr := range want {
			if got := tableName(table, uint64(addr)); got != want[addr] || err != nil {
				t.Fatalf("%#x is %q, %v; want %q", addr, got, err, want[addr])
			}
		}
	})
}

func FuzzTable(f *testing.F) {
	f.Add(tablePerfMap, uint64(0x1b50))
	f.Add(tableKallsyms, uint64(0xffffffff81000050))
	f.Fuzz(func(t *testing.T, text string, addr uint64) {
		for _, read := range []func(io.Reader) (*symbol.Table, error){symbol.ReadPerfMap, symbol.ReadKallsyms} {
			table, _ := read(strings.NewReader(text))
			locations, _ := table.Resolve(nil, addr)
			for _, l := range locations {
				if l.Function == "" || !strings.Contains(text, l.Function) || l.Offset > addr {
					t.Errorf("%#x is %+v", addr, l)
				}
			}
		}
	})
}
