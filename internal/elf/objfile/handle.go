package objfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// A Ref says where to look for a file. It extends module.Ref.
type Ref struct {
	Path, BuildID, Root string
	// First lists host paths that are tried before Path.
	First []string
	// Fallbacks lists host paths that are tried after Path, and only if there is
	// a BuildID to check them against.
	Fallbacks []string
	// Confined puts Fallbacks under Root too, and keeps every search there: see confine.go.
	Confined bool
	// ImageAt is where the ELF image starts in the file; see embedded.go. The
	// module's file offsets count from there.
	ImageAt int64
	// ByAddress makes the module's offsets count from the page at which its first segment
	// is loaded, not from the start of the file. It is for a capture that records only
	// where that page was, of a file that is not at hand yet.
	ByAddress bool
}

// A Handle is the inside of a module.Module. It finds its file on first use, and
// from then on stands for that version of that file.
type Handle struct {
	store *Store
	ref   Ref
	image *io.SectionReader // non-nil for an image that has no file

	isRefused bool // it was made by Store.Failed

	version atomic.Pointer[fileVersion] // nil until the file is found; then never changes
	failure atomic.Pointer[error]       // is final, unless Fetch brings the file
	standIn atomic.Pointer[Handle]      // see ForNames

	mu         sync.Mutex   // held while opening
	candidates []rootedPath // where the file is looked for, at first and after an eviction
}

// Handle returns a handle without touching the disk.
func (s *Store) Handle(ref Ref) *Handle {
	ref.BuildID = strings.ToLower(ref.BuildID)
	return &Handle{store: s, ref: ref}
}

// Image returns a handle for an ELF image that has no file. r is read whole on
// first use, and again after an eviction.
func (s *Store) Image(name string, r io.ReaderAt, size int64) *Handle {
	return &Handle{store: s, ref: Ref{Path: name}, image: io.NewSectionReader(r, 0, max(size, 0))}
}

// Failed returns a handle whose every use gives err, for a file that the caller
// knows must not be used.
func (s *Store) Failed(ref Ref, err error) *Handle {
	h := s.Handle(ref)
	h.isRefused = true
	h.failure.Store(&err)
	return h
}

// Ref returns what h was made with.
func (h *Handle) Ref() Ref { return h.ref }

// IsImage reports whether h was made by Store.Image.
func (h *Handle) IsImage() bool { return h.image != nil }

// CodeIDs returns the IDs of the file's bytes: first+offset, for offsets below
// size. Handles of one file have the same ones. They change when a Fetch brings
// more to know about the file. A file that was evicted is not opened again.
func (h *Handle) CodeIDs() (first CodeID, size uint64, err error) {
	version := h.version.Load()
	if version == nil || h.failure.Load() != nil || h.store.closed.Load() {
		// Let acquire find the file, or say what is wrong.
		o, err := h.acquire()
		if err != nil {
			return 0, 0, err
		}
		version = o.version
		o.unpin()
	}
	return CodeID(version.firstID.Load()), min(version.size, MaxCodeIDs), nil
}

// Use opens the file if need be, and runs fn while it cannot be unmapped. If the
// file changes, Use returns ErrChanged, and a fault on mapped bytes may have cut fn
// short. Keep nothing that fn worked out unless Use returns fn's own result.
func (h *Handle) Use(fn func(*OpenModule) error) error {
	o, err := h.acquire()
	if err != nil {
		return err
	}
	defer o.unpin()
	// The check comes last, because the file may change while fn reads it.
	runAndCheck := func() error {
		err := fn(o)
		if changed := o.checkUnchanged(); changed != nil {
			return changed
		}
		return err
	}
	err = guard(runAndCheck, o.hasChanged)
	if isUnnamedFault(err) {
		o.spoil(nameFault(o.Main.Path, err))
	}
	if spoiled := o.spoiled.Load(); spoiled != nil {
		// What was built may be half done. Opening anew tells whether it was the
		// file itself that changed, or one of its debug files.
		h.store.discard(o)
		return *spoiled
	}
	return err
}

// acquire returns the OpenModule, pinned. It takes no lock if the file is open.
func (h *Handle) acquire() (*OpenModule, error) {
	if o, err := h.pinIfOpen(); o != nil || err != nil {
		return o, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// Another goroutine may have opened the file while this one waited.
	if o, err := h.pinIfOpen(); o != nil || err != nil {
		return o, err
	}
	o, err := h.open()
	if err != nil && !IsShortage(err) {
		failure := err // a copy, so that err does not escape to the heap on success
		h.failure.Store(&failure)
	}
	return o, err
}

// pinIfOpen returns nil, nil if the file has to be opened.
func (h *Handle) pinIfOpen() (*OpenModule, error) {
	if h.store == nil {
		return nil, errors.New("the module does not come from a Store")
	}
	if h.store.closed.Load() {
		return nil, fmt.Errorf("%s: %w", h.name(), fs.ErrClosed)
	}
	if err := h.failure.Load(); err != nil {
		return nil, *err
	}
	if version := h.version.Load(); version != nil {
		return version.pinOpen(), nil
	}
	return nil, nil
}

// IsShortage reports whether err says that descriptors or memory ran out. That is
// no fault of the file, so a later use should try again.
func IsShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// wasFound reports whether h has ever had its file open.
func (h *Handle) wasFound() bool { return h.version.Load() != nil }

// name is what errors call h.
func (h *Handle) name() string {
	if h.ref.Path == "" && h.ref.BuildID != "" {
		return "build ID " + h.ref.BuildID
	}
	return h.ref.Path
}
