package objfile

import (
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"weak"
)

// Limits on what a Store keeps open.
const (
	defaultMaxBytes = 1 << 30
	maxOpenObjects  = 256
	// mappingCost is charged for each mapped file. It stands for the parsed
	// headers and the page tables, and lets a byte limit bound the mappings.
	mappingCost = 64 << 10
)

// A Store is the type behind module.Store. It keeps one OpenModule for each file in
// recent use.
type Store struct {
	debugDirs []string
	maxBytes  int64

	bytes  atomic.Int64  // charged to the open objects
	clock  atomic.Uint64 // orders uses, for eviction
	closed atomic.Bool

	mu      sync.Mutex
	sources map[identity]weak.Pointer[source]
	pruneAt int // the size at which to drop dead entries from sources
	open    map[*OpenModule]struct{}
}

// NewStore returns an empty Store. Nil debugDirs and zero maxBytes mean the
// defaults, and negative maxBytes no limit.
func NewStore(debugDirs []string, maxBytes int64) *Store {
	return &Store{debugDirs: slices.Clone(debugDirs), maxBytes: maxBytes}
}

// DebugDirs returns the folders in which debug files are looked for.
func (s *Store) DebugDirs() []string {
	if s.debugDirs == nil {
		return []string{"/usr/lib/debug"}
	}
	return s.debugDirs
}

// A source is one version of one file. It outlives the file's eviction, for as
// long as any Handle stands for it.
type source struct {
	id      identity
	size    uint64
	buildID string
	print   fingerprint

	key     atomic.Uint64
	current atomic.Pointer[OpenModule]
	fetched atomic.Pointer[fetchedFiles]
	opening sync.Mutex
}

// fetchedFiles are the paths that a fetcher gave.
type fetchedFiles struct{ debug, supplement string }

func newSource(id identity, f *ELF) *source {
	src := &source{id: id, size: uint64(len(f.data)), buildID: f.BuildID}
	src.key.Store(uint64(reserveCodeIDs(src.size)))
	return src
}

// opened returns the pinned OpenModule of a file that is open already, or nil. The
// identity alone does not show that it is the same file: timestamps are coarse,
// and reproducible builds fix them.
func (s *Store) opened(id identity) *OpenModule {
	s.mu.Lock()
	src := s.sources[id].Value()
	s.mu.Unlock()
	if src == nil {
		return nil
	}
	o := src.pinned()
	if o != nil && Guard(o.unchanged) != nil {
		o.unpin()
		return nil
	}
	return o
}

// intern returns the one source of a mapped file.
func (s *Store) intern(m *mapped) *source {
	s.mu.Lock()
	defer s.mu.Unlock()
	if src := s.sources[m.id].Value(); src != nil && src.buildID == m.BuildID && src.print == m.print {
		return src
	}
	if len(s.sources) >= s.pruneAt {
		live := map[identity]weak.Pointer[source]{}
		for id, p := range s.sources {
			if p.Value() != nil {
				live[id] = p
			}
		}
		s.sources, s.pruneAt = live, 2*len(live)+64
	}
	src := newSource(m.id, m.ELF)
	src.print = m.print
	s.sources[m.id] = weak.Make(src)
	return src
}

// admit makes o the open OpenModule of its source.
func (s *Store) admit(o *OpenModule) error {
	s.mu.Lock()
	if s.closed.Load() {
		s.mu.Unlock()
		return fs.ErrClosed
	}
	if s.open == nil {
		s.open = map[*OpenModule]struct{}{}
	}
	s.open[o] = struct{}{}
	o.source.current.Store(o)
	s.mu.Unlock()
	o.Charge(mappingCost)
	s.trim(o) // there may be too many files, however few the bytes
	return nil
}

func (s *Store) overLimit() bool {
	limit := s.maxBytes
	if limit == 0 {
		limit = defaultMaxBytes
	}
	return limit > 0 && s.bytes.Load() > limit
}

// trim evicts the least recently used objects until the limits hold. It spares
// keep, or one file larger than the limit would be rebuilt for every lookup.
func (s *Store) trim(keep *OpenModule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.overLimit() || len(s.open) > maxOpenObjects && s.maxBytes >= 0 {
		var oldest *OpenModule
		for o := range s.open {
			if o != keep && (oldest == nil || o.used.Load() < oldest.used.Load()) {
				oldest = o
			}
		}
		if oldest == nil {
			return
		}
		s.evictLocked(oldest)
	}
}

func (s *Store) evict(o *OpenModule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evictLocked(o)
}

// evictLocked drops the Store's own pin. The files are unmapped when the last
// user is done.
func (s *Store) evictLocked(o *OpenModule) {
	if _, ok := s.open[o]; !ok {
		return
	}
	delete(s.open, o)
	o.source.current.CompareAndSwap(o, nil)
	s.bytes.Add(-o.charged.Swap(evicted))
	o.unpin()
}

// Close evicts everything. Later uses fail with fs.ErrClosed.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed.Store(true)
	for _, o := range slices.Collect(maps.Keys(s.open)) {
		s.evictLocked(o)
	}
}
