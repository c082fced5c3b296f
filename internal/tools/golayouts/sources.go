package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
)

// sources type-checks the declarations of one toolchain's packages, for one
// architecture. Its questions give zero for what they cannot answer, and add to err.
type sources struct {
	context  build.Context
	files    *token.FileSet
	packages map[string]*types.Package
	info     types.Info
	err      error
}

func newSources(root, arch string) *sources {
	return &sources{
		context:  build.Context{GOROOT: root, GOOS: "linux", GOARCH: arch, Compiler: "gc", ReleaseTags: build.Default.ReleaseTags},
		files:    token.NewFileSet(),
		packages: map[string]*types.Package{"unsafe": types.Unsafe},
		info:     types.Info{Types: map[ast.Expr]types.TypeAndValue{}, InitOrder: []*types.Initializer{}},
	}
}

// Import implements types.Importer. A later release may use a later language than
// this checker knows, so errors are let pass, and offset refuses a type that has one.
func (s *sources) Import(path string) (*types.Package, error) {
	if pkg := s.packages[path]; pkg != nil {
		return pkg, nil
	}
	dir := filepath.Join(s.context.GOROOT, "src", path)
	listing, err := s.context.ImportDir(dir, 0)
	if err != nil {
		return nil, err
	}
	var files []*ast.File
	for _, name := range listing.GoFiles {
		file, err := parser.ParseFile(s.files, filepath.Join(dir, name), nil, parser.SkipObjectResolution)
		if file == nil {
			return nil, err
		}
		files = append(files, file)
	}
	config := types.Config{Importer: s, IgnoreFuncBodies: true, Sizes: s.sizes(), Error: func(error) {}}
	s.packages[path], _ = config.Check(path, s.files, files, &s.info)
	return s.packages[path], nil
}

func (s *sources) sizes() types.Sizes { return types.SizesFor("gc", s.context.GOARCH) }

func (s *sources) failf(format string, args ...any) {
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
}

// lookup returns a declaration of a package, or nil.
func (s *sources) lookup(path, name string) types.Object {
	pkg, err := s.Import(path)
	if err != nil {
		s.failf("%w", err)
		return nil
	}
	return pkg.Scope().Lookup(name)
}

// find returns the offset of a field such as "g.sched.sp", if there is one.
func (s *sources) find(path, selector string) (offset int64, ok bool) {
	names := strings.Split(selector, ".")
	object := s.lookup(path, names[0])
	for _, name := range names[1:] {
		if object == nil {
			return 0, false
		}
		structure, isStruct := object.Type().Underlying().(*types.Struct)
		if !isStruct {
			return 0, false
		}
		object = nil
		var upTo []*types.Var
		for field := range structure.Fields() {
			if strings.Contains(field.Type().Underlying().String(), "invalid type") {
				s.failf("%s comes after %s, whose type is not known", selector, field.Name())
			}
			upTo = append(upTo, field)
			if field.Name() == name {
				object = field
				offset += s.sizes().Offsetsof(upTo)[len(upTo)-1]
				break
			}
		}
	}
	return offset, object != nil
}

// offset is find for a field that must exist.
func (s *sources) offset(path, selector string) int64 {
	offset, ok := s.find(path, selector)
	if !ok {
		s.failf("%s has no %s", path, selector)
	}
	return offset
}

// constant returns an integer constant, or 0 if there is none.
func (s *sources) constant(path, name string) int64 {
	c, ok := s.lookup(path, name).(*types.Const)
	if !ok {
		return 0
	}
	value, _ := constant.Int64Val(c.Val())
	return value
}

// strings returns the elements of one of the runtime's arrays, whose literal has keys.
func (s *sources) strings(name string) (elements []string) {
	variable := s.lookup("runtime", name)
	// The runtime imports all the rest, so it was the last to be checked.
	for _, initializer := range s.info.InitOrder {
		literal, ok := initializer.Rhs.(*ast.CompositeLit)
		if !ok || initializer.Lhs[0] != variable {
			continue
		}
		elements = make([]string, variable.Type().(*types.Array).Len())
		for _, element := range literal.Elts {
			pair := element.(*ast.KeyValueExpr)
			index, _ := constant.Int64Val(s.info.Types[pair.Key].Value)
			elements[index] = constant.StringVal(s.info.Types[pair.Value].Value)
		}
		return elements
	}
	s.failf("the runtime has no %s", name)
	return nil
}
