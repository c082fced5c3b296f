package symbol_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// A program is the folder in which a script has built "prog" from testdata.
type program struct {
	t   *testing.T
	dir string
}

var toolsInScripts = regexp.MustCompile(`(\w+-linux-gnu-)?\b(gcc|gdc|gfortran|clang-19|rustc|objcopy|strip|dwz|dwp|llvm-dwp-19|xz)\s|g\+\+\s`)

func build(t *testing.T, script string) program {
	t.Helper()
	testenv.Host(t)
	for _, tool := range toolsInScripts.FindAllString(strings.NewReplacer(".dwp", "", ".dwz", "", ".xz", "").Replace(script), -1) {
		testenv.Tool(t, strings.TrimSpace(tool))
	}
	for flag, linker := range map[string]string{"=lld": "ld.lld-19", "=gold": "ld.gold", "=mold": "mold"} {
		if strings.Contains(script, flag) {
			testenv.Tool(t, linker)
		}
	}
	p := program{t, t.TempDir()}
	if err := os.CopyFS(p.dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, p.dir, "sh", "-ec", script)
	return p
}

func (p program) path(name string) string { return filepath.Join(p.dir, name) }

func open(t testing.TB, ref module.Ref, debugDirs ...string) *module.Module {
	store := module.NewStore(&module.Options{DebugDirs: debugDirs})
	t.Cleanup(func() { _ = store.Close() })
	return store.Module(ref)
}

// module looks for debug files in the folder "debug".
func (p program) module() *module.Module {
	return open(p.t, module.Ref{Path: p.path("prog")}, p.path("debug"))
}

// mark returns the address of the one MARK(n) in the code.
func (p program) mark(n byte) uint64 {
	p.t.Helper()
	f, err := elf.Open(p.path("prog"))
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	text := f.Section(".text")
	code, err := text.Data()
	pattern := []byte{0xf1, 0xe7, 0xd3, n}
	if count := bytes.Count(code, pattern); count != 1 {
		p.t.Fatalf("mark %d is in the code %d times (%v)", n, count, err)
	}
	return text.Addr + uint64(bytes.Index(code, pattern))
}

// sourceLine returns "file:line" for the line in testdata that has text.
func sourceLine(t *testing.T, text string) string {
	t.Helper()
	paths, _ := filepath.Glob("testdata/*.*")
	for _, path := range paths {
		source, _ := os.ReadFile(path)
		if before, _, ok := strings.Cut(string(source), text); ok {
			return fmt.Sprintf("%s:%d", filepath.Base(path), 1+strings.Count(before, "\n"))
		}
	}
	t.Fatalf("no source has %q", text)
	return ""
}

// marks gives for each mark its functions, innermost first, between " < ".
type marks map[byte]string

func spell(locs []symbol.Location) string {
	var parts []string
	for _, l := range locs {
		if l.File != "" {
			l.Function += fmt.Sprintf(" %s:%d", filepath.Base(l.File), l.Line)
		}
		parts = append(parts, l.Function)
	}
	return strings.Join(parts, " < ")
}

var lastIdentifier = regexp.MustCompile(`(\w+)(\([^(]*\))?$`)

// withLines adds to functions the places that the sources give them.
func withLines(t *testing.T, mark byte, functions string) string {
	parts := strings.Split(functions, " < ")
	text := fmt.Sprintf("MARK(%d)", mark)
	for i, function := range parts {
		parts[i] += " " + sourceLine(t, text)
		if match := lastIdentifier.FindStringSubmatch(function); match != nil {
			text = "// calls " + match[1]
		}
	}
	return strings.Join(parts, " < ")
}

func (p program) check(m *module.Module, opts *symbol.Options, want marks, lines bool) {
	p.t.Helper()
	s := symbol.New(opts)
	for mark, functions := range want {
		if lines {
			functions = withLines(p.t, mark, functions)
		}
		locs, err := s.AppendELF(nil, m, p.mark(mark))
		if got := spell(locs); got != functions || err != nil {
			p.t.Errorf("mark %d: got %s, %v; want %s", mark, got, err, functions)
		}
	}
}

func (p program) wantLines(want marks) { p.t.Helper(); p.check(p.module(), nil, want, true) }
func (p program) wantNames(want marks) { p.t.Helper(); p.check(p.module(), nil, want, false) }

// wantError checks what is left at a mark, and that the error has each cause.
func (p program) wantError(mark byte, left string, causes ...string) error {
	p.t.Helper()
	locs, err := symbol.New(nil).AppendELF(nil, p.module(), p.mark(mark))
	if got := spell(locs); got != left {
		p.t.Errorf("mark %d: got %s, want %s", mark, got, left)
	}
	for _, cause := range causes {
		if err == nil || !strings.Contains(err.Error(), cause) {
			p.t.Errorf("mark %d: the error is %v; want %q in it", mark, err, cause)
		}
	}
	return err
}

// basic is the marks of main.c and other.c.
var basic = marks{
	1: "worker", 2: "from_header < worker", 3: "innermost < from_header < worker",
	5: "main", 6: "other", 7: "helper < other",
}
