package unwind

import (
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/machine"
)

// A cacheKey names all that a rule depends on:
//
//	bit  0     whether the address was interrupted, or is a return address
//	bits 1-2   the architecture, as code with no file has none of its own; a fourth needs another bit
//	bits 3-63  the objfile.CodeID of the address
//
// It holds no process address, so one cache serves every process.
type cacheKey uint64

const (
	keyArchShift = 1
	keyShift     = 3

	noKey = 0 // marks an empty entry; no architecture has the number zero
)

// The low bit of a key, which is also the index of its table in the cache.
const (
	returnTable      = 0
	interruptedTable = 1
)

func keyOf(code objfile.CodeID, a machine.Arch, exact bool) cacheKey {
	key := cacheKey(code)<<keyShift | cacheKey(a)<<keyArchShift
	if exact {
		key |= interruptedTable
	}
	return key
}

// firstIndex returns where the search for k starts, in a table of mask+1 entries.
// This is Fibonacci hashing. It keeps the top 30 bits, which are the best mixed.
func (k cacheKey) firstIndex(mask uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15 // as a fraction of 2^64
	return ((uint64(k) * goldenRatio) >> (64 - maxIndexBits)) & mask
}

// A cache holds rules by key.
//
// A lookup takes no lock and writes nothing, so goroutines do not slow each other.
// That is safe because an entry is never given to another key, and its rule never
// changes. Only two things are added to an entry later, each atomically: the whole
// rule, if it began with the short one alone, and the result of the call check.
//
// A table that is full is replaced by a larger one. At the limit on memory both
// tables are replaced by empty ones. A reader that still has an old table gets
// right answers from it.
type cache struct {
	// Return addresses are few and come again and again. Interrupted addresses are
	// many, and in one table would spread them over more of the processor's cache.
	tables   [2]atomic.Pointer[table]
	maxBytes int64

	_ [64]byte // keeps writers off the readers' cache line

	mu sync.Mutex // guards what follows, and all changes of keys and tables
	// Thousands of addresses share each distinct rule. The map's key is its hash.
	distinct  map[uint64]*frameRule
	ruleBytes int64 // the memory that the distinct rules take

	spans spanCache
}

// A table is a hash table with open addressing, whose size is a power of two.
type table struct {
	entries []cacheEntry
	// The whole rule of entries[i] is rules[i]. They stand apart so that the fast
	// path reads less memory. One may be nil until the full path has needed it.
	rules []atomic.Pointer[frameRule]
	used  int
}

// A cacheEntry is all that the fast path reads for one address.
type cacheEntry struct {
	key   atomic.Uint64 // a cacheKey, or noKey
	short atomic.Uint64 // a shortRule
}

// Sizes of a table.
const (
	bytesPerEntry  = int64(unsafe.Sizeof(cacheEntry{}) + unsafe.Sizeof(&frameRule{}))
	minEntries     = 1 << 6
	initialEntries = 1 << 12
	maxIndexBits   = 30
)

func (e *cacheEntry) shortRule() shortRule { return shortRule(e.short.Load()) }

// recordCallCheck notes whether the entry's address follows a call, so that the code
// is read only once. If the table is being replaced the note may be lost, and the
// check is then made again.
func (e *cacheEntry) recordCallCheck(followsCall bool) {
	if followsCall {
		e.short.And(^uint64(callUnchecked))
	} else {
		e.short.Or(uint64(notAfterCall))
	}
}

func newTable(entries int) *table {
	return &table{entries: make([]cacheEntry, entries), rules: make([]atomic.Pointer[frameRule], entries)}
}

// isFull reports whether t is three quarters full. It is kept so dense because a
// second probe costs less than a miss in the processor's cache.
func (t *table) isFull() bool { return t.used >= len(t.entries)/4*3 }

// probe returns the index of key, or that of the empty entry where it belongs.
func (t *table) probe(key cacheKey) (i uint64, found bool) {
	mask := uint64(len(t.entries) - 1)
	for i = key.firstIndex(mask); ; i = (i + 1) & mask {
		if k := cacheKey(t.entries[i].key.Load()); k == key || k == noKey {
			return i, k == key
		}
	}
}

