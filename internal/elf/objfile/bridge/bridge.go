// Package bridge converts between the public types of package module and the
// internal ones that they wrap.
//
// Each public type is a struct of one unexported field, so that its
// documentation shows nothing internal. Package module cannot export accessors
// without making them API. A pointer to such a struct is also a pointer to its
// field, so a conversion costs nothing and keeps nil as nil. A test holds the
// types to that layout.
package bridge

import (
	"unsafe"

	"example.com/unspool/internal/base/rangemap"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/module"
)

// HandleOf returns the Handle inside m.
func HandleOf(m *module.Module) *objfile.Handle {
	return (*objfile.Handle)(unsafe.Pointer(m))
}

// ModuleOf is the inverse of HandleOf.
func ModuleOf(h *objfile.Handle) *module.Module {
	return (*module.Module)(unsafe.Pointer(h))
}

// StoreOf returns the Store inside s.
func StoreOf(s *module.Store) *objfile.Store {
	return (*objfile.Store)(unsafe.Pointer(s))
}

// Ranges is a module.Space, seen without copying its mappings.
type Ranges = rangemap.Map[objfile.CodeRange[module.Mapping]]

// RangesOf returns the mappings of s. A nil Space has none.
func RangesOf(s *module.Space) Ranges {
	if s == nil {
		return Ranges{}
	}
	return *(*Ranges)(unsafe.Pointer(s))
}
