// Package symbol resolves addresses to function, file and line.
//
// A [Symbolizer] takes an address of any of the three kinds that package module
// describes, and appends a [Location] for each function that is inlined there,
// innermost first, and then one for the function that holds them.
//
// It asks a mapping's own Resolver first, then Go's function table, then DWARF
// and the ELF symbol tables together. Names and lines are independent: a build
// without -g has names, and damaged DWARF costs only lines. Where the two
// disagree on a function's name, its public alias wins ("raise" over
// "__GI_raise"), and a part or copy such as "f.cold" is shown as "f", with the
// whole symbol in Linkage.
//
// [WriteIndex] saves all of a module's answers in an index. A Symbolizer takes
// them from there if the module's Store finds one, and then parses nothing.
//
// For an address from a stack, look up the frame's Addr, not a return
// address, which may be on the next line or in the next function.
package symbol

import (
	"cmp"
	"errors"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
)

// A Location is one source-level frame.
type Location = sourceline.Location

// Errors to test for with errors.Is.
var (
	// ErrUnmapped reports an address that is in no mapping.
	ErrUnmapped = errors.New("symbol: address is not mapped")
	// ErrNotFound reports an address with neither a name nor a line, or a name
	// with no address.
	ErrNotFound = errors.New("symbol: no symbol covers address")
)

// Names selects what Location.Function holds.
type Names uint8

// The ways to show a C++, D or Rust name.
const (
	Full    Names = iota // demangled
	Short                // without parameters or template arguments
	Mangled              // same as Linkage
)

func (n Names) form() demangle.Form {
	if n == Short {
		return demangle.Short
	}
	return demangle.Full
}

// Options configures a Symbolizer. Nil is the zero value.
type Options struct {
	Names   Names
	NoLines bool // symbol tables only: DWARF is never opened
	// CacheBytes bounds the answers that are kept; the least recently used go
	// first. Zero means 32 MiB, and [NoCache] keeps none. The tables behind the
	// answers count toward the Store's limit instead.
	CacheBytes int64
}

// NoCache is the [Options.CacheBytes] of a Symbolizer that keeps no answers. That
// suits a caller who asks for each address once, or who keeps the answers itself.
// Any negative value does the same.
const NoCache = -1

const defaultCacheBytes = 32 << 20

// A Symbolizer is safe for concurrent use. Each Append method appends at least
// one Location, innermost first, even with an error: a name survives corrupt
// DWARF, and an unknown address leaves a zero Location to print.
//
// The strings stay valid after the Store is closed. Given room in dst, a
// repeated lookup allocates nothing.
type Symbolizer struct {
	opts  Options
	cache *cache // nil if there is none
}

// New returns a Symbolizer, which may serve the modules of any Store.
func New(opts *Options) *Symbolizer {
	s := &Symbolizer{opts: *cmp.Or(opts, &Options{})}
	if s.opts.CacheBytes >= 0 {
		s.cache = newCache(cmp.Or(s.opts.CacheBytes, defaultCacheBytes))
	}
	return s
}

// AppendProcess appends the locations of an address in a process.
func (s *Symbolizer) AppendProcess(dst []Location, sp *module.Space, addr uint64) ([]Location, error) {
	m, ok := sp.Find(addr)
	if !ok {
		return append(dst, Location{}), ErrUnmapped
	}
	var resolverErr error
	if m.Resolver != nil {
		n := len(dst)
		dst, resolverErr = m.Resolver.Resolve(dst, addr)
		if len(dst) > n {
			s.rename(dst[n:])
			return dst, resolverErr
		}
	}
	n := len(dst)
	dst, err := s.AppendOffset(dst, m.Module, addr-m.Start+m.Offset)
	if m.Module != nil {
		if mismatch := bridge.HandleOf(m.Module).CheckMapping(m.Offset, m.End-m.Start); mismatch != nil {
			dst, err = append(dst[:n], Location{}), mismatch
		}
	}
	if resolverErr != nil { // it came first, and may explain the other
		err = resolverErr
	}
	return dst, err
}

// rename applies Options.Names to the answer of a mapping's Resolver.
func (s *Symbolizer) rename(locs []Location) {
	for i := range locs {
		l := &locs[i]
		l.Function = cmp.Or(l.Function, l.Linkage)
		switch {
		case s.opts.Names == Mangled:
			l.Function = cmp.Or(l.Linkage, l.Function)
		case demangle.IsMangled(l.Function):
			l.Linkage = cmp.Or(l.Linkage, l.Function)
			l.Function = demangle.Demangle(l.Function, s.opts.Names.form())
		}
	}
}

// AppendELF appends the locations of an address as the file itself gives it,
// and as nm and objdump show it.
func (s *Symbolizer) AppendELF(dst []Location, m *module.Module, addr uint64) ([]Location, error) {
	return s.append(dst, m, query{value: addr})
}

// AppendOffset appends the locations of the code at an offset in the file.
func (s *Symbolizer) AppendOffset(dst []Location, m *module.Module, offset uint64) ([]Location, error) {
	return s.append(dst, m, query{value: offset, isOffset: true})
}

// append answers q from the cache if it can, and otherwise from the module's file.
func (s *Symbolizer) append(dst []Location, m *module.Module, q query) ([]Location, error) {
	if m == nil {
		return append(dst, Location{}), ErrNotFound
	}
	h := bridge.HandleOf(m).ForNames()
	var err error
	if s.cache != nil {
		q.file, _, err = h.CodeIDs()
		if err != nil {
			return append(dst, Location{}), err
		}
		if a := s.cache.get(q); a != nil {
			return append(dst, a.locations...), a.err
		}
	}
	n := len(dst)
	useErr := h.Use(func(o *objfile.OpenModule) error {
		dst, err = s.resolve(dst, o, q)
		return nil
	})
	if useErr != nil {
		// The file could not be read. That says nothing of the address, so it is not cached.
		return append(dst[:n], Location{}), useErr
	}
	if s.cache != nil {
		s.cache.put(q, dst[n:], err)
	}
	return dst, err
}

// Resolver returns s bound to one address space. It declines an address of
// which nothing is known.
func (s *Symbolizer) Resolver(sp *module.Space) module.Resolver { return spaceResolver{s, sp} }

type spaceResolver struct {
	symbolizer *Symbolizer
	space      *module.Space
}

func (r spaceResolver) Resolve(dst []Location, addr uint64) ([]Location, error) {
	n := len(dst)
	dst, err := r.symbolizer.AppendProcess(dst, r.space, addr)
	nothingKnown := len(dst) == n+1 && dst[n] == Location{}
	if nothingKnown {
		dst = dst[:n]
	}
	if errors.Is(err, ErrUnmapped) || errors.Is(err, ErrNotFound) {
		err = nil
	}
	return dst, err
}
