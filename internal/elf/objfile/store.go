package objfile

import (
	"cmp"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
)

// Limits on what a Store keeps open.
const (
	defaultMaxBytes = 1 << 30
	maxOpenModules  = 256
	// mappingCost is charged for each mapped file. It stands for the parsed
	// headers and the page tables, and lets a byte limit bound the mappings.
	mappingCost = 64 << 10
)

// A Store is the inside of a module.Store. It keeps one OpenModule for each file
// in recent use. The zero value has the default options.
type Store struct {
	debugDirs []string
	maxBytes  int64

	bytes  atomic.Int64  // the sum of what the open modules have been charged
	clock  atomic.Uint64 // advances with uses, to order them for eviction
	closed atomic.Bool

	versions versionTable

	mu   sync.Mutex
	open map[*OpenModule]struct{}
}

// NewStore returns an empty Store. Nil debugDirs and zero maxBytes mean the
// defaults, and negative maxBytes means no limit on bytes or on open files.
func NewStore(debugDirs []string, maxBytes int64) *Store {
	return &Store{debugDirs: slices.Clone(debugDirs), maxBytes: maxBytes}
}

// DebugDirs returns the directories in which debug files are looked for.
func (s *Store) DebugDirs() []string {
	if s.debugDirs == nil {
		return []string{"/usr/lib/debug"}
	}
	return s.debugDirs
}

// pinOpen returns the pinned OpenModule of a file that is open already, or nil.
func (s *Store) pinOpen(id fileID) *OpenModule {
	version := s.versions.find(id)
	if version == nil {
		return nil
	}
	o := version.pinOpen()
	if o == nil {
		return nil
	}
	// A rewrite may have kept the file's size and time, and so its ID.
	if Guard(o.checkFingerprints) != nil {
		o.unpin()
		return nil
	}
	return o
}

// admit makes o the OpenModule of its file, and evicts others to make room.
func (s *Store) admit(o *OpenModule) error {
	if err := s.register(o); err != nil {
		return err
	}
	o.Charge(mappingCost)
	s.trim(o) // there may be too many files, however few the bytes
	return nil
}

func (s *Store) register(o *OpenModule) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return fs.ErrClosed
	}
	if s.open == nil {
		s.open = map[*OpenModule]struct{}{}
	}
	s.open[o] = struct{}{}
	o.version.open.Store(o)
	return nil
}

func (s *Store) isLimited() bool { return s.maxBytes >= 0 }

func (s *Store) hasTooManyBytes() bool {
	return s.isLimited() && s.bytes.Load() > cmp.Or(s.maxBytes, defaultMaxBytes)
}

func (s *Store) hasTooManyFilesLocked() bool {
	return s.isLimited() && len(s.open) > maxOpenModules
}

// trim evicts the least recently used modules until the limits hold. It spares
// keep, or one file larger than the limit would be rebuilt for every lookup.
func (s *Store) trim(keep *OpenModule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.hasTooManyBytes() || s.hasTooManyFilesLocked() {
		oldest := s.oldestLocked(keep)
		if oldest == nil {
			return
		}
		s.evictLocked(oldest)
	}
}

// oldestLocked returns the least recently used module other than except, or nil.
func (s *Store) oldestLocked(except *OpenModule) *OpenModule {
	var oldest *OpenModule
	for o := range s.open {
		if o == except {
			continue
		}
		if oldest == nil || o.lastUse.Load() < oldest.lastUse.Load() {
			oldest = o
		}
	}
	return oldest
}

func (s *Store) evict(o *OpenModule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evictLocked(o)
}

// evictLocked drops the Store's own pin. The files are unmapped when the last
// user is done.
func (s *Store) evictLocked(o *OpenModule) {
	if _, isOpen := s.open[o]; !isOpen {
		return
	}
	delete(s.open, o)
	o.version.open.CompareAndSwap(o, nil)
	charged := o.charged.Swap(evicted)
	s.bytes.Add(-charged)
	o.unpin()
}

// Close evicts everything. Later uses fail with fs.ErrClosed.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed.Store(true)
	for o := range s.open {
		s.evictLocked(o)
	}
}
