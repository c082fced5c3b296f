package objfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Limits on the directory entries that are looked at under one path.
const (
	maxSuppliedEntries = 1 << 20
	// A debug directory is only the last resort, and may be shared by a whole system.
	maxDebugDirEntries = 1 << 12
)

// A catalog knows the files under some paths by their build IDs, whatever they are
// called. It reads their headers once, when it is first asked. Nil is an empty one.
type catalog struct {
	paths      []string
	maxEntries int
	skipped    string // the name of directories that are not entered, if any

	listed  sync.Once
	sources []*catalogSource          // one for each of paths
	byID    map[string][]*catalogFile // by catalogKey, the richest first
	byPath  map[string]*catalogFile
	byName  map[string][]*catalogFile // by base name, less any ".debug"
}

// A catalogSource is one path of a catalog, and what came of it.
type catalogSource struct {
	path    string
	files   int
	problem error // the first that was met
	isCut   bool  // it has more entries than the limit
	matched atomic.Bool
}

// A catalogFile is a file that has a build ID.
type catalogFile struct {
	path, buildID string
	role          fileRole
	richness      int // 2 with DWARF, 1 with a symbol table, or 0
	sources       []*catalogSource
}

// A fileRole is a set of things that a file can serve as.
type fileRole uint8

const (
	asProgram   fileRole = 1 << iota
	asDebugInfo          // it has symbols, DWARF or both
	asDWARF
	asIndex
)

func newCatalog(paths []string, maxEntries int, skipped string) *catalog {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return path == "" })
	if len(paths) == 0 {
		return nil
	}
	return &catalog{paths: paths, maxEntries: maxEntries, skipped: skipped}
}

// catalogKey is the same for all forms of a build ID that BuildIDMatches accepts.
func catalogKey(id string) string { return (id + strings.Repeat("0", perfDigits))[:perfDigits] }

// find returns the files with a build ID that can serve in a role, best first. It
// notes that the ID was asked for, whatever the role.
func (c *catalog) find(id string, role fileRole) (paths []rootedPath) {
	if c == nil || id == "" {
		return nil
	}
	c.listed.Do(c.list)
	for _, f := range c.byID[catalogKey(id)] {
		if !BuildIDMatches(f.buildID, id) {
			continue
		}
		for _, source := range f.sources {
			source.matched.Store(true)
		}
		if f.role&role != 0 {
			paths = append(paths, onHost(f.path))
		}
	}
	return paths
}

// noteUse records that a file with that build ID is in use, wherever it was found.
func (c *catalog) noteUse(id string) { c.find(id, 0) }

// holds reports whether p is a file of c, or the package of split DWARF beside one.
func (c *catalog) holds(p rootedPath) bool {
	if c == nil || p.root != "" {
		return false
	}
	c.listed.Do(c.list)
	stem := strings.TrimSuffix(p.path, ".dwp")
	return c.byPath[p.path] != nil || c.byPath[stem] != nil || c.byPath[stem+".debug"] != nil
}

func (c *catalog) list() {
	c.byID = map[string][]*catalogFile{}
	c.byPath = map[string]*catalogFile{}
	c.byName = map[string][]*catalogFile{}
	for _, path := range c.paths {
		source := &catalogSource{path: path}
		c.sources = append(c.sources, source)
		c.listSource(source)
	}
	for _, files := range c.byID {
		slices.SortStableFunc(files, func(a, b *catalogFile) int { return b.richness - a.richness })
	}
}

// listSource goes breadth first, so that the limit cuts off what lies deepest. It
// follows links, of which the output trees of some build systems consist.
func (c *catalog) listSource(source *catalogSource) {
	entered := map[string]bool{}
	top, err := filepath.Abs(source.path) // a snapshot records it
	if err != nil {
		top = source.path
	}
	queue := []string{top}
	for next := 0; next < len(queue); next++ {
		path := queue[next]
		info, err := os.Stat(path)
		switch {
		case err != nil:
		case info.IsDir():
			var entries []string
			entries, err = c.entriesOf(path, entered)
			room := c.maxEntries - len(queue)
			source.isCut = source.isCut || len(entries) > room
			queue = append(queue, entries[:min(len(entries), room)]...)
		default:
			err = c.add(source, path)
		}
		// A directory may hold anything, and only what could not be read is worth a word.
		if next == 0 || errors.Is(err, fs.ErrPermission) || IsShortage(err) {
			source.problem = cmp.Or(source.problem, err)
		}
	}
}

