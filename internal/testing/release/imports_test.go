package release

import (
	"path"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

const modulePath = "example.com/unspool"

// layers lists the public packages. Each may import only those of a later layer.
var layers = [][]string{
	{".", "doctor", "symbolize"},
	{"capture"},
	{"unwind", "symbol", "module/debuginfod"},
	{"module", "cfi"},
	{"machine", "sourceline", "cause"},
}

// groups has the directories of internal/ that hold the product, and for each the
// others that its packages may import.
var groups = map[string][]string{
	"addr2line": {"tables", "elf", "lang", "base"},
	"output":    {"stacks", "tables", "elf", "base"},
	"stacks":    {"source", "lang", "tables", "elf", "base"},
	"source":    {"unwinding", "lang", "tables", "elf", "compress", "base"},
	"unwinding": {"tables", "elf", "base"},
	"lang":      {"source", "unwinding", "tables", "elf", "base"},
	// A table compiles its rows to unwinding/rule. A format that has no section
	// of its own needs elf/objfile to be found, and elf/elfcfi finds the CFI.
	"tables":   {"unwinding", "lang", "elf", "base"},
	"elf":      {"tables", "unwinding", "lang", "compress", "base"},
	"compress": {"base"},
	"base":     {},
}

// scaffolding has the directories of internal/ that no product code may import.
var scaffolding = []string{"testbins", "testing", "tools"}

// goList returns, for each package, what a template of "go list" gives.
func goList(t *testing.T, template string, args ...string) map[string]string {
	results := map[string]string{}
	argv := append([]string{"go", "list", "-f", "{{.ImportPath}} " + template}, args...)
	for line := range strings.Lines(testenv.Run(t, testenv.Root(t), argv...)) {
		path, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		results[path] = value
	}
	return results
}

func importPaths(names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, path.Join(modulePath, name))
	}
	return paths
}

func publicPackages() []string { return importPaths(slices.Concat(layers...)) }

// groupOf returns the directory of internal/ that holds a package, if any does.
func groupOf(importPath string) string {
	rest, ok := strings.CutPrefix(importPath, modulePath+"/internal/")
	if !ok {
		return ""
	}
	group, _, _ := strings.Cut(rest, "/")
	return group
}

func TestPublicImportsPointOneWay(t *testing.T) {
	deps := goList(t, `{{join .Deps " "}}`, "./...")
	for i, layer := range layers {
		for _, pkg := range importPaths(layer) {
			banned := []string{"os/exec", "github.com/spf13/pflag", "testing"}
			if pkg != modulePath+"/module/debuginfod" { // Package net may use cgo.
				banned = append(banned, "net", "net/http", "runtime/cgo")
			}
			if i > 0 { // Only the output formats need it, and it is slow to initialize.
				banned = append(banned, "github.com/google/pprof/profile")
			}
			banned = append(banned, importPaths(slices.Concat(layers[:i+1]...))...)
			for dep := range strings.FieldsSeq(deps[pkg]) {
				if slices.Contains(banned, dep) {
					t.Errorf("%s depends on %s", pkg, dep)
				}
			}
		}
	}
	for pkg, name := range goList(t, "{{.Name}}", "./...") {
		public := name != "main" && groupOf(pkg) == "" && !strings.Contains(pkg, "/examples/")
		if public && !slices.Contains(publicPackages(), pkg) {
			t.Errorf("%s is public, and in no layer", pkg)
		}
	}
}

func TestInternalImportsFollowTheLayout(t *testing.T) {
	for pkg, imports := range goList(t, `{{join .Imports " "}}`, "./...") {
		from := groupOf(pkg)
		if slices.Contains(scaffolding, from) {
			continue
		}
		allowed, known := groups[from]
		if from != "" && !known {
			t.Errorf("%s is in no group of internal/", pkg)
		}
		for imported := range strings.FieldsSeq(imports) {
			switch to := groupOf(imported); {
			case to == "" || to == from:
			case slices.Contains(scaffolding, to):
				t.Errorf("%s is product, and imports the scaffolding %s", pkg, imported)
			case from != "" && !slices.Contains(allowed, to):
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

func TestExamplesUseOnlyTheExportedAPI(t *testing.T) {
	for path, imports := range goList(t, `{{join .Imports " "}}`, "./examples/...") {
		if strings.Contains(imports, modulePath+"/internal/") {
			t.Errorf("%s imports %s", path, imports)
		}
	}
}
