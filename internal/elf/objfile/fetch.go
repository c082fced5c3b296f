package objfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// A FetchFunc puts the executable or the debug file with a build ID on local
// disk, and returns its path.
type FetchFunc func(id string, executable bool) (string, error)

// modulePathKey is the context key of WithModulePath.
type modulePathKey struct{}

// WithModulePath notes in ctx which module a download is for. A module.Fetcher
// is told only a build ID, which means nothing to a user who watches its progress.
func WithModulePath(ctx context.Context, path string) context.Context {
	return context.WithValue(ctx, modulePathKey{}, path)
}

// ModulePath returns what WithModulePath noted in ctx, or "".
func ModulePath(ctx context.Context) string {
	path, _ := ctx.Value(modulePathKey{}).(string)
	return path
}

// Fetch asks for whichever of the file itself, its debug file and its dwz file
// are missing. It holds no lock and no pin while it waits.
func (h *Handle) Fetch(fetch FetchFunc) error {
	opened := h.source.Load() != nil // before the attempt: another Fetch may be opening it
	missing, err := h.missing()
	if err != nil {
		if h.ref.BuildID == "" || opened || errors.Is(err, fs.ErrClosed) {
			return err
		}
		if err := h.fetchMain(fetch); err != nil {
			return err
		}
		if missing, err = h.missing(); err != nil {
			return err
		}
	}
	if missing.debug != "" {
		path, err := h.fetchChecked(fetch, missing.debug, false)
		if err != nil {
			return err
		}
		h.learn(func(f *fetchedFiles) { f.debug = path })
		if missing, err = h.missing(); err != nil {
			return err
		}
	}
	if missing.supplement != "" {
		// The link may hold a checksum in place of a build ID: it is checked on use.
		path, err := fetch(missing.supplement, false)
		if err != nil {
			return fmt.Errorf("%s: fetching its dwz file: %w", h.name(), err)
		}
		h.learn(func(f *fetchedFiles) { f.supplement = path })
		return h.Use(func(o *OpenModule) error {
			_, err := o.Supplement()
			return err
		})
	}
	return nil
}

// missingIDs are the build IDs of files that are called for and not at hand.
type missingIDs struct{ debug, supplement string }

func (h *Handle) missing() (ids missingIDs, err error) {
	// Read first, and under learn's lock, so that the OpenModule is no older than this.
	var fetched *fetchedFiles
	if src := h.source.Load(); src != nil {
		src.opening.Lock()
		fetched = src.fetched.Load()
		src.opening.Unlock()
	}
	err = h.Use(func(o *OpenModule) error {
		if f, _ := o.DWARF(); f == nil {
			if fetched == nil || fetched.debug == "" {
				ids.debug = o.Main.BuildID
			}
		} else if sup, _ := o.Supplement(); sup == nil {
			_, ids.supplement = supplementLink(f)
		}
		return nil
	})
	return ids, err
}

// fetchMain gets the file itself. Where no path was named, only names can be
// wanted, and the debug file will do.
func (h *Handle) fetchMain(fetch FetchFunc) error {
	path, err := h.fetchChecked(fetch, h.ref.BuildID, true)
	if errors.Is(err, fs.ErrNotExist) && h.ref.Path == "" {
		path, err = h.fetchChecked(fetch, h.ref.BuildID, false)
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.source.Load() == nil {
		h.places = []place{{"", path}}
		h.failure.Store(nil)
	}
	return nil
}

func (h *Handle) fetchChecked(fetch FetchFunc, id string, executable bool) (string, error) {
	what := "debug file"
	if executable {
		what = "executable"
	}
	path, err := fetch(id, executable)
	if err == nil {
		var m *mapped
		if m, err = mapFile(place{"", path}); err == nil {
			err = checkBuildID(path, m.BuildID, id)
			m.unmap()
		}
	}
	if err != nil {
		return "", fmt.Errorf("%s: fetching its %s: %w", h.name(), what, err)
	}
	return path, nil
}

// learn records a fetched file, and discards all that was worked out without it.
func (h *Handle) learn(update func(*fetchedFiles)) {
	src := h.source.Load()
	src.opening.Lock()
	defer src.opening.Unlock()
	var files fetchedFiles
	if old := src.fetched.Load(); old != nil {
		files = *old
	}
	update(&files)
	src.fetched.Store(&files)
	if o := src.current.Load(); o != nil {
		h.store.evict(o)
	}
	// Last, so that no answer from the old OpenModule is cached under the new keys.
	src.key.Store(uint64(reserveCodeIDs(src.size)))
}
