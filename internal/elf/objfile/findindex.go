package objfile

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/tables/index"
)

// IndexPath returns where in dir the index of a build ID is kept, or "" if id is
// none. The ID may come from a capture, and must not be able to name another path.
func IndexPath(dir, id string) string {
	if id == "" || strings.Trim(id, "0123456789abcdef") != "" {
		return ""
	}
	return filepath.Join(dir, id+".index")
}

// SetIndexDirs says where indexes are looked for. Call it before s is used.
func (s *Store) SetIndexDirs(dirs []string) { s.indexDirs = slices.Clone(dirs) }

func (s *Store) indexPaths(id string) []rootedPath {
	paths := s.supplied.find(id, asIndex)
	for _, dir := range s.indexDirs {
		if path := IndexPath(dir, id); path != "" {
			paths = append(paths, onHost(path))
		}
	}
	return paths
}

// A foundIndex is what a module takes from its index.
type foundIndex struct {
	saved  *Saved // nil if the module's own files know more
	layout *ELF   // has only the program's segments; nil if the index has none
}

var lazyIndex = NewLazy(findIndex)

// Saved returns the index to take names from: the module's own file if that is one,
// or else one that is found by build ID and knows as much as the files at hand. If
// there is none it returns nil, with an error if one was refused.
func (o *OpenModule) Saved() (*Saved, error) {
	if !o.Main.IsSaved && len(o.store.indexDirs) == 0 && o.store.supplied == nil {
		return nil, nil
	}
	found, err := lazyIndex.Get(o)
	return found.saved, err
}

func findIndex(o *OpenModule) (foundIndex, error) {
	f := o.Main
	if !f.IsSaved {
		s := search{module: o}
		s.try(o.checkIndex, o.store.indexPaths(o.Main.BuildID)...)
		if s.found == nil {
			return foundIndex{}, s.refused
		}
		f = s.found
	}
	saved, err := openSaved(f.Path, f.data, o.Charge)
	if err != nil {
		return foundIndex{}, err
	}
	var found foundIndex
	if segments := saved.Module.Segments; len(segments) > 0 {
		found.layout = &ELF{Path: f.Path, Segments: segments, byAddress: o.Main.byAddress}
	}
	// Whoever opens an index itself wants its answers, unless they fetch better ones.
	isAskedFor := f == o.Main && o.version.fetchedPaths().debug == ""
	if isAskedFor || !o.knowsMoreThan(saved.Module.Sources) {
		found.saved = saved
	}
	return found, nil
}

// checkIndex refuses a file that is not an index of o. Tools that rewrite a program
// may keep its build ID, so the place of its code is compared too.
func (o *OpenModule) checkIndex(f *ELF) error {
	if !f.IsSaved {
		return fmt.Errorf("%s: not an index", f.Path)
	}
	if err := checkBuildID(f.Path, f.BuildID, o.Main.BuildID); err != nil {
		return err
	}
	ours, theirs := o.Main.Find(".text"), f.Find(".text")
	if ours != nil && theirs != nil && (ours.Addr != theirs.Addr || ours.Size != theirs.Size) {
		return fmt.Errorf("%s: %w: its code is not where %s has it", f.Path, ErrMismatch, o.Main.Path)
	}
	return nil
}

// knowsMoreThan reports whether o has a file at hand that an index was made without.
// An index that had all there is spares the search for the debug file.
func (o *OpenModule) knowsMoreThan(had index.Sources) bool {
	if !had.Has(index.FromSymtab) && o.Main.Stored(".symtab") != nil {
		return true
	}
	if had.Has(index.FromDWARF) && !had.Has(index.Incomplete) {
		return false
	}
	if withDWARF, _ := o.DWARF(); withDWARF != nil {
		return true
	}
	debugFile, _ := o.Debug()
	return debugFile != nil && !had.Has(index.FromDWARF)
}

// isWholeIndex reports whether o's own file is an index that lacks nothing.
func (o *OpenModule) isWholeIndex() bool {
	if !o.Main.IsSaved {
		return false
	}
	saved, _ := o.Saved()
	return saved != nil && saved.Module.Sources&(index.FromDWARF|index.Incomplete) == index.FromDWARF
}

// Describe returns what an index keeps of f besides names and lines.
func (f *ELF) Describe() index.Module {
	m := index.Module{BuildID: f.BuildID, Machine: f.Machine(), Type: f.Type}
	if !f.DebugOnly { // its segments' offsets need not be the program's
		m.Segments, m.Sources = f.Segments, index.FromProgram
	}
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_ALLOC != 0 {
			m.Sections = append(m.Sections, index.Section{Name: s.Name, Flags: s.Flags, Addr: s.Addr, Size: s.Size})
		}
	}
	return m
}

// ForNames returns the Handle through which to name h's code. That is h, unless its
// file cannot be opened and there is a debug file or an index of its build ID. H itself
// goes on failing, since a stack cannot be unwound through those.
func (h *Handle) ForNames() *Handle {
	hasOtherWay := h.store != nil && h.ref.Path != "" && h.ref.BuildID != ""
	if !hasOtherWay || (h.wasFound() && h.failure.Load() == nil) {
		return h
	}
	if _, _, err := h.CodeIDs(); err == nil || IsShortage(err) {
		return h
	}
	if h.standIn.Load() == nil {
		standIn := h
		if slices.ContainsFunc(h.store.pathsWithNames(h.ref), exists) {
			standIn = h.store.Handle(h.ref.forNames())
		}
		h.standIn.CompareAndSwap(nil, standIn)
	}
	return h.standIn.Load()
}

// forNames returns ref without its paths, so that it finds a debug file or an index too.
func (ref Ref) forNames() Ref {
	return Ref{BuildID: ref.BuildID, Root: ref.Root, Confined: ref.Confined, ByAddress: ref.ByAddress}
}

func exists(p rootedPath) bool {
	path, err := hostPath(p.root, p.path)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}
