package module

import (
	"iter"

	"example.com/unspool/internal/base/rangemap"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/machine"
	"example.com/unspool/sourceline"
)

// A Stepper turns regs into the caller's registers. addr is the process
// address to look up. It must be safe for concurrent use and keep neither
// regs nor mem. Its answers are not cached.
type Stepper interface {
	Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error)
}

// A Resolver names code at a process address, innermost first. Appending
// nothing declines. It must be safe for concurrent use, and is not cached.
type Resolver interface {
	Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error)
}

// A Mapping places code at [Start, End). Stepper and Resolver, where set, are
// asked before Module. All three may be nil.
type Mapping struct {
	Start, End uint64
	Offset     uint64 // file offset of Start
	Name       string
	Module     *Module
	Stepper    Stepper
	Resolver   Resolver
}

// A Space is an immutable set of executable mappings; nil is the empty one.
// A sample keeps the Space of its moment, and fork is an assignment.
type Space struct {
	mappings ranges // the only field, as package bridge converts pointers
}

// An entry of ranges holds a Mapping as it was made, and the part of its addresses
// that later ones have not covered.
type (
	ranges = rangemap.Map[objfile.CodeRange[Mapping]]
	entry  = rangemap.Entry[objfile.CodeRange[Mapping]]
)

// ranges returns the mappings of s, which may be nil.
func (s *Space) ranges() ranges {
	if s == nil {
		return ranges{}
	}
	return s.mappings
}

// Map returns s with the mappings laid over it in order, as mmap would. Code
// with no Module that has changed must be mapped again, as what is learned from
// its bytes is cached.
func (s *Space) Map(m ...Mapping) *Space {
	r := s.ranges()
	for _, mapping := range m {
		if mapping.Start >= mapping.End {
			continue
		}
		// Even a mapping with a Module gets CodeIDs, as its file may prove to be missing.
		code := objfile.NewCodeRange(mapping, mapping.End-mapping.Start)
		r = r.With(entry{Start: mapping.Start, End: mapping.End, Value: code})
	}
	return &Space{r}
}

// Unmap returns s with nothing in [start, end), as munmap would.
func (s *Space) Unmap(start, end uint64) *Space {
	r := s.ranges().Without(start, end)
	return &Space{r}
}

// Find returns the mapping that holds addr.
func (s *Space) Find(addr uint64) (Mapping, bool) {
	if e := s.ranges().Find(addr); e != nil {
		return remainder(e), true
	}
	return Mapping{}, false
}

// All yields the mappings in address order.
func (s *Space) All() iter.Seq[Mapping] {
	return func(yield func(Mapping) bool) {
		for e := range s.ranges().All() {
			if !yield(remainder(e)) {
				return
			}
		}
	}
}

// remainder returns the part of a mapping that later ones have left in e.
func remainder(e *entry) Mapping {
	m := e.Value.Value
	m.Offset += e.Start - m.Start
	m.Start, m.End = e.Start, e.End
	return m
}