// entriesOf returns the paths in a directory, unless it has been entered by another name.
func (c *catalog) entriesOf(dir string, entered map[string]bool) (paths []string, err error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil || entered[resolved] {
		return nil, err
	}
	entered[resolved] = true
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != c.skipped {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

func (c *catalog) add(source *catalogSource, path string) (err error) {
	f := c.byPath[path]
	if f == nil {
		f, err = describeFile(path)
		if err != nil {
			return err
		}
		key := catalogKey(f.buildID)
		c.byPath[path] = f
		c.byID[key] = append(c.byID[key], f)
		name := strings.TrimSuffix(filepath.Base(path), ".debug")
		c.byName[name] = append(c.byName[name], f)
	}
	f.sources = append(f.sources, source)
	source.files++
	return nil
}

// describeFile reads only the headers of a file, and keeps nothing open.
func describeFile(path string) (*catalogFile, error) {
	file, err := OpenIn("", path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, max(SavedHeadSize, headerSize))
	n, _ := file.ReadAt(head, 0) // a short file is told by its bytes
	described := &catalogFile{path: path, role: asIndex}
	id, isSaved := SavedBuildID(head[:n])
	if isSaved {
		described.buildID = id
	} else if _, err := Identify(head[:n]); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if err := described.readELF(file); err != nil {
		return nil, err
	}
	if described.buildID == "" {
		return nil, fmt.Errorf("%s: it has no build ID to be matched by", path)
	}
	return described, nil
}

func (c *catalogFile) readELF(file *os.File) error {
	data, unmap, err := Map(file)
	if err != nil {
		return err
	}
	defer unmap()
	return nameFault(c.path, Guard(func() error {
		f, err := Parse(c.path, data)
		if err != nil {
			return err
		}
		c.buildID, c.role = f.BuildID, 0
		if f.Stored(".debug_info") != nil {
			c.richness, c.role = 2, asDWARF
		} else if f.Stored(".symtab") != nil {
			c.richness = 1
		}
		// A dwz file has no segments, and may have nothing but strings.
		isProgram := !f.DebugOnly && len(f.Segments) > 0
		if isProgram {
			c.role |= asProgram
		}
		if !isProgram || c.richness > 0 {
			c.role |= asDebugInfo
		}
		return nil
	}))
}

// SetFiles gives s files and directories to search by build ID. Call it before s is used.
func (s *Store) SetFiles(paths []string) { s.supplied = newCatalog(paths, maxSuppliedEntries, "") }

// SuppliedBuildIDs returns the distinct build IDs of the files of SetFiles that have a
// base name, with or without ".debug". It serves input that gives no build ID.
func (s *Store) SuppliedBuildIDs(name string) (ids []string) {
	c := s.supplied
	if c == nil {
		return nil
	}
	c.listed.Do(c.list)
	for _, f := range c.byName[name] {
		ids = append(ids, f.buildID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// FileWarnings says which paths of SetFiles have been of no use so far, or were not
// searched in full, and why.
func (s *Store) FileWarnings() (warnings []error) {
	c := s.supplied
	if c == nil {
		return nil
	}
	c.listed.Do(c.list)
	for _, source := range c.sources {
		if err := source.warning(c.maxEntries); err != nil {
			warnings = append(warnings, err)
		}
	}
	return warnings
}

func (s *catalogSource) warning(maxEntries int) error {
	switch {
	case s.isCut:
		return fmt.Errorf("%s is searched only up to the limit of %d entries", s.path, maxEntries)
	case s.problem != nil && s.files == 0:
		return fmt.Errorf("%s is not used: %w", s.path, s.problem)
	case s.problem != nil:
		return fmt.Errorf("%s is searched only in part: %w", s.path, s.problem)
	case s.files == 0:
		return fmt.Errorf("%s is not used: it holds no program, library, debug file or index that has a build ID", s.path)
	case !s.matched.Load():
		return fmt.Errorf("%s is not used: it has none of the build IDs that were needed", s.path)
	}
	return nil
}
