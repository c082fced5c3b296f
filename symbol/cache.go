package symbol

import (
	"slices"
	"sync"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
)

// A query names an address in a file.
type query struct {
	file     objfile.CodeID // of the file's first byte
	value    uint64         // an ELF address, or a file offset if isOffset
	isOffset bool
}

// An answer is immutable but for its place in the order of use.
type answer struct {
	locations []Location
	err       error

	query        query
	size         int64
	newer, older *answer
}

// A cache keeps the answers that were used last. It is cut into shards so that
// goroutines seldom wait for one another.
type cache struct {
	shards []shard // their number is a power of two
}

// A shard keeps its answers in a circular list, in order of use.
type shard struct {
	mu      sync.Mutex
	answers map[query]*answer
	ring    answer // the list's sentinel: ring.older is the newest, and ring.newer the oldest
	free    int64  // bytes that may still be added
}

const (
	maxShards     = 16
	minShardBytes = 256 << 10
)

func newCache(bytes int64) *cache {
	n := int64(1)
	for n < maxShards && bytes/(2*n) >= minShardBytes {
		n *= 2
	}
	c := &cache{shards: make([]shard, n)}
	for i := range c.shards {
		s := &c.shards[i]
		s.answers = map[query]*answer{}
		s.free = bytes / n
		s.ring.newer, s.ring.older = &s.ring, &s.ring
	}
	return c
}

// shardOf spreads neighbouring addresses over the shards by Fibonacci hashing.
func (c *cache) shardOf(q query) *shard {
	const goldenRatio = 0x9e3779b97f4a7c15
	hash := ((uint64(q.file) + q.value) * goldenRatio) >> 32
	return &c.shards[hash&uint64(len(c.shards)-1)]
}

func (c *cache) get(q query) *answer {
	s := c.shardOf(q)
	s.mu.Lock()
	a := s.answers[q]
	if a != nil && a != s.ring.older {
		a.unlink()
		s.makeNewest(a)
	}
	s.mu.Unlock()
	return a
}

func (c *cache) put(q query, locations []Location, err error) {
	a := &answer{locations: slices.Clone(locations), err: err, query: q}
	a.size = a.measure()
	s := c.shardOf(q)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers[q] != nil { // another goroutine was quicker
		return
	}
	s.answers[q] = a
	s.makeNewest(a)
	s.free -= a.size
	for s.free < 0 {
		oldest := s.ring.newer
		oldest.unlink()
		delete(s.answers, oldest.query)
		s.free += oldest.size
	}
}

// measure estimates the heap that a holds. It counts the strings although answers
// share them, since an answer keeps them alive after their file has been evicted.
func (a *answer) measure() int64 {
	const mapEntrySize = 64
	size := int(unsafe.Sizeof(*a)) + mapEntrySize + cap(a.locations)*int(unsafe.Sizeof(Location{}))
	for i := range a.locations {
		l := &a.locations[i]
		size += len(l.Function) + len(l.Linkage) + len(l.File)
	}
	if a.err != nil {
		size += 2 * len(a.err.Error())
	}
	return int64(size)
}

func (a *answer) unlink() {
	a.newer.older, a.older.newer = a.older, a.newer
}

func (s *shard) makeNewest(a *answer) {
	a.newer, a.older = &s.ring, s.ring.older
	a.newer.older, a.older.newer = a, a
}
