package objfile

import (
	"sync"
	"sync/atomic"
)

// maxLazies is the number of Lazies that the whole program may make. Each has a
// cell in an array of every OpenModule, so that Get needs no map and no lock.
const maxLazies = 24

var lazyCount atomic.Int32

// A Lazy names a value, such as a symbol table, that each OpenModule builds on
// first use and keeps until it is evicted.
type Lazy[T any] struct {
	index int // into OpenModule.lazies
	build func(*OpenModule) (T, error)
}

// A lazyCell holds the result of one Lazy for one OpenModule.
type lazyCell struct {
	building sync.Mutex
	result   atomic.Value // holds a *lazyResult[T] once it is built
}

type lazyResult[T any] struct {
	value T
	err   error
}

// NewLazy returns a new Lazy, to be kept in a package variable. build may get
// other Lazies, but would deadlock on its own.
func NewLazy[T any](build func(*OpenModule) (T, error)) *Lazy[T] {
	index := int(lazyCount.Add(1)) - 1
	if index >= maxLazies {
		panic("objfile: too many Lazy values: raise maxLazies")
	}
	return &Lazy[T]{index: index, build: build}
}

// Get returns the value for o. An error is remembered like a value.
func (l *Lazy[T]) Get(o *OpenModule) (T, error) {
	cell := &o.lazies[l.index]
	result, built := cell.result.Load().(*lazyResult[T])
	if !built {
		result = l.buildOnce(o, cell)
	}
	return result.value, result.err
}

// buildOnce does not use a sync.Once, which counts a build that faulted as done:
// the goroutines that waited for it would get no value and no error.
func (l *Lazy[T]) buildOnce(o *OpenModule, cell *lazyCell) *lazyResult[T] {
	cell.building.Lock()
	defer cell.building.Unlock()
	result, built := cell.result.Load().(*lazyResult[T])
	if !built {
		result = new(lazyResult[T])
		result.value, result.err = l.build(o)
		cell.result.Store(result)
	}
	return result
}
