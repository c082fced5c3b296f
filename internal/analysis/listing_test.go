package analysis_test

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/analysis"
	"example.com/unspool/internal/frame"
	"example.com/unspool/internal/object"
	"example.com/unspool/internal/testenv"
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
			use(t, program, func(a *analysis.Analyzer) {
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

func use(t testing.TB, path string, fn func(*analysis.Analyzer)) {
	store := object.NewStore([]string{}, -1)
	defer store.Close()
	err := store.Handle(object.Ref{Path: path}).Use(func(o *object.Object) error {
		a, err := analysis.NewOf(o, analysis.UseSymbols)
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
func describe(a *analysis.Analyzer, arch machine.Arch, addr uint64, like string) string {
	var rule frame.Rule
	switch {
	case !a.Rule(&rule, addr):
		return "none"
	case rule.Outermost:
		return "outermost"
	}
	text := fmt.Sprintf("%s%+d", arch.RegName(rule.CFA.Reg), rule.CFA.Offset)
	for _, field := range strings.Fields(like)[1:] {
		name, _, _ := strings.Cut(field, "=")
		loc := rule.Return
		if reg, _ := arch.Reg(name); name != "ra" {
			loc = rule.Regs[reg]
		}
		text += " " + name + "=" + map[frame.Kind]string{
			frame.Default: "same", frame.Lost: "lost", frame.AtCFA: fmt.Sprint(loc.Offset), frame.RegPlus: arch.RegName(loc.Reg),
		}[loc.Kind]
	}
	return text
}
