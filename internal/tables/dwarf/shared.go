package dwarf

import (
	"sync"
	"sync/atomic"
)

// lazily returns *p, which the first caller builds under mu.
func lazily[T any](mu *sync.Mutex, p *atomic.Pointer[T], build func() *T) *T {
	if v := p.Load(); v != nil {
		return v
	}
	return buildOnce(mu, p, build)
}

// buildOnce is the slow half of lazily. The hottest callers load *p themselves,
// so that they make no closure once it is built.
func buildOnce[T any](mu *sync.Mutex, p *atomic.Pointer[T], build func() *T) *T {
	mu.Lock()
	// Reading a mapped file that has been truncated panics, and the caller recovers.
	defer mu.Unlock()
	v := p.Load()
	if v == nil {
		v = build()
		p.Store(v)
	}
	return v
}

// A sharedMap holds values that any unit may ask for. Its lock is not held while
// a value is made, so two goroutines may both make one, and the first is kept.
type sharedMap[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]*V
}

// get returns the value of key, or nil.
func (m *sharedMap[K, V]) get(key K) *V {
	m.mu.Lock()
	defer m.mu.Unlock() // the key may be in a mapped file
	return m.values[key]
}

// add gives key the value v unless it has one, and returns the value that it has.
func (m *sharedMap[K, V]) add(key K, v *V) *V {
	m.mu.Lock()
	defer m.mu.Unlock()
	if first := m.values[key]; first != nil {
		return first
	}
	if m.values == nil {
		m.values = map[K]*V{}
	}
	m.values[key] = v
	return v
}

// scratch holds the buffers in which tables grow before they are copied to
// their exact size. It belongs to one goroutine, from newScratch to release.
type scratch struct {
	abbrevs []abbrev
	specs   []attrSpec
	layouts layoutTable
	offsets []uint32
	rows    []packedRow
	calls   []call
	spans   []span
	index   indexBuilder
	text    []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newScratch() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() { scratches.Put(s) }
