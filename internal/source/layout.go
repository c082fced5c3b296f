package source

import (
	"sort"

	"example.com/unspool/machine"
)

// An Area is one mapping of a process, with its permissions.
type Area struct {
	Start, End           uint64
	Read, Write, Execute bool
}

// A Layout is all the mappings of a process, by address. A module.Space has only
// those of code, and it takes the rest to say what kind of address a fault touched.
type Layout []Area

// From returns the areas that end above addr.
func (l Layout) From(addr uint64) Layout {
	return l[sort.Search(len(l), func(i int) bool { return l[i].End > addr }):]
}

// Find returns the area that holds addr.
func (l Layout) Find(addr uint64) (Area, bool) {
	if rest := l.From(addr); len(rest) > 0 && rest[0].Start <= addr {
		return rest[0], true
	}
	return Area{}, false
}

// A MappedMemory is a Thread.Memory that may know the Layout of its process.
type MappedMemory interface {
	machine.Memory
	// Layout returns nil if the mappings are not known.
	Layout() Layout
}
