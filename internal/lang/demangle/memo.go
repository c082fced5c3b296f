package demangle

import (
	"sync"
	"unsafe"
)

// A Memo sees to it that each name is demangled once, however many Names have it
// and however many goroutines ask. A function's cold part, its symbol and its
// copies in other units all have Names of their own. The zero Memo is ready to use.
type Memo struct {
	// The shards are chosen by a name's length, so that goroutines seldom wait.
	shards [16]memoShard
}

type memoShard struct {
	mu      sync.Mutex
	entries [forms]map[string]*memoEntry
}

type memoEntry struct {
	once  sync.Once
	plain string
}

// demangle is Demangle, and also returns how many bytes of heap it added to m.
// It keeps name.
func (m *Memo) demangle(name string, form Form) (plain string, grew int) {
	if !IsMangled(name) {
		return name, 0
	}
	e := m.shards[len(name)%len(m.shards)].entry(name, form)
	e.once.Do(func() {
		const mapEntrySize = 48
		e.plain = Demangle(name, form)
		grew = len(e.plain) + int(unsafe.Sizeof(*e)) + mapEntrySize
	})
	return e.plain, grew
}

func (s *memoShard) entry(name string, form Form) *memoEntry {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[form][name]
	if e == nil {
		if s.entries[form] == nil {
			s.entries[form] = map[string]*memoEntry{}
		}
		e = new(memoEntry)
		s.entries[form][name] = e
	}
	return e
}
