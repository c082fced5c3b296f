package objfile

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
)

// An OpenModule is an open ELF file with its debug files and all that has been
// built from them. It is valid only inside Handle.Use.
type OpenModule struct {
	Main *ELF

	store   *Store
	source  *source
	origin  place  // where Main was found, for finding its debug files
	sysroot string // the Ref's Root, which Main may lie outside

	pins    atomic.Int64 // one for the Store, and one for each Use
	used    atomic.Uint64
	charged atomic.Int64
	slots   [maxSlots]slotValue

	mu      sync.Mutex
	files   []*mapped                 // all that must be unmapped
	watched atomic.Pointer[[]*mapped] // those whose fingerprints Use checks
	splits  splitFiles
}

// evicted is OpenModule.charged once the Store no longer counts the OpenModule.
const evicted = math.MinInt64

// maxWatched bounds the cost of Use: a program may have thousands of .dwo files.
const maxWatched = 4

func newObject(s *Store, src *source, origin place, main *ELF) *OpenModule {
	o := &OpenModule{Main: main, store: s, source: src, origin: origin}
	main.owner = o
	o.pins.Store(2) // the Store's and the opener's
	o.used.Store(s.clock.Add(1))
	return o
}

// adopt makes o responsible for a mapped file.
func (o *OpenModule) adopt(m *mapped) *ELF {
	o.mu.Lock()
	defer o.mu.Unlock()
	m.owner = o
	o.files = append(o.files, m)
	watched := o.files[:min(len(o.files), maxWatched)]
	o.watched.Store(&watched)
	// A Store that is dropped without Close must not leak its mappings.
	runtime.AddCleanup(o, func(unmap func()) { unmap() }, m.unmap)
	return m.ELF
}

// pin fails if the last user has gone.
func (o *OpenModule) pin() bool {
	for {
		n := o.pins.Load()
		if n == 0 {
			return false
		}
		if o.pins.CompareAndSwap(n, n+1) {
			break
		}
	}
	if clock := &o.store.clock; o.used.Load() != clock.Load() {
		o.used.Store(clock.Add(1))
	}
	return true
}

func (o *OpenModule) unpin() {
	if o.pins.Add(-1) == 0 {
		for _, m := range o.files {
			m.unmap()
		}
	}
}

// unchanged gives ErrChanged, or faults, if a file was rewritten in place.
func (o *OpenModule) unchanged() error {
	if watched := o.watched.Load(); watched != nil {
		for _, m := range *watched {
			if !m.print.matches(m.data) {
				return errFault
			}
		}
	}
	return nil
}

// changed is unchanged for a caller that is not guarded.
func (o *OpenModule) changed() bool { return guard(o.unchanged, func() bool { return true }) != nil }

// Charge accounts heap memory to the Store's limit, which may evict other
// objects. It does nothing on a nil OpenModule.
func (o *OpenModule) Charge(bytes int64) {
	if o == nil {
		return
	}
	for {
		old := o.charged.Load()
		if old == evicted {
			return
		}
		if o.charged.CompareAndSwap(old, old+bytes) {
			break
		}
	}
	if o.store.bytes.Add(bytes); o.store.overLimit() {
		o.store.trim(o)
	}
}

// maxSlots is the number of Slots that the whole program may make.
const maxSlots = 24

var slotCount atomic.Int32

// A Lazy names a piece of state that each OpenModule builds on first use.
type Lazy[T any] struct {
	index int
	build func(*OpenModule) (T, error)
}

type slotValue struct {
	mu     sync.Mutex
	result atomic.Value // *slotResult[T]
}

type slotResult[T any] struct {
	value T
	err   error
}

// NewLazy returns a new Lazy, to be kept in a package variable. build may get
// other slots, but not its own.
func NewLazy[T any](build func(*OpenModule) (T, error)) *Lazy[T] {
	index := int(slotCount.Add(1)) - 1
	if index >= maxSlots {
		panic("object: too many slots: raise maxSlots")
	}
	return &Lazy[T]{index, build}
}

// Get returns the slot's value for o. An error is remembered like a value.
func (s *Lazy[T]) Get(o *OpenModule) (T, error) {
	v := &o.slots[s.index]
	r, ok := v.result.Load().(*slotResult[T])
	if !ok {
		r = s.fill(o, v)
	}
	return r.value, r.err
}

func (s *Lazy[T]) fill(o *OpenModule, v *slotValue) *slotResult[T] {
	v.mu.Lock()
	defer v.mu.Unlock()
	r, ok := v.result.Load().(*slotResult[T])
	if !ok {
		r = new(slotResult[T])
		r.value, r.err = s.build(o)
		v.result.Store(r)
	}
	return r
}
