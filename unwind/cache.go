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

// keyOf takes the number that objfile.Handle.CodeIDs or Space.Map gives a byte of code.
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
	// Return addresses are few and come again and again. Interrupted addresses are
	// many, and would spread them over more of the processor's cache.
	tables   [2]atomic.Pointer[table] // by the low bit of the key
	maxBytes int64

	_  [64]byte // keeps writers off the readers' cache line
	mu sync.Mutex
	// Thousands of addresses share each distinct rule.
	distinct  map[uint64]*frameRule
	ruleBytes int64
}

// A table is a hash table with open addressing. It is kept dense, up to three
// quarters full: a second probe costs less than a miss in the processor's cache.
type table struct {
	slots []slot
	// The whole rules stand apart, so that the sprinter's slots stay small. One is
	// nil until a walker has needed it.
	rules []atomic.Pointer[frameRule]
	used  int
}

type slot struct {
	key   atomic.Uint64 // is set last
	short atomic.Uint64
}

const (
	slotBytes  = int64(unsafe.Sizeof(slot{}) + unsafe.Sizeof(&frameRule{}))
	minSlots   = 1 << 6
	firstSlots = 1 << 12
)

var ruleSeed = maphash.MakeSeed()

func newTable(slots int) *table {
	return &table{slots: make([]slot, slots), rules: make([]atomic.Pointer[frameRule], slots)}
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

func (t *table) fill(i uint64, key cacheKey, short uint64, r *frameRule) {
	t.used++
	if r != nil {
		t.rules[i].Store(r)
	}
	t.slots[i].short.Store(short)
	t.slots[i].key.Store(key)
}

// find returns the whole rule for key, or nil, and its slot.
func (c *cache) find(key cacheKey) (*frameRule, *slot) {
	if t := c.tables[key&1].Load(); t != nil {
		if i, found := t.probe(key); found {
			return t.rules[i].Load(), &t.slots[i]
		}
	}
	return nil, nil
}

// add caches the short form of a rule and, unless r is nil, a copy of the whole.
// It returns what find would.
func (c *cache) add(key cacheKey, r *frameRule, short shortRule) (*frameRule, *slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tableWithRoom(&c.tables[key&1])
	if r != nil {
		r = c.intern(r)
	}
	i, found := t.probe(key)
	if !found {
		t.fill(i, key, uint64(short), r)
	} else if r != nil && !t.rules[i].CompareAndSwap(nil, r) {
		r = t.rules[i].Load()
	}
	return r, &t.slots[i]
}

func (c *cache) intern(r *frameRule) *frameRule {
	hash := maphash.Comparable(ruleSeed, r.Rule) + uint64(r.method) + uint64(r.reason)<<8 + maphash.Comparable(ruleSeed, r.stackSwitch)
	if had := c.distinct[hash]; had != nil && *had == *r {
		return had
	}
	kept := *r
	c.distinct[hash] = &kept
	c.ruleBytes += int64(unsafe.Sizeof(kept)) + int64(r.ExpressionBytes())
	return &kept
}

// tableWithRoom gives a third of the limit to each table, and to distinct rules.
func (c *cache) tableWithRoom(current *atomic.Pointer[table]) *table {
	share := int64(defaultCacheBytes / 3)
	if c.maxBytes > 0 {
		share = c.maxBytes / 3
	}
	maxSlots := 1 << (bits.Len64(uint64(min(max(share/slotBytes, minSlots), 1<<30))) - 1)
	t := current.Load()
	full := t != nil && t.used >= len(t.slots)/4*3
	switch {
	case t == nil || c.ruleBytes > share || full && len(t.slots) == maxSlots:
		c.distinct, c.ruleBytes = map[uint64]*frameRule{}, 0
		for i := range c.tables {
			c.tables[i].Store(newTable(min(firstSlots, maxSlots)))
		}
	case full:
		current.Store(t.grown(2 * len(t.slots)))
	}
	return current.Load()
}

func (t *table) grown(slots int) *table {
	bigger := newTable(slots)
	for i := range t.slots {
		if key := t.slots[i].key.Load(); key != 0 {
			at, _ := bigger.probe(key)
			bigger.fill(at, key, t.slots[i].short.Load(), t.rules[i].Load())
		}
	}
	return bigger
}
