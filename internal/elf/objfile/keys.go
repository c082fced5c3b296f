package objfile

import "sync/atomic"

// keys hands out the numbers by which caches know a byte of code. It is global
// because a cache may serve several Stores.
var keys atomic.Uint64

// MaxKeyRange is the most that reserveKeys gives at once. With it the 2^61 keys
// last for 2^25 of the largest mappings, or 2^40 files of usual size.
const MaxKeyRange = 1 << 36

// reserveKeys returns the first of size consecutive keys, none of them zero,
// that name nothing else.
func reserveKeys(size uint64) uint64 {
	size = min(size, MaxKeyRange) + 1
	return keys.Add(size) - size + 1
}

// A Keyed is a range of code with keys of its own, for where no file gives it any.
type Keyed[V any] struct {
	Value V
	Key   uint64 // of the first byte
}

// NewKeyed gives keys to a range of size bytes, or to the first MaxKeyRange of them.
func NewKeyed[V any](v V, size uint64) *Keyed[V] { return &Keyed[V]{v, reserveKeys(size)} }