// fill sets an empty entry. The key comes last, so that a reader who finds it
// finds the rest too.
func (t *table) fill(i uint64, key cacheKey, short shortRule, whole *frameRule) {
	t.used++
	if whole != nil {
		t.rules[i].Store(whole)
	}
	t.entries[i].short.Store(uint64(short))
	t.entries[i].key.Store(uint64(key))
}

// doubled returns a copy of t with twice the room.
func (t *table) doubled() *table {
	bigger := newTable(2 * len(t.entries))
	for i := range t.entries {
		key := cacheKey(t.entries[i].key.Load())
		if key == noKey {
			continue
		}
		at, _ := bigger.probe(key)
		bigger.fill(at, key, t.entries[i].shortRule(), t.rules[i].Load())
	}
	return bigger
}

// tableFor returns the place of the table to which key belongs.
func (c *cache) tableFor(key cacheKey) *atomic.Pointer[table] {
	return &c.tables[key&interruptedTable]
}

// find returns the whole rule for key and its entry. The rule is nil if only the
// short one is cached, and both are nil if nothing is.
func (c *cache) find(key cacheKey) (*frameRule, *cacheEntry) {
	t := c.tableFor(key).Load()
	if t == nil {
		return nil, nil
	}
	i, found := t.probe(key)
	if !found {
		return nil, nil
	}
	return t.rules[i].Load(), &t.entries[i]
}

// add caches a short rule and, unless whole is nil, a copy of the whole rule. What
// is cached for key already stays. It returns the entry, and the cached whole rule
// if it was given one.
func (c *cache) add(key cacheKey, whole *frameRule, short shortRule) (*frameRule, *cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.makeRoom(c.tableFor(key))
	if whole != nil {
		whole = c.intern(whole)
	}
	i, found := t.probe(key)
	switch {
	case !found:
		t.fill(i, key, short, whole)
	case whole != nil:
		t.rules[i].CompareAndSwap(nil, whole)
		whole = t.rules[i].Load()
	}
	return whole, &t.entries[i]
}

var ruleSeed = maphash.MakeSeed()

// intern returns a copy of r that belongs to the cache, and that equal rules share.
func (c *cache) intern(r *frameRule) *frameRule {
	// The hash leaves out some fields, so rules with one hash must still be compared.
	hash := maphash.Comparable(ruleSeed, r.Rule) + uint64(r.method) + uint64(r.reason)<<8
	if r.stackSwitch.Exists() {
		hash += maphash.Comparable(ruleSeed, r.stackSwitch)
	}
	if known := c.distinct[hash]; known != nil && *known == *r {
		return known
	}
	kept := *r
	c.distinct[hash] = &kept
	c.ruleBytes += int64(unsafe.Sizeof(kept)) + int64(r.ExpressionBytes())
	return &kept
}

// makeRoom returns the table at current, which it first replaces if there is no
// room for another rule.
func (c *cache) makeRoom(current *atomic.Pointer[table]) *table {
	// The two tables and the distinct rules each get a third of the memory.
	share := int64(defaultCacheBytes / 3)
	if c.maxBytes > 0 {
		share = c.maxBytes / 3
	}
	switch t := current.Load(); {
	case t == nil || c.ruleBytes > share:
		c.empty(share)
	case !t.isFull():
		return t
	case len(t.entries) < maxEntries(share):
		current.Store(t.doubled())
	default:
		c.empty(share)
	}
	return current.Load()
}

// empty drops all rules. Both tables go at once, as they share the distinct rules.
func (c *cache) empty(tableBytes int64) {
	c.distinct = map[uint64]*frameRule{}
	c.ruleBytes = 0
	for i := range c.tables {
		c.tables[i].Store(newTable(min(initialEntries, maxEntries(tableBytes))))
	}
}

// maxEntries returns the size of the largest table that fits in tableBytes, or of
// the smallest table if none does.
func maxEntries(tableBytes int64) int {
	entries := max(tableBytes/bytesPerEntry, minEntries)
	indexBits := min(bits.Len64(uint64(entries))-1, maxIndexBits)
	return 1 << indexBits
}
