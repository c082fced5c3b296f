package objfile

import "sync/atomic"

// A CodeID names one byte of code, whatever address a process maps it at.
//
// Each version of a file reserves a range of IDs, one for each file offset, and
// a mapping with no file reserves a range of its own. IDs are never reused, so a
// cache that is keyed by them serves every process and needs no flush. No byte
// has the ID zero.
type CodeID uint64

// lastCodeID is the highest ID that has been reserved. It is global because a
// cache may serve several Stores.
var lastCodeID atomic.Uint64

// MaxCodeIDs is the most IDs that one file or mapping gets. Caches keep 61 bits
// of an ID, which last for 2^25 of the largest mappings, or 2^40 files of usual size.
const MaxCodeIDs = 1 << 36

// reserveCodeIDs returns the first of size consecutive IDs that name nothing else.
func reserveCodeIDs(size uint64) CodeID {
	// The spare ID is for the address just past the end, to which a last call returns.
	// It also gives an empty file an ID of its own.
	count := min(size, MaxCodeIDs) + 1
	last := lastCodeID.Add(count)
	return CodeID(last - count + 1)
}

// A CodeRange is a range of code with IDs of its own, for when no file gives it any.
type CodeRange[V any] struct {
	Value   V
	FirstID CodeID // the ID of the first byte
}

// NewCodeRange gives IDs to a range of size bytes, or to the first MaxCodeIDs of them.
func NewCodeRange[V any](v V, size uint64) *CodeRange[V] {
	return &CodeRange[V]{Value: v, FirstID: reserveCodeIDs(size)}
}
