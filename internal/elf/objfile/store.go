package objfile

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// Limits on what a Store keeps open.
const (
	defaultMaxBytes = 1 << 30
	// maxOpenFiles counts debug files too. Each takes one or two of the 65,530
	// mappings that Linux allows a process by default.
	maxOpenFiles = 16 << 10
	// mappingCost is charged for each mapped file. It stands for the parsed
	// headers and the page tables, and lets a byte limit bound the mappings.
	mappingCost = 64 << 10
	// copyCost takes its place for a file that is on the heap, on top of its size.
	copyCost = 8 << 10
)

const systemDebugDir = "/usr/lib/debug"

// A Store is the inside of a module.Store. It keeps one OpenModule for each file
// in recent use. The zero value has the default options.
type Store struct {
	debugDirs []string
	indexDirs []string
	maxBytes  int64

	supplied   *catalog // see SetFiles
	looseDebug *catalog // what lies in debugDirs under any name, if the user chose them

	bytes  atomic.Int64  // the sum of what the open modules have been charged
	files  atomic.Int64  // how many files they have
	clock  atomic.Uint64 // advances with uses, to order them for eviction
	closed atomic.Bool

	versions versionTable

	mu      sync.Mutex
	open    map[*OpenModule]struct{}
	victims []victim // see oldestLocked
}

// A victim is a module, and its last use at the time when the modules were sorted.
type victim struct {
	module  *OpenModule
	lastUse uint64
}

// NewStore returns an empty Store. Nil debugDirs and zero maxBytes mean the
// defaults, and negative maxBytes means no limit on bytes or on open files.
func NewStore(debugDirs []string, maxBytes int64) *Store {
	// The system's directory keeps to its layout, and is too large to search for nothing.
	chosen := slices.DeleteFunc(slices.Clone(debugDirs), func(dir string) bool { return dir == systemDebugDir })
	return &Store{
		debugDirs:  slices.Clone(debugDirs),
		maxBytes:   maxBytes,
		looseDebug: newCatalog(chosen, maxDebugDirEntries, ".build-id"),
	}
}

// DebugDirs returns the directories in which debug files are looked for.
func (s *Store) DebugDirs() []string {
	if s.debugDirs == nil {
		return []string{systemDebugDir}
	}
	return s.debugDirs
}

// pinOpen returns the pinned OpenModule of a file that is open already, or nil.
func (s *Store) pinOpen(f *os.File, key versionKey) *OpenModule {
	version := s.versions.find(key)
	if version == nil {
		return nil
	}
	o := version.pinOpen()
	if o == nil {
		return nil
	}
	// A rewrite may have kept the file's size and time, and so its ID.
	err := Guard(func() error {
		main := (*o.watched.Load())[0]
		if !main.isCurrent(f) {
			return errFault
		}
		return o.checkUnchanged()
	})
	if err != nil {
		o.unpin()
		return nil
	}
	return o
}

// admit makes o the OpenModule of its file, charges it cost, and evicts others to
// make room.
func (s *Store) admit(o *OpenModule, cost int64) error {
	if err := s.register(o); err != nil {
		return err
	}
	s.countFile(o)
	o.Charge(cost)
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

// countFile counts one more file of o against the limit.
func (s *Store) countFile(o *OpenModule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, isOpen := s.open[o]; isOpen {
		o.counted++
		s.files.Add(1)
	}
}

func (s *Store) isOverfull() bool {
	if s.maxBytes < 0 {
		return false
	}
	return s.bytes.Load() > cmp.Or(s.maxBytes, defaultMaxBytes) || s.files.Load() > maxOpenFiles
}

// trim evicts the least recently used modules until the limits hold. It spares
// keep, or one file larger than the limit would be rebuilt for every lookup.
func (s *Store) trim(keep *OpenModule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.isOverfull() {
		oldest := s.oldestLocked(keep)
		if oldest == nil {
			return
		}
		s.evictLocked(oldest)
	}
}

// oldestLocked returns the least recently used module other than except, or nil.
//
// One sorting serves many evictions. A module that was used or opened since is newer
// than every other in the list, so the first that was not is still the oldest.
func (s *Store) oldestLocked(except *OpenModule) *OpenModule {
	for len(s.victims) > 0 {
		v := s.popVictimLocked()
		if v.module != except && v.module.lastUse.Load() == v.lastUse {
			return v.module
		}
	}
	for o := range s.open {
		if o != except {
			s.victims = append(s.victims, victim{o, o.lastUse.Load()})
		}
	}
	if len(s.victims) == 0 {
		return nil
	}
	slices.SortFunc(s.victims, func(a, b victim) int { return cmp.Compare(a.lastUse, b.lastUse) })
	return s.popVictimLocked().module
}

func (s *Store) popVictimLocked() victim {
	v := s.victims[0]
	s.victims[0] = victim{}
	s.victims = s.victims[1:]
	return v
}

func (s *Store) evict(o *OpenModule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evictLocked(o)
	s.victims = nil // which would keep o's tables alive
}

// discard evicts a module that is spoiled, and voids the answers that caches have of it.
func (s *Store) discard(o *OpenModule) {
	s.evict(o)
	o.version.renewCodeIDs()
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
	s.files.Add(-o.counted)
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
	s.victims = nil
	s.versions.closeDetours()
}
