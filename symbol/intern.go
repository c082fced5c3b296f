package symbol

import (
	"strings"
	"sync"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/lang/demangle"
)

// symbolNames holds a copy of each name that was taken from a symbol table.
type symbolNames struct {
	mu     sync.RWMutex
	copies map[string]*demangle.Name
}

var lazySymbolNames = objfile.NewLazy(func(*objfile.OpenModule) (*symbolNames, error) {
	return &symbolNames{copies: map[string]*demangle.Name{}}, nil
})

// intern returns the Name of a symbol. The symbol's own string may point into a
// mapped file, which a Location must outlive, so the Name holds a copy. Sharing
// that copy also means that each symbol is demangled once.
func (l *lookup) intern(mapped string) *demangle.Name {
	all, _ := lazySymbolNames.Get(l.module)
	if name := all.find(mapped); name != nil {
		return name
	}
	name := &demangle.Name{Linkage: strings.Clone(mapped)}
	const mapEntrySize = 48
	l.module.Charge(int64(len(mapped)) + int64(unsafe.Sizeof(*name)) + mapEntrySize)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.copies[name.Linkage] = name
	return name
}

func (s *symbolNames) find(mapped string) *demangle.Name {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.copies[mapped]
}
