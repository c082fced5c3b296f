package objfile

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// An OpenModule is an open ELF file with its debug files and all that has been
// built from them. It is valid only inside Handle.Use.
type OpenModule struct {
	Main *ELF

	store   *Store
	version *fileVersion
	sysroot string // the Root of the Ref, which Main may lie outside

	pins     atomic.Int64          // one for the Store, and one for each Use; at zero the files are unmapped
	lastUse  atomic.Uint64         // a reading of Store.clock
	charged  atomic.Int64          // bytes counted against the Store's limit, or evicted
	spoiled  atomic.Pointer[error] // see spoil
	nextStat atomic.Int64          // when stat is next asked about the files; see watch.go
	lazies   [maxLazies]lazyCell

	mu       sync.Mutex
	mappings []*mapping                 // all that must be unmapped
	watched  atomic.Pointer[[]*mapping] // those that Use checks for a change
	counted  int64                      // how many are in Store.files; guarded by Store.mu
	splits   splitFiles
}

// evicted is OpenModule.charged once the Store no longer counts the module.
const evicted = math.MinInt64

// maxWatched bounds the cost of Use: a program may have thousands of .dwo files.
// Further files are copied instead, unless they are larger than maxCopiedUnwatched.
const (
	maxWatched         = 4
	maxCopiedUnwatched = 64 << 20
)

// newOpenModule returns a module that is pinned for the caller, who must pass it
// to Store.admit.
func newOpenModule(s *Store, version *fileVersion, main *ELF) *OpenModule {
	o := &OpenModule{Main: main, store: s, version: version}
	main.owner = o
	o.pins.Store(2) // the Store's and the caller's
	o.lastUse.Store(s.clock.Add(1))
	return o
}

// adopt makes o responsible for unmapping m.
func (o *OpenModule) adopt(m *mapping) {
	o.mu.Lock()
	defer o.mu.Unlock()
	m.owner = o
	o.mappings = append(o.mappings, m)
	if !o.watchesEnough() || !m.isCopied() {
		var watched []*mapping
		if old := o.watched.Load(); old != nil {
			watched = slices.Clip(*old)
		}
		watched = append(watched, m)
		o.watched.Store(&watched)
	}
	// A Store that is dropped without Close must not leak its mappings.
	runtime.AddCleanup(o, func(unmap func()) { unmap() }, m.unmap)
}

// watchesEnough reports whether o should watch no more files than it must.
func (o *OpenModule) watchesEnough() bool {
	watched := o.watched.Load()
	return watched != nil && len(*watched) >= maxWatched
}

// pin keeps o's files mapped until unpin. It fails if they are unmapped already.
func (o *OpenModule) pin() bool {
	for {
		pins := o.pins.Load()
		if pins == 0 {
			return false
		}
		if o.pins.CompareAndSwap(pins, pins+1) {
			o.markUsed()
			return true
		}
	}
}

// markUsed makes o the last module to be evicted. If it is that already, nothing
// is written, so that goroutines that use one file do not contend for the clock.
func (o *OpenModule) markUsed() {
	clock := &o.store.clock
	if o.lastUse.Load() != clock.Load() {
		o.lastUse.Store(clock.Add(1))
	}
}

func (o *OpenModule) unpin() {
	if o.pins.Add(-1) == 0 {
		for _, m := range o.mappings {
			m.unmap()
		}
	}
}

// spoil makes every use of o that has yet to end fail with err, since what o has
// built cannot be trusted. The next use starts afresh.
func (o *OpenModule) spoil(err error) { o.spoiled.CompareAndSwap(nil, &err) }

// Charge counts heap memory against the Store's limit, which may evict other
// modules. It does nothing on a nil OpenModule.
func (o *OpenModule) Charge(bytes int64) {
	if o == nil {
		return
	}
	for {
		charged := o.charged.Load()
		if charged == evicted {
			return // nothing would ever subtract these bytes again
		}
		if o.charged.CompareAndSwap(charged, charged+bytes) {
			break
		}
	}
	o.store.bytes.Add(bytes)
	if o.store.isOverfull() {
		o.store.trim(o)
	}
}
