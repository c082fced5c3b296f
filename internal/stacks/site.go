package stacks

import (
	"errors"
	"fmt"
	"slices"

	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A Site is a place in code, with its names. Frames of different processes
// share one if they are at the same offset of the same module.
type Site struct {
	// Mapping and Addr are those of the first frame that was seen here.
	// Mapping is zero for an address that is not mapped.
	Mapping module.Mapping
	Addr    uint64  // the address that was looked up
	Exact   bool    // as in unwind.Frame
	Module  *Module // nil for code that has no file

	// ELFAddr is the frame's PC as the module's file numbers it. Without the
	// file (HasELFAddr is false) it is the PC's offset in the file.
	ELFAddr    uint64
	HasELFAddr bool

	// Locations is the inline chain, innermost first. It is never empty.
	Locations []symbol.Location

	// Rendered is where the output format keeps its form of the site.
	Rendered [][]byte
}

// Mapped reports whether the site lies in a mapping.
func (s *Site) Mapped() bool { return s.Mapping.End != 0 }

// Named reports whether the function that holds the site is known.
func (s *Site) Named() bool { return s.Locations[len(s.Locations)-1].Function != "" }

// Offset returns how far the frame's PC is into its function.
func (s *Site) Offset() (offset uint64, known bool) {
	offset = s.Locations[len(s.Locations)-1].Offset
	if s.Exact {
		return offset, s.Named()
	}
	// No call is one byte long, so here zero can only mean unknown.
	return offset + 1, s.Named() && offset != 0
}

// A Module is a module that a stack has entered.
type Module struct {
	Handle *module.Module
	Info   module.Info
	Err    error // why its file cannot be used
	warned bool
}

const (
	// maxSiteBytes bounds the sites that are kept. Past it they are all
	// dropped, and resolved again as they recur.
	maxSiteBytes = 32 << 20
	recentBits   = 12
)

// A siteKey names a site by module and file offset, or for code without a
// module by its address.
type siteKey struct {
	module *module.Module
	offset uint64
	exact  bool
}

type siteCache struct {
	byKey map[siteKey]*Site
	bytes int
	// recent spares most frames the search of the address space and of byKey.
	recent [1 << recentBits]recentSite
}

type recentSite struct {
	space *module.Space
	addr  uint64
	site  *Site
}

func (c *siteCache) add(key siteKey, s *Site) {
	if c.byKey == nil || c.bytes > maxSiteBytes {
		*c = siteCache{byKey: map[siteKey]*Site{}}
	}
	c.byKey[key] = s
	const siteOverhead, locationOverhead = 256, 192
	c.bytes += siteOverhead
	for _, l := range s.Locations {
		// Each string is held once here and once in Rendered.
		c.bytes += locationOverhead + 2*(len(l.Function)+len(l.Linkage)+len(l.File)+len(s.Mapping.Name))
	}
}

func (w *Tracer) site(space *module.Space, f unwind.Frame) *Site {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing
	addr := f.Addr()
	recent := &w.sites.recent[addr*golden>>(64-recentBits)]
	if s := recent.site; s != nil && recent.addr == addr && recent.space == space && s.Exact == f.Exact {
		return s
	}
	m, _ := space.Find(addr)
	if m.Module == nil || m.Resolver != nil {
		return w.changingSite(space, m, f)
	}
	key := siteKey{m.Module, addr - m.Start + m.Offset, f.Exact}
	s := w.sites.byKey[key]
	if s == nil {
		s = w.newSite(m, f, w.resolve(space, m, addr))
		w.sites.add(key, s)
	}
	*recent = recentSite{space, addr, s}
	return s
}

// changingSite handles generated code, whose name may change while its address
// does not: it asks every time, and reuses the site if the answer is the same.
func (w *Tracer) changingSite(space *module.Space, m module.Mapping, f unwind.Frame) *Site {
	key := siteKey{nil, f.Addr(), f.Exact}
	locations := w.resolve(space, m, f.Addr())
	s := w.sites.byKey[key]
	if s == nil || !sameMapping(&s.Mapping, &m) || !slices.Equal(s.Locations, locations) {
		s = w.newSite(m, f, locations)
		w.sites.add(key, s)
	}
	return s
}

func sameMapping(a, b *module.Mapping) bool {
	return a.Start == b.Start && a.End == b.End && a.Offset == b.Offset && a.Name == b.Name && a.Module == b.Module
}

func (w *Tracer) newSite(m module.Mapping, f unwind.Frame, locations []symbol.Location) *Site {
	s := &Site{Mapping: m, Addr: f.Addr(), Exact: f.Exact, Locations: slices.Clone(locations)}
	if m.Module == nil {
		return s
	}
	s.Module = w.module(m.Module)
	s.ELFAddr = s.Addr - m.Start + m.Offset
	if s.Module.Err == nil {
		if addr, err := m.Module.Addr(s.ELFAddr); err == nil {
			s.ELFAddr, s.HasELFAddr = addr, true
		}
	}
	s.ELFAddr += f.PC - s.Addr
	return s
}

// resolve returns the locations of addr, valid until the next call.
func (w *Tracer) resolve(space *module.Space, m module.Mapping, addr uint64) []symbol.Location {
	if w.opts.Symbolizer == nil {
		w.scratch = append(w.scratch[:0], symbol.Location{})
		return w.scratch
	}
	var err error
	w.scratch, err = w.opts.Symbolizer.AppendProcess(w.scratch[:0], space, addr)
	if err != nil && m.Module != nil && !errors.Is(err, symbol.ErrNotFound) {
		w.warn(w.module(m.Module), err)
	}
	return w.scratch
}

func (w *Tracer) module(handle *module.Module) *Module {
	if m := w.modules[handle]; m != nil {
		return m
	}
	m := &Module{Handle: handle}
	w.modules[handle] = m
	m.Info, m.Err = handle.Info()
	if m.Err != nil {
		w.warn(m, fmt.Errorf("%w; its code cannot be named (see --exe and --sysroot)", m.Err))
	}
	if w.opts.Symbolizer != nil {
		w.warn(m, m.Info.DebugErr) // it costs names without failing any lookup
	}
	return m
}

func (w *Tracer) warn(m *Module, err error) {
	if err != nil && !m.warned && w.opts.Warn != nil {
		m.warned = true
		w.opts.Warn(err)
	}
}
