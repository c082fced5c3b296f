package objfile

import (
	"iter"
	"path/filepath"
	"strings"
	"sync"
)

// splitFiles remembers the .dwo and .dwp files that were looked for, since every
// unit of a program asks for the same packages.
type splitFiles struct {
	mu    sync.Mutex
	files map[rootedPath]*ELF // nil for one that is not there
}

// Split yields the files that may hold a unit of split DWARF, given its
// DW_AT_dwo_name and DW_AT_comp_dir. The caller checks the unit's ID.
func (o *OpenModule) Split(name, compDir string) iter.Seq[*ELF] {
	return func(yield func(*ELF) bool) {
		for _, p := range o.splitPaths(name, compDir) {
			f := o.splitFile(p)
			if f != nil && !yield(f) {
				return
			}
		}
	}
}

// splitPaths lists the packages (.dwp) beside the program and its debug file, and
// then the unit's own file (.dwo) where it was compiled and beside the program.
func (o *OpenModule) splitPaths(name, compDir string) []rootedPath {
	main := o.Main.location
	if main.path == "" {
		return nil
	}
	root, dir := main.root, main.realDir()
	paths := []rootedPath{
		main.withSuffix(".dwp"),
		under(root, dir, filepath.Base(main.path)+".dwp"), // differs if the program is a link
	}
	if withDWARF, _ := o.DWARF(); withDWARF != nil && withDWARF != o.Main {
		debugFile := withDWARF.location
		stem := rootedPath{debugFile.root, strings.TrimSuffix(debugFile.path, ".debug")}
		paths = append(paths, stem.withSuffix(".dwp"), debugFile.withSuffix(".dwp"))
	}
	if strings.HasPrefix(name, "/") {
		paths = append(paths, rootedPath{root, name})
	} else {
		paths = append(paths, under(root, compDir, name), under(root, dir, name))
	}
	return append(paths, under(root, dir, filepath.Base(name)))
}

// splitFile returns the ELF file at p, or nil.
func (o *OpenModule) splitFile(p rootedPath) *ELF {
	o.splits.mu.Lock()
	defer o.splits.mu.Unlock()
	if f, tried := o.splits.files[p]; tried {
		return f
	}
	acceptAny := func(*ELF) error { return nil }
	f, _ := o.openRelated(p, acceptAny) // a file that cannot be read counts as absent
	if o.splits.files == nil {
		o.splits.files = map[rootedPath]*ELF{}
	}
	o.splits.files[p] = f
	return f
}
