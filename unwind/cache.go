package unwind

import (
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	"example.com/unspool/machine"
)

// A cacheKey names an address of some code, on one architecture, as interrupted
// or as a return address. It is never zero.
type cacheKey = uint64

const keyShift = 3

// keyOf takes the number that object.Handle.Key or Space.Map gives a byte of code.
func keyOf(code uint64, a machine.Arch, exact bool) cacheKey {
	key := code<<keyShift | uint64(a)<<1
	if exact {
		key |= 1
	}
	return key
}

// A cache holds rules by key. Reading takes no lock and writes nothing, so
// goroutines do not slow each other: a slot is filled once and never reused. A
// table that is full gives way to a larger one or, at the limit, an empty one.
type cache struct {
	table    atomic.Pointer[table]
	maxBytes int64

	_  [64]byte // keeps writers off the readers' cache line
	mu sync.Mutex
	// Thousands of addresses share each distinct rule.
	distinct  map[uint64]*rule
	ruleBytes int64
	used      int
}

// A table is a hash table with open addressing. It is never more than half full.
type table struct {
	slots []slot
	rules []*rule // apart, so that the sprinter's slots stay small
}

type slot struct {
	key   atomic.Uint64 // is set last
	short atomic.Uint64
}

const (
	slotBytes  = int64(unsafe.Sizeof(slot{}) + unsafe.Sizeof(&rule{}))
	minSlots   = 1 << 6
	firstSlots = 1 << 12
)

var ruleSeed = maphash.MakeSeed()

func newTable(slots int) *table {
	return &table{make([]slot, slots), make([]*rule, slots)}
}

// home is Fibonacci hashing.
func home(key cacheKey, mask uint64) uint64 { return key * 0x9e3779b97f4a7c15 >> 34 & mask }

// probe returns the slot of key, or the empty one where it belongs.
func (t *table) probe(key cacheKey) (i uint64, found bool) {
	mask := uint64(len(t.slots) - 1)
	for i = home(key, mask); ; i = (i + 1) & mask {
		if k := t.slots[i].key.Load(); k == key || k == 0 {
			return i, k == key
		}
	}
}

func (t *table) fill(i uint64, key cacheKey, short uint64, r *rule) {
	t.rules[i] = r
	t.slots[i].short.Store(short)
	t.slots[i].key.Store(key)
}

// find returns the rule for key and its slot, or nil.
func (c *cache) find(key cacheKey) (*rule, *slot) {
	if t := c.table.Load(); t != nil {
		if i, found := t.probe(key); found {
			return t.rules[i], &t.slots[i]
		}
	}
	return nil, nil
}

// add caches a copy of r, and returns what find would.
func (c *cache) add(key cacheKey, r *rule, short shortRule) (*rule, *slot) {
	hash := maphash.Comparable(ruleSeed, r.Rule) + uint64(r.method) + uint64(r.reason)<<8 + uint64(r.crossing)<<16
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tableWithRoom()
	i, found := t.probe(key)
	if !found {
		t.fill(i, key, uint64(short), c.intern(hash, r))
		c.used++
	}
	return t.rules[i], &t.slots[i]
}

func (c *cache) intern(hash uint64, r *rule) *rule {
	if had := c.distinct[hash]; had != nil && *had == *r {
		return had
	}
	kept := *r
	c.distinct[hash] = &kept
	c.ruleBytes += int64(unsafe.Sizeof(kept)) + int64(r.ExpressionBytes())
	return &kept
}

// tableWithRoom gives half of the limit to slots and half to distinct rules.
func (c *cache) tableWithRoom() *table {
	half := int64(defaultCacheBytes / 2)
	if c.maxBytes > 0 {
		half = c.maxBytes / 2
	}
	maxSlots := 1 << (bits.Len64(uint64(min(max(half/slotBytes, minSlots), 1<<30))) - 1)
	old := c.table.Load()
	switch {
	case old == nil || c.ruleBytes > half || c.used >= maxSlots/2:
		c.distinct, c.ruleBytes, c.used = map[uint64]*rule{}, 0, 0
		c.table.Store(newTable(min(firstSlots, maxSlots)))
	case c.used >= len(old.slots)/4 && len(old.slots) < maxSlots: // sparse tables rarely need a second probe
		c.table.Store(old.grown(min(4*len(old.slots), maxSlots)))
	}
	return c.table.Load()
}

func (t *table) grown(slots int) *table {
	bigger := newTable(slots)
	for i := range t.slots {
		if key := t.slots[i].key.Load(); key != 0 {
			at, _ := bigger.probe(key)
			bigger.fill(at, key, t.slots[i].short.Load(), t.rules[i])
		}
	}
	return bigger
}
