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
// are missing. Each of them names the next, so they are fetched in that order.
// It holds no lock and no pin while it waits.
func (h *Handle) Fetch(fetch FetchFunc) error {
	// Read this before trying to open the file. If another Fetch brings the file
	// just after that fails, the failure must not pass for the loss of a file.
	wasFound := h.wasFound()
	missing, err := h.missingFiles()
	if err != nil {
		fetchCanHelp := h.ref.BuildID != "" && !wasFound && !errors.Is(err, fs.ErrClosed)
		if !fetchCanHelp {
			return err
		}
		if err := h.fetchMain(fetch); err != nil {
			return err
		}
		missing, err = h.missingFiles()
		if err != nil {
			return err
		}
	}
	if missing.debugID != "" {
		if err := h.fetchDebug(fetch, missing.debugID); err != nil {
			return err
		}
		missing, err = h.missingFiles()
		if err != nil {
			return err
		}
	}
	if missing.supplementID != "" {
		return h.fetchSupplement(fetch, missing.supplementID)
	}
	return nil
}

// missingFiles holds the build IDs of the files that a module lacks, or "".
type missingFiles struct{ debugID, supplementID string }

func (h *Handle) missingFiles() (missingFiles, error) {
	// Read this first, and under recordFetched's lock, so that the OpenModule
	// below was opened knowing at least as much.
	var fetched fetchedFiles
	if version := h.version.Load(); version != nil {
		version.opening.Lock()
		fetched = version.fetchedPaths()
		version.opening.Unlock()
	}
	var missing missingFiles
	err := h.Use(func(o *OpenModule) error {
		withDWARF, _ := o.DWARF()
		if withDWARF == nil {
			// A fetched debug file may have only symbols. Asking again would not help.
			if fetched.debug == "" && !o.isWholeIndex() {
				missing.debugID = o.Main.BuildID
			}
			return nil
		}
		if supplement, _ := o.Supplement(); supplement == nil {
			_, missing.supplementID = supplementLink(withDWARF)
		}
		return nil
	})
	return missing, err
}

// The values of a FetchFunc's second argument.
const (
	wantExecutable = true
	wantDebugFile  = false
)

// fetchMain gets the file itself. Where no path was named, only names can be
// wanted, and the debug file will do.
func (h *Handle) fetchMain(fetch FetchFunc) error {
	path, err := h.fetchChecked(fetch, h.ref.BuildID, wantExecutable)
	if isMissing(err) && h.ref.Path == "" {
		path, err = h.fetchChecked(fetch, h.ref.BuildID, wantDebugFile)
	} else if isMissing(err) {
		h.fetchStandIn(fetch)
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.wasFound() {
		h.candidates = []rootedPath{onHost(path)}
		h.failure.Store(nil)
	}
	return nil
}

// fetchStandIn gets a debug file to name the code of a program that cannot be had. That
// the program is missing remains the error to report.
func (h *Handle) fetchStandIn(fetch FetchFunc) {
	if h.ForNames() != h {
		return
	}
	if path, err := h.fetchChecked(fetch, h.ref.BuildID, wantDebugFile); err == nil {
		ref := h.ref.forNames()
		ref.First = []string{path}
		h.standIn.Store(h.store.Handle(ref))
	}
}

func (h *Handle) fetchDebug(fetch FetchFunc, id string) error {
	path, err := h.fetchChecked(fetch, id, wantDebugFile)
	if err != nil {
		return err
	}
	h.recordFetched(func(files *fetchedFiles) { files.debug = path })
	return nil
}

// fetchSupplement leaves the check of the file to findSupplement, because id may
// be a checksum in place of a build ID.
func (h *Handle) fetchSupplement(fetch FetchFunc, id string) error {
	path, err := fetch(id, wantDebugFile)
	if err != nil {
		return fmt.Errorf("%s: fetching its dwz file: %w", h.name(), err)
	}
	h.recordFetched(func(files *fetchedFiles) { files.supplement = path })
	return h.Use(func(o *OpenModule) error {
		_, err := o.Supplement()
		return err
	})
}

// fetchChecked does not trust the fetcher to have brought the right file.
func (h *Handle) fetchChecked(fetch FetchFunc, id string, executable bool) (string, error) {
	path, err := fetch(id, executable)
	if err == nil {
		err = checkFileHasBuildID(path, id)
	}
	if err != nil {
		what := "debug file"
		if executable {
			what = "executable"
		}
		return "", fmt.Errorf("%s: fetching its %s: %w", h.name(), what, err)
	}
	return path, nil
}

func checkFileHasBuildID(path, id string) error {
	m, err := mapFile(onHost(path))
	if err != nil {
		return err
	}
	defer m.unmap()
	return checkBuildID(path, m.BuildID, id)
}

// recordFetched notes a fetched file, and discards all that was worked out without it.
func (h *Handle) recordFetched(update func(*fetchedFiles)) {
	version := h.version.Load()
	version.opening.Lock()
	defer version.opening.Unlock()
	files := version.fetchedPaths()
	update(&files)
	version.fetched.Store(&files)
	if o := version.open.Load(); o != nil {
		h.store.evict(o)
	}
	// This comes last, so that no answer of the old module is cached under the new IDs.
	version.renewCodeIDs()
}
