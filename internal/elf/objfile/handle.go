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

// A Ref says where to look for a file. See module.Ref.
type Ref struct {
	Path, BuildID, Root string
	// First are host paths that are tried before Path, and Fallbacks ones that
	// are tried after it, the latter only if there is a BuildID to check.
	First, Fallbacks []string
}

// A Handle is the type behind module.Module. It finds its file on first use, and
// from then on stands for that version of that file.
type Handle struct {
	store *Store
	ref   Ref
	image *io.SectionReader // in place of a file

	source  atomic.Pointer[source]
	failure atomic.Pointer[error] // is final, unless Fetch brings the file

	mu     sync.Mutex // held while opening
	places []place    // where the source may be found again
}

// maxImage is the limit on an ELF image that has no file, in bytes.
const maxImage = 1 << 30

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
	h.failure.Store(&err)
	return h
}

// Ref returns what h was made with.
func (h *Handle) Ref() Ref { return h.ref }

// IsImage reports whether h was made by Store.Image.
func (h *Handle) IsImage() bool { return h.image != nil }

// CodeIDs returns the IDs of the file's bytes: first+offset, for offsets below size.
// Handles of one file have the same ones. They change when a Fetch brings more to
// know about the file.
func (h *Handle) CodeIDs() (first CodeID, size uint64, err error) {
	src := h.source.Load()
	if src == nil || h.failure.Load() != nil || h.store.closed.Load() {
		o, err := h.acquire()
		if err != nil {
			return 0, 0, err
		}
		src = o.source
		o.unpin()
	}
	return CodeID(src.key.Load()), min(src.size, MaxCodeIDs), nil
}

// Use opens the file if need be, and runs fn while it cannot be unmapped. A
// fault on mapped bytes unwinds fn, and Use returns ErrChanged.
func (h *Handle) Use(fn func(*OpenModule) error) error {
	o, err := h.acquire()
	if err != nil {
		return err
	}
	defer o.unpin()
	err = guard(func() error {
		if err := o.unchanged(); err != nil {
			return err
		}
		return fn(o)
	}, o.changed)
	if err == errFault { //nolint:errorlint // only a fault in this very call
		// What was built may be half done. Opening anew tells whether it was the
		// file itself that changed, or one of its debug files.
		h.store.evict(o)
		err = named(o.Main.Path, err)
	}
	return err
}

