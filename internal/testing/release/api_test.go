package release

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

var record = flag.Bool("record", false, "add what is newly exported to api.txt")

// TestAPI holds the exported API against api.txt, which has a line for each fact
// that a program may rely on. A released line is never removed or changed.
func TestAPI(t *testing.T) {
	exports := goList(t, "{{.Export}}", append([]string{"-export", "-deps"}, publicPackages()...)...)
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var now []string
	for _, path := range publicPackages() {
		pkg, err := packages.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		now = append(now, describe(pkg)...)
	}
	slices.Sort(now)

	path := filepath.Join(testenv.Root(t), "api.txt")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(now, line) {
			t.Errorf("gone or changed, which breaks users: %s", line)
		}
	}
	for _, line := range now {
		if strings.Contains(line, "/internal/") {
			t.Errorf("an internal type shows: %s", line)
		} else if !*record && !slices.Contains(recorded, line) {
			t.Errorf("newly exported; if it is to last, rerun with -record: %s", line)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(path, []byte(strings.Join(now, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

func describe(pkg *types.Package) (lines []string) {
	qualifier := func(p *types.Package) string {
		if p == pkg {
			return ""
		} else if strings.Contains(p.Path(), "/internal/") {
			return p.Path()
		}
		return p.Name()
	}
	show := func(t types.Type) string { return types.TypeString(withoutParameterNames(t), qualifier) }
	add := func(format string, args ...any) { lines = append(lines, pkg.Name()+": "+fmt.Sprintf(format, args...)) }
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch obj := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("const %s %s = %s", name, show(obj.Type()), obj.Val().ExactString())
		case *types.Var:
			add("var %s %s", name, show(obj.Type()))
		case *types.Func:
			add("func %s%s", name, strings.TrimPrefix(show(obj.Type()), "func"))
		case *types.TypeName:
			named, ok := obj.Type().(*types.Named)
			if !ok {
				add("type %s = %s", name, show(types.Unalias(obj.Type())))
				continue
			}
			for m := range named.Methods() {
				if m.Exported() {
					add("method (%s) %s%s", show(m.Signature().Recv().Type()), m.Name(), strings.TrimPrefix(show(m.Type()), "func"))
				}
			}
			s, ok := named.Underlying().(*types.Struct)
			if !ok {
				add("type %s %s", name, show(named.Underlying()))
				continue
			}
			add("type %s struct", name)
			if types.Comparable(named) { // Programs use such a struct with == and as a map key.
				add("comparable %s", name)
			}
			for f := range s.Fields() {
				if f.Exported() {
					add("field %s.%s %s", name, f.Name(), show(f.Type()))
				}
			}
		}
	}
	return lines
}

func withoutParameterNames(t types.Type) types.Type {
	sig, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, unnamed(sig.Params()), unnamed(sig.Results()), sig.Variadic())
}
