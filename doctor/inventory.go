package doctor

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/module"
)

// An Inventory is what some files and directories hold.
type Inventory struct {
	// Modules lists the programs and libraries, by name. It also has, with its Err,
	// each file or directory that could not be checked.
	Modules []Module
	// Skipped lists, by path, what might be taken for a program or library and is
	// none, such as an object file, a debug file or a link that leads nowhere.
	Skipped []Skipped
	// OtherFiles counts the remaining files, which are not ELF.
	OtherFiles int
}

// Skipped is an entry of a directory that was not examined.
type Skipped struct {
	Path   string
	Reason string // for people; its wording may change
}

// ExamineFiles examines programs and libraries, and those in directories at any
// depth. They are recognized by their content. Links are followed, and a file that
// several lead to is examined once. Of opts it uses Prepare. Both store and opts may be nil.
//
// The Inventory is never nil. The error joins those of its Modules, so it is nil only
// if everything was checked: a file that is unreadable, damaged or for another
// architecture is an error, and so is a path that gives no program or library.
func ExamineFiles(paths []string, store *module.Store, opts *Options) (*Inventory, error) {
	if store == nil {
		store = module.NewStore(nil)
		defer func() { _ = store.Close() }() // it only reads
	}
	if len(paths) == 0 {
		return &Inventory{}, errors.New("no file or directory to examine")
	}
	x := &fileExaminer{store: store, seen: map[string]verdict{}}
	if opts != nil {
		x.prepare = opts.Prepare
	}
	for _, path := range paths {
		x.examineRoot(path)
	}

	v := &x.inventory
	slices.SortStableFunc(v.Modules, func(a, b Module) int { return cmp.Compare(a.Name, b.Name) })
	for _, path := range slices.Sorted(maps.Keys(x.skipped)) {
		v.Skipped = append(v.Skipped, Skipped{path, x.skipped[path]})
	}
	var errs []error
	for _, m := range v.Modules {
		errs = append(errs, m.Err)
	}
	return v, errors.Join(errs...)
}

// A fileExaminer makes an Inventory.
type fileExaminer struct {
	store     *module.Store
	prepare   func(*module.Module)
	inventory Inventory
	skipped   map[string]string  // the reason for each path
	seen      map[string]verdict // by the path without links
}

// A verdict says what became of a file.
type verdict struct {
	isModule bool   // it has a row in Inventory.Modules
	kind     string // what it is otherwise, or "" if it is nothing like a module
}

// examineRoot examines one of the caller's paths, each of which must give something.
func (x *fileExaminer) examineRoot(root string) {
	var gaveModule bool
	for e := range walk(root) {
		switch {
		case e.err != nil:
			x.fail(e.path, e.err)
			gaveModule = true
		case e.skipReason != "":
			x.skip(e.path, e.skipReason)
		default:
			v := x.examineOnce(e)
			if e.isRoot && !v.isModule {
				x.fail(root, fmt.Errorf("%s: %s", root, cmp.Or(v.kind, "not an ELF program or library")))
				return
			}
			gaveModule = gaveModule || v.isModule
		}
	}
	if !gaveModule {
		x.fail(root, noModulesError(root))
	}
}

// A noModulesError is the path of a directory in which there is nothing to check.
type noModulesError string

func (e noModulesError) Error() string { return string(e) + ": it holds no ELF program or library" }
func (e noModulesError) Unwrap() error { return fs.ErrNotExist }

func (x *fileExaminer) examineOnce(e treeEntry) verdict {
	v, seen := x.seen[e.resolved]
	if seen {
		return v
	}
	v = x.examineFile(e)
	x.seen[e.resolved] = v
	switch {
	case v.isModule, e.isRoot:
	case v.kind != "":
		x.skip(e.path, v.kind)
	default:
		x.inventory.OtherFiles++
	}
	return v
}

func (x *fileExaminer) examineFile(e treeEntry) verdict {
	if !e.isRegular {
		return verdict{} // opening a pipe or a device may block
	}
	v, err := sniff(e.path)
	if err != nil {
		x.fail(e.path, err)
		return verdict{isModule: true}
	}
	if !v.isModule {
		return v
	}

	m := x.store.Module(module.Ref{Path: e.path})
	var isDebugFile, isLibrary bool
	err = bridge.HandleOf(m).Use(func(open *objfile.OpenModule) error {
		isDebugFile = open.Main.DebugOnly
		isLibrary = open.Main.Type == elf.ET_DYN && !slices.ContainsFunc(open.Main.Segments, isInterpreter)
		// A file that has lost its section headers still runs, but is not what was built.
		return open.Main.SectionErr
	})
	switch {
	case err != nil:
		x.fail(e.path, err)
	case isDebugFile:
		return verdict{kind: "a debug file, which has no code"}
	default:
		if x.prepare != nil {
			x.prepare(m)
		}
		facts := Examine(m)
		if isLibrary {
			excuseIfOnlyData(&facts)
		}
		x.inventory.Modules = append(x.inventory.Modules, facts)
	}
	return v
}

func isInterpreter(p elf.ProgHeader) bool { return p.Type == elf.PT_INTERP }

// excuseIfOnlyData keeps a library such as ICU's data from failing a check. Its only
// code is what the linker adds to every library, to which no flag would give tables.
func excuseIfOnlyData(m *Module) {
	hasOwnCode := m.Symbols != NoFunctions || m.FramePointers.Of > 0 || m.UnwindTables.Of > startUpBytes
	if hasOwnCode {
		return
	}
	m.Lines = Share{}
	m.UnwindTables = Share{}
	m.Findings = slices.DeleteFunc(m.Findings, func(f Finding) bool {
		return f.Problem == NoSymbols || f.Problem == NoLines || f.Problem == NoUnwindTables
	})
}

func (x *fileExaminer) skip(path, reason string) {
	if x.skipped == nil {
		x.skipped = map[string]string{}
	}
	x.skipped[path] = reason
}

// fail adds the row of something that could not be checked.
func (x *fileExaminer) fail(path string, err error) {
	x.inventory.Modules = append(x.inventory.Modules, Module{Name: path, Err: err, Findings: []Finding{{
		Problem: fileProblem(err),
		Module:  path,
		Detail:  fmt.Sprintf("It was not checked: %v.", err),
		Remedy:  "Give whole, readable programs and libraries for x86-64, arm64 or riscv64, or folders that hold some.",
	}}})
}
