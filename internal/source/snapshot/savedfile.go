package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

// A savedFile is what a snapshot says of a mapping's file.
type savedFile struct {
	path, buildID string
	image         []byte // the file's bytes, if it has no path
	byAddress     bool   // see objfile.Ref
}

// savedFiles remembers the savedFile of each module.
type savedFiles struct{ known map[*module.Module]savedFile }

func (s *savedFiles) of(m module.Mapping) (file savedFile) {
	if m.Module != nil {
		var ok bool
		file, ok = s.known[m.Module]
		if !ok {
			file = describe(m)
			file.byAddress = bridge.HandleOf(m.Module).Ref().ByAddress
			s.remember(m.Module, file)
		}
	}
	isLabel := strings.HasPrefix(m.Name, "[") // such as [vdso]
	if file.path == "" && isLabel {
		file.path = m.Name
	}
	return file
}

func (s *savedFiles) remember(m *module.Module, file savedFile) {
	if s.known == nil || len(s.known) == source.MaxCachedModules {
		s.known = map[*module.Module]savedFile{}
	}
	s.known[m] = file
}

// describe names the file of m so that it is found again from any directory and
// with no options, and so that no other file is taken for it.
func describe(m module.Mapping) (file savedFile) {
	h := bridge.HandleOf(m.Module)
	err := h.Use(func(o *objfile.OpenModule) error {
		file.buildID = o.Main.BuildID
		if h.IsImage() || m.Name == source.VDSOName {
			file.image = slices.Clone(o.Main.Bytes())
		} else {
			file.path = lastingPath(o.Main.Path, h.Ref())
		}
		return nil
	})
	if err != nil {
		return describeUnopened(h, err)
	}
	return file
}

// describeUnopened is describe for a module that fails with openErr. Whoever reads
// the snapshot may have the file.
func describeUnopened(h *objfile.Handle, openErr error) savedFile {
	ref := h.Ref()
	if h.IsImage() || !procmaps.IsFile(ref.Path) {
		return savedFile{buildID: ref.BuildID}
	}
	if ref.BuildID != "" {
		return savedFile{path: absoluteUnder("", ref.Path), buildID: ref.BuildID}
	}
	// With no build ID, a reader would trust whatever is at the path. If that is
	// known to be another file, mark the one that ran as deleted.
	if ref.Confined {
		return savedFile{path: ref.Path + source.DeletedSuffix} // the host may not be asked
	}
	path := absoluteUnder(ref.Root, ref.Path)
	isGone := errors.Is(openErr, fs.ErrNotExist) || errors.Is(openErr, module.ErrMismatch) || errors.Is(openErr, module.ErrChanged)
	if _, err := os.Stat(path); err == nil && isGone {
		path += source.DeletedSuffix
	}
	return savedFile{path: path}
}

// lastingPath prefers the recorded path to the one at which the file was found,
// which may lead through /proc, where both name the same file.
func lastingPath(found string, recorded objfile.Ref) string {
	if !recorded.Confined && source.SameFile(found, recorded.Path) {
		found = recorded.Path
	}
	return absoluteUnder("", found)
}

// absoluteUnder returns the absolute form of a path under root. With no root, it
// leaves alone a path that is absolute on Linux, whatever the host.
func absoluteUnder(root, path string) string {
	if root == "" && strings.HasPrefix(path, "/") {
		return path
	}
	return source.Absolute(filepath.Join(root, path))
}
