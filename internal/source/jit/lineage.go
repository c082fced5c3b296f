package jit

import (
	"slices"

	"example.com/unspool/internal/tables/textsyms"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
)

// maxLineage bounds the perf maps that are asked about one address.
const maxLineage = 8

// A lineage is the perf maps that may name the code in one mapping: that of the
// process, and then those of the ancestors from which it inherited the mapping by
// fork. It is a module.Resolver.
type lineage []*PerfMap

func (l lineage) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	s, ok, err := l.find(addr)
	if !ok {
		return dst, err
	}
	return append(dst, s.Location(addr)), nil
}

func (l lineage) find(addr uint64) (s textsyms.Symbol, ok bool, damage error) {
	for _, m := range l {
		s, ok, err := m.find(addr)
		if ok {
			return s, true, nil
		}
		if damage == nil {
			damage = err
		}
	}
	return s, false, damage
}

// lineageOf returns the perf maps that name a mapping's code, if any do.
func lineageOf(mapping module.Mapping) lineage {
	switch r := mapping.Resolver.(type) {
	case *PerfMap:
		return lineage{r}
	case lineage:
		return r
	}
	return nil
}

// Describe returns a mapping of anonymous code with m's names for it, ahead of any
// that it has inherited. It is for a capture that lacks the code's bytes.
func (m *PerfMap) Describe(mapping module.Mapping) module.Mapping {
	maps := lineageOf(mapping)
	if !slices.Contains(maps, m) {
		maps = append(lineage{m}, maps[:min(len(maps), maxLineage-1)]...)
	}
	mapping.Resolver = m
	if len(maps) > 1 {
		mapping.Resolver = maps
	}
	if slices.ContainsFunc(maps, (*PerfMap).listsTrampolines) {
		mapping.Stepper = trampolineStepper{maps}
	}
	return mapping
}

// AddsTo reports whether Describe would improve a mapping that perf maps name already.
func (m *PerfMap) AddsTo(mapping module.Mapping) bool {
	maps := lineageOf(mapping)
	if maps == nil {
		return false
	}
	lacksStepper := mapping.Stepper == nil && m.listsTrampolines()
	return lacksStepper || !slices.Contains(maps, m)
}

func (m *PerfMap) listsTrampolines() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hasTrampolines
}
