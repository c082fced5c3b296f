package codeflow_test

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// The listings hold what no recording can: threads, and code that a program does
// not come back from. A line's comment gives its rule as "outermost", as "none",
// or as the CFA and then any of NAME=OFFSET (from the CFA), NAME=REGISTER,
// NAME=same and NAME=lost.
func TestListings(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			lines, program, addrs := assemble(t, target)
			use(t, program, func(a *codeflow.Analyzer) {
				for i, line := range lines {
					if _, want, ok := strings.Cut(line, "// => "); ok {
						if got := describe(a, target.Arch, addrs[i], want); got != want {
							t.Errorf("line %d: got %s:\n%s", i+1, got, line)
						}
					}
				}
			})
		})
	}
}

// assemble links a listing, and returns the address of each line. The program
// keeps only symbols that have a size.
func assemble(t *testing.T, target testenv.Target) (lines []string, program string, addrs map[int]uint64) {
	text, err := os.ReadFile(filepath.Join("testdata", target.Arch.String()+".s"))
	if err != nil {
		t.Fatal(err)
	}
	lines, addrs = strings.Split(string(text), "\n"), map[int]uint64{}
	var labelled strings.Builder
	for i, line := range lines {
		if strings.Contains(line, "// => ") {
			fmt.Fprintf(&labelled, "line%d:\n", i)
		}
		fmt.Fprintln(&labelled, line)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "listing.S"), []byte(labelled.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, target.Tool(t, "gcc"), "-static", "-nostdlib", "-o", "labelled", "listing.S")
	testenv.Run(t, dir, target.Tool(t, "strip"), "--keep-symbol=foreign", "--keep-symbol=endless", "-o", "program", "labelled")
	file, err := elf.Open(filepath.Join(dir, "labelled"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	symbols, _ := file.Symbols()
	for _, s := range symbols {
		var i int
		if _, err := fmt.Sscanf(s.Name, "line%d", &i); err == nil {
			addrs[i] = s.Value
		}
	}
	if len(addrs) == 0 {
		t.Fatal("the listing states no rules")
	}
	return lines, filepath.Join(dir, "program"), addrs
}

func use(t testing.TB, path string, fn func(*codeflow.Analyzer)) {
	store := objfile.NewStore([]string{}, -1)
	defer store.Close()
	err := store.Handle(objfile.Ref{Path: path}).Use(func(o *objfile.OpenModule) error {
		a, err := codeflow.NewOf(o, codeflow.UseSymbols)
		if err == nil {
			fn(a)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// describe writes the rule for addr, with the names that like has.
func describe(a *codeflow.Analyzer, arch machine.Arch, addr uint64, like string) string {
	var frameRule rule.Rule
	switch {
	case !a.Rule(&frameRule, addr):
		return "none"
	case frameRule.Outermost:
		return "outermost"
	}
	text := fmt.Sprintf("%s%+d", arch.RegName(frameRule.CFA.Reg), frameRule.CFA.Offset)
	for _, field := range strings.Fields(like)[1:] {
		name, _, _ := strings.Cut(field, "=")
		loc := frameRule.Return
		if reg, _ := arch.Reg(name); name != "ra" {
			loc = frameRule.Regs[reg]
		}
		text += " " + name + "=" + map[rule.Kind]string{
			rule.Default: "same", rule.Lost: "lost", rule.AtCFA: fmt.Sprint(loc.Offset), rule.RegPlus: arch.RegName(loc.Reg),
		}[loc.Kind]
	}
	return text
}
