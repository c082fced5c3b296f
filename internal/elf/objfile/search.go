package objfile

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"
)

// A search looks for a file that goes with an OpenModule: its debug file, its dwz
// file or a .dwo. It keeps the first that passes its check, and later tries do nothing.
type search struct {
	module  *OpenModule
	found   *ELF
	refused error // why the first file that was there did not serve; nil once one does
}

// A fileCheck says why a file is not the one wanted, or returns nil.
type fileCheck func(*ELF) error

func hasBuildID(id string) fileCheck {
	return func(f *ELF) error { return checkBuildID(f.Path, f.BuildID, id) }
}

// try looks at paths in order. The module owns the file that is found.
func (s *search) try(check fileCheck, paths ...rootedPath) {
	for _, p := range paths {
		if s.found != nil {
			return
		}
		f, err := s.module.openRelated(p, check)
		if f != nil {
			s.found, s.refused = f, nil
			return
		}
		absent := isMissing(err) || errors.Is(err, syscall.ENOTDIR)
		if s.refused == nil && !absent {
			s.refused = err
		}
	}
}

// openRelated maps the file at p, and adopts it if it passes check. It returns
// nil, nil for o's own file: a debug link often has the same name as the program.
func (o *OpenModule) openRelated(p rootedPath, check fileCheck) (*ELF, error) {
	if !o.mayOpen(p) {
		return nil, pathError(p.path, fs.ErrNotExist)
	}
	m, err := o.mapRelated(p)
	if IsShortage(err) {
		o.spoil(err) // or the file would count as absent for as long as o is open
	}
	if err != nil {
		return nil, err
	}
	if m.id == o.version.id {
		m.unmap()
		return nil, nil
	}
	err = Guard(func() error {
		if o.watchesEnough() && !m.isCopied() && len(m.data) <= maxCopiedUnwatched {
			m.data = m.takeCopy()
		}
		if m.SectionErr != nil {
			return m.SectionErr // all that it could give is in its sections
		}
		return check(m.ELF)
	})
	if err != nil {
		m.unmap()
		return nil, nameFault(m.Path, err)
	}
	m.location = p
	o.version.keepWayTo(p.path, m, p, p.path)
	o.adopt(m)
	o.store.countFile(o)
	o.Charge(m.cost())
	return m.ELF, nil
}

// buildIDPaths lists DIR/.build-id/xx/yyyy+suffix, under root and then on the
// host, whose files are safe to take because their build ID is checked.
func (s *Store) buildIDPaths(root, id, suffix string) []rootedPath {
	// The ID may come from a capture, and must not be able to name another path.
	isHex := strings.Trim(id, "0123456789abcdef") == ""
	if len(id) < 4 || !isHex {
		return nil
	}
	var paths []rootedPath
	for _, root := range rootThenHost(root) {
		for _, dir := range s.DebugDirs() {
			paths = append(paths, under(root, dir, ".build-id", id[:2], id[2:]+suffix))
		}
	}
	return paths
}

// rootThenHost lists the roots under which to look for a file that can be checked.
func rootThenHost(root string) []string {
	if root == "" {
		return []string{""}
	}
	return []string{root, ""}
}
