package output

import (
	"unsafe"

	"example.com/unspool/internal/stacks"
)

const (
	// maxCacheBytes bounds a chainCache. Past it everything is dropped, and
	// rendered again as it recurs.
	maxCacheBytes = 32 << 20
	recentBits    = 12
)

// A chainCache remembers what a format made of each machine frame. It tells
// frames apart by their Places, which are shared and never change.
type chainCache[T any] struct {
	byInnermost map[*stacks.Place]*cachedChain[T]
	bytes       int
	// recent has frames with no inlined call, which are nearly all, by a hash of
	// their Place's address. A lookup in the map costs as much as unwinding the
	// frame did, and even one more pointer to follow shows in a profile.
	recent [1 << recentBits]recentFrame[T]
}

type recentFrame[T any] struct {
	place    *stacks.Place
	kind     stacks.Kind
	rendered T
}

type cachedChain[T any] struct {
	kind     stacks.Kind // of the outermost frame
	rendered T
	outer    []*stacks.Place
}

// matches compares the rest of the chain, since a caller may have removed frames from it.
func (e *cachedChain[T]) matches(chain stacks.InlineChain) bool {
	if e == nil || len(e.outer) != len(chain)-1 {
		return false
	}
	for i, p := range e.outer {
		if p != chain[i+1].Place {
			return false
		}
	}
	return e.kind == chain.Outermost().Kind
}

// get returns what render makes of chain, and calls it only for a new one.
func (c *chainCache[T]) get(chain stacks.InlineChain, render func(stacks.InlineChain) T) T {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing
	if len(chain) > 1 {
		return c.find(chain, render).rendered
	}
	f := &chain[0]
	recent := &c.recent[uint64(uintptr(unsafe.Pointer(f.Place)))*golden>>(64-recentBits)]
	if recent.place != f.Place || recent.kind != f.Kind {
		rendered := c.find(chain, render).rendered
		*recent = recentFrame[T]{place: f.Place, kind: f.Kind, rendered: rendered}
	}
	return recent.rendered
}

func (c *chainCache[T]) find(chain stacks.InlineChain, render func(stacks.InlineChain) T) *cachedChain[T] {
	if e := c.byInnermost[chain[0].Place]; e.matches(chain) {
		return e
	}
	if c.byInnermost == nil || c.bytes > maxCacheBytes {
		*c = chainCache[T]{byInnermost: map[*stacks.Place]*cachedChain[T]{}}
	}
	return c.add(chain, render(chain))
}

func (c *chainCache[T]) add(chain stacks.InlineChain, rendered T) *cachedChain[T] {
	e := &cachedChain[T]{kind: chain.Outermost().Kind, rendered: rendered}
	for _, f := range chain[1:] {
		e.outer = append(e.outer, f.Place)
	}
	c.byInnermost[chain[0].Place] = e
	const frameOverhead = 256
	for _, f := range chain {
		// Each string is held once by the Place, and about once in what was rendered.
		c.bytes += frameOverhead + 2*(len(f.Function)+len(f.Linkage)+len(f.File)+len(f.Module))
	}
	return e
}
