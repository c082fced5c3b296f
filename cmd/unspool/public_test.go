package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// A declaration is a function, type, variable or constant of this package.
type declaration struct {
	node     ast.Node
	internal map[string]bool // the names of the internal packages that its file imports
}

// declarations returns this package's by name. Methods stand under their type's.
func declarations(t *testing.T) map[string][]declaration {
	byName := map[string][]declaration{}
	paths, _ := filepath.Glob("*.go")
	for _, name := range paths {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		must(t, err)
		internal := map[string]bool{}
		for _, spec := range file.Imports {
			importPath := strings.Trim(spec.Path.Value, `"`)
			name := path.Base(importPath)
			if spec.Name != nil {
				name = spec.Name.Name
			}
			internal[name] = strings.Contains(importPath, "/internal/")
		}
		for _, decl := range file.Decls {
			for _, name := range declaredNames(decl) {
				byName[name] = append(byName[name], declaration{decl, internal})
			}
		}
	}
	return byName
}

func declaredNames(decl ast.Decl) (names []string) {
	if fn, ok := decl.(*ast.FuncDecl); ok {
		if fn.Recv == nil {
			return []string{fn.Name.Name}
		}
		for node := range ast.Preorder(fn.Recv.List[0].Type) {
			if ident, ok := node.(*ast.Ident); ok {
				return []string{ident.Name}
			}
		}
	}
	for _, spec := range decl.(*ast.GenDecl).Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			names = append(names, spec.Name.Name)
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				names = append(names, name.Name)
			}
		}
	}
	return names
}

// Whatever "unspool stack" can do, a program that imports the library can.
func TestStackUsesOnlyThePublicAPI(t *testing.T) {
	byName := declarations(t)
	internalUses := func(start string) (uses []string) {
		seen := map[string]bool{start: true}
		for worklist := []string{start}; len(worklist) > 0; worklist = worklist[1:] {
			for _, decl := range byName[worklist[0]] {
				for node := range ast.Preorder(decl.node) {
					ident, ok := node.(*ast.Ident)
					switch {
					case !ok:
					case decl.internal[ident.Name]:
						uses = append(uses, worklist[0]+" uses "+ident.Name)
					case !seen[ident.Name]:
						seen[ident.Name] = true
						worklist = append(worklist, ident.Name)
					}
				}
			}
		}
		return uses
	}
	if uses := internalUses("runStack"); len(uses) > 0 {
		t.Errorf("stack reaches internal packages: %v", uses)
	}
	if len(internalUses("runAddr2line")) == 0 {
		t.Error("the search misses that addr2line uses an internal package")
	}
}