// acquire returns the OpenModule, pinned.
func (h *Handle) acquire() (*OpenModule, error) {
	if o, err := h.ready(); o != nil || err != nil {
		return o, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if o, err := h.ready(); o != nil || err != nil {
		return o, err
	}
	o, err := h.open()
	if err != nil && !passing(err) {
		failure := err
		h.failure.Store(&failure)
	}
	return o, err
}

// ready returns neither result if the file has to be opened.
func (h *Handle) ready() (*OpenModule, error) {
	if h.store == nil {
		return nil, errors.New("the module does not come from a Store")
	}
	if h.store.closed.Load() {
		return nil, fmt.Errorf("%s: %w", h.name(), fs.ErrClosed)
	}
	if err := h.failure.Load(); err != nil {
		return nil, *err
	}
	if src := h.source.Load(); src != nil {
		return src.pinned(), nil
	}
	return nil, nil
}

func (src *source) pinned() *OpenModule {
	if o := src.current.Load(); o != nil && o.pin() {
		return o
	}
	return nil
}

// passing reports whether err is about this process and not about the file.
func passing(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

func (h *Handle) name() string {
	if h.ref.Path == "" && h.ref.BuildID != "" {
		return "build ID " + h.ref.BuildID
	}
	return h.ref.Path
}

func (h *Handle) open() (*OpenModule, error) {
	if h.image != nil {
		return h.openImage()
	}
	if h.places == nil {
		h.places = h.store.candidates(h.ref)
	}
	var worst error
	for _, p := range h.places {
		o, err := h.openAt(p)
		if err == nil {
			h.source.Store(o.source)
			return o, nil
		}
		// That a file was refused says more than that another was missing.
		if worst == nil || errors.Is(worst, fs.ErrNotExist) && !errors.Is(err, fs.ErrNotExist) {
			worst = err
		}
	}
	switch {
	case h.source.Load() != nil && !passing(worst) && !errors.Is(worst, fs.ErrClosed):
		return nil, fmt.Errorf("%s: %w: it was replaced, rewritten or deleted", h.name(), ErrChanged)
	case h.ref.Path == "" && (worst == nil || errors.Is(worst, fs.ErrNotExist)):
		return nil, fmt.Errorf("%s: %w", h.name(), fs.ErrNotExist)
	}
	return nil, worst
}

// candidates lists the places where a file may be, best first.
func (s *Store) candidates(ref Ref) []place {
	places := []place{}
	for _, path := range ref.First {
		places = append(places, place{"", path})
	}
	if ref.Path != "" {
		places = append(places, place{ref.Root, ref.Path})
	}
	if ref.BuildID == "" {
		return places
	}
	if ref.Path != "" && ref.Root != "" {
		places = append(places, place{"", ref.Path})
	}
	for _, path := range ref.Fallbacks {
		places = append(places, place{"", path})
	}
	places = append(places, s.buildIDPlaces(ref.Root, ref.BuildID, "")...)
	if ref.Path == "" { // only names can be wanted, and the debug file has them
		places = append(places, s.buildIDPlaces(ref.Root, ref.BuildID, ".debug")...)
	}
	return places
}

// openAt returns the pinned OpenModule of the file at p, if that is the one wanted.
func (h *Handle) openAt(p place) (*OpenModule, error) {
	f, id, err := openPlace(p)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if o := h.store.opened(id); o != nil {
		if err := h.accepts(f.Name(), o.source); err != nil {
			o.unpin()
			return nil, err
		}
		return o, nil
	}
	m, err := mapOpened(f, id)
	if err != nil {
		return nil, err
	}
	if err := m.checkCode(); err != nil {
		m.unmap()
		return nil, err
	}
	src := h.store.intern(m)
	if err := h.accepts(f.Name(), src); err != nil {
		m.unmap()
		return nil, err
	}
	src.opening.Lock()
	defer src.opening.Unlock()
	if o := src.pinned(); o != nil {
		m.unmap()
		return o, nil
	}
	origin := p
	if p.path != h.ref.Path && strings.HasPrefix(p.path, "/proc/") {
		origin = place{h.ref.Root, h.ref.Path} // nothing lies beside a link in /proc
	}
	o := newObject(h.store, src, origin, m.ELF)
	o.sysroot = h.ref.Root
	o.adopt(m)
	if err := h.store.admit(o); err != nil {
		m.unmap()
		return nil, fmt.Errorf("%s: %w", f.Name(), err)
	}
	return o, nil
}

func (h *Handle) accepts(path string, src *source) error {
	if had := h.source.Load(); had != nil && had != src {
		return ErrChanged
	}
	return checkBuildID(path, src.buildID, h.ref.BuildID)
}

// BuildIDMatches reports whether a file's build ID is the one that a capture
// recorded. perf has room for 20 bytes: every perf cuts a longer ID to that, and
// an old one pads a shorter ID with zeros. A file with no ID matches no recorded one.
func BuildIDMatches(inFile, recorded string) bool {
	const perfDigits = 40
	if inFile == recorded {
		return true
	}
	if inFile == "" || len(recorded) != perfDigits {
		return false
	}
	padded := inFile + strings.Repeat("0", perfDigits)
	return padded[:perfDigits] == recorded
}

// checkBuildID accepts any file if want is empty.
func checkBuildID(path, got, want string) error {
	if want == "" || BuildIDMatches(got, want) {
		return nil
	}
	if got == "" {
		got = "none"
	}
	return fmt.Errorf("%s: %w: the file has %s, but %s is needed", path, ErrMismatch, got, want)
}

func (h *Handle) openImage() (*OpenModule, error) {
	if h.image.Size() > maxImage {
		return nil, fmt.Errorf("%s: an image of %d bytes is past the limit of %d", h.ref.Path, h.image.Size(), maxImage)
	}
	// Grow as bytes arrive: the size may come from a damaged capture. A short
	// image still has its headers.
	data, err := io.ReadAll(io.NewSectionReader(h.image, 0, h.image.Size()))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.ref.Path, err)
	}
	f, err := Parse(h.ref.Path, data)
	if err != nil {
		return nil, err
	}
	if h.source.Load() == nil {
		h.source.Store(newSource(identity{}, f))
	}
	o := newObject(h.store, h.source.Load(), place{}, f)
	if err := h.store.admit(o); err != nil {
		return nil, fmt.Errorf("%s: %w", h.ref.Path, err)
	}
	o.Charge(int64(len(data)))
	return o, nil
}
