package objfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// maxImage is the limit on an ELF image that has no file, in bytes.
const maxImage = 1 << 30

// open finds h's file, and returns its OpenModule, pinned. The caller holds h.mu.
func (h *Handle) open() (*OpenModule, error) {
	if h.IsImage() {
		return h.openImage()
	}
	if h.candidates == nil {
		h.candidates = h.store.candidatesFor(h.ref)
	}
	var cause error
	for _, candidate := range h.candidates {
		o, err := h.openAt(candidate)
		if err == nil {
			h.version.Store(o.version)
			h.store.supplied.noteUse(o.Main.BuildID)
			return o, nil
		}
		if IsShortage(err) {
			return nil, err // a later candidate might be a worse one
		}
		// That a file was refused says more than that another was missing.
		if cause == nil || (isMissing(cause) && !isMissing(err)) {
			cause = err
		}
	}
	o, err := h.openByDetour()
	if o != nil || IsShortage(err) {
		return o, err
	}
	return nil, h.openError(cause)
}

// openError says why no candidate served. cause is nil if there were none.
func (h *Handle) openError(cause error) error {
	fileIsToBlame := !IsShortage(cause) && !errors.Is(cause, fs.ErrClosed)
	if h.wasFound() && fileIsToBlame {
		return fmt.Errorf("%s: %w: it was replaced, rewritten or deleted", h.name(), ErrChanged)
	}
	// Whoever gave only a build ID would not recognize the paths that were tried.
	if h.ref.Path == "" && (cause == nil || isMissing(cause)) {
		return fmt.Errorf("%s: %w", h.name(), fs.ErrNotExist)
	}
	return cause
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// candidatesFor lists the paths at which ref's file may be, best first.
func (s *Store) candidatesFor(ref Ref) []rootedPath {
	var paths []rootedPath
	for _, path := range ref.First {
		paths = append(paths, onHost(path))
	}
	if ref.Path != "" {
		paths = append(paths, rootedPath{ref.Root, ref.Path})
	}
	if ref.BuildID == "" {
		return paths // the rest are guesses, which only a build ID can confirm
	}
	paths = append(paths, s.supplied.find(ref.BuildID, asProgram)...)
	paths = append(paths, guessesFor(ref)...)
	paths = append(paths, s.buildIDPaths(ref.Root, ref.BuildID, "")...)
	if ref.Path == "" {
		// With no path only names can be wanted, and a debug file or an index has them.
		paths = append(paths, s.pathsWithNames(ref)...)
	}
	return paths
}

// pathsWithNames lists where a debug file or an index of ref's build ID may be, best first.
func (s *Store) pathsWithNames(ref Ref) []rootedPath {
	paths := slices.Concat(
		s.supplied.find(ref.BuildID, asDebugInfo),
		s.buildIDPaths(ref.Root, ref.BuildID, ".debug"),
		s.indexPaths(ref.BuildID),
	)
	if ref.Confined || slices.ContainsFunc(paths, exists) {
		return paths
	}
	return append(paths, s.looseDebug.find(ref.BuildID, asDebugInfo)...)
}

// openAt returns the pinned OpenModule of the file at p, if that is the one wanted.
func (h *Handle) openAt(p rootedPath) (*OpenModule, error) {
	f, id, err := openWithID(p)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	id = id.withImageAt(h.ref.ImageAt)

	// Another Handle may have the file open, which saves mapping and parsing it.
	if o := h.store.pinOpen(f, h.ref.versionKey(id)); o != nil {
		if err := h.checkVersion(f.Name(), o.version); err != nil {
			o.unpin()
			return nil, err
		}
		return o, nil
	}

	m, err := mapOpenFile(f, id)
	if err != nil {
		return nil, err
	}
	return h.openMappingAt(m, p)
}

// openMappingAt is openMapping for a file that was found at p. It unmaps m if that
// is not used.
func (h *Handle) openMappingAt(m *mapping, p rootedPath) (*OpenModule, error) {
	m.location = h.locationOf(p)
	o, err := h.openMapping(m, p)
	adopted := err == nil && o.Main == m.ELF
	if !adopted {
		m.unmap()
	}
	return o, err
}

// locationOf returns the path beside which to look for the debug files of the
// file at p. Nothing lies beside a link in /proc, such as /proc/PID/exe.
func (h *Handle) locationOf(p rootedPath) rootedPath {
	if p.path != h.ref.Path && strings.HasPrefix(p.path, "/proc/") {
		return rootedPath{h.ref.Root, h.ref.Path}
	}
	return p
}

// openMapping returns a pinned OpenModule for m's file. It does not use m if
// another Handle has opened the same file in the meantime.
func (h *Handle) openMapping(m *mapping, p rootedPath) (*OpenModule, error) {
	if err := m.checkCodeIsWhole(); err != nil {
		return nil, err
	}
	m.byAddress = h.ref.ByAddress
	version := h.store.versions.intern(m, h.ref.versionKey(m.id))
	if err := h.checkVersion(m.Path, version); err != nil {
		return nil, err
	}
	version.opening.Lock()
	defer version.opening.Unlock()
	if o := version.pinOpen(); o != nil {
		return o, nil
	}
	version.keepWayTo(mainDetour, m, p, m.location.path)
	o := newOpenModule(h.store, version, m.ELF)
	o.sysroot = h.ref.Root
	o.adopt(m)
	if err := h.store.admit(o, m.cost()); err != nil {
		return nil, fmt.Errorf("%s: %w", m.Path, err)
	}
	return o, nil
}

// checkVersion refuses a file with another build ID than h needs and, after an
// eviction, any file but the one that h stood for.
func (h *Handle) checkVersion(path string, found *fileVersion) error {
	if h.wasFound() && h.version.Load() != found {
		return ErrChanged
	}
	return checkBuildID(path, found.buildID, h.ref.BuildID)
}

func (h *Handle) openImage() (*OpenModule, error) {
	name, size := h.ref.Path, h.image.Size()
	if size > maxImage {
		return nil, fmt.Errorf("%s: an image of %d bytes is past the limit of %d", name, size, maxImage)
	}
	// The size may come from a damaged capture, so the buffer grows only as bytes
	// arrive. An image that ends early still has its headers.
	data, err := io.ReadAll(io.NewSectionReader(h.image, 0, size))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	if !h.wasFound() {
		h.version.Store(newFileVersion(fileID{}, f))
	}
	o := newOpenModule(h.store, h.version.Load(), f)
	if err := h.store.admit(o, copyCost+int64(len(data))); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return o, nil
}
