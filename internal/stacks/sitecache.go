package stacks

import (
	"slices"

	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

const (
	// maxSiteBytes bounds the sites that are kept. Past it they are all
	// dropped, and resolved again as they recur.
	maxSiteBytes = 32 << 20
	recentBits   = 12
)

// A siteCache holds the sites that have been resolved.
type siteCache struct {
	byKey map[siteKey]*Site
	bytes int
	// recent is indexed by a hash of the process address. It spares most frames
	// the search of the address space and of byKey.
	recent [1 << recentBits]recentSite
}

// A siteKey names a site by module and file offset, or for code without a
// module by its address.
type siteKey struct {
	module *module.Module
	offset uint64
	exact  bool
}

type recentSite struct {
	space *module.Space
	addr  uint64
	site  *Site
}

// serves reports whether r is the site of f. An interrupted instruction and the
// return address one byte after it are looked up at the same address, yet their
// offsets differ.
func (r *recentSite) serves(space *module.Space, f unwind.Frame) bool {
	return r.site != nil && r.addr == f.Addr() && r.space == space && r.site.Exact == f.Exact
}

func (c *siteCache) clear() { *c = siteCache{} }

func (c *siteCache) add(key siteKey, s *Site) {
	if c.bytes > maxSiteBytes {
		c.clear()
	}
	if c.byKey == nil {
		c.byKey = map[siteKey]*Site{}
	}
	c.byKey[key] = s
	const siteOverhead, locationOverhead = 256, 256
	c.bytes += siteOverhead + len(s.Mapping.Name)
	for _, l := range s.Locations {
		c.bytes += locationOverhead + len(l.Function) + len(l.Linkage) + len(l.File)
	}
}

// siteOf returns the site of a frame, and resolves it if it is new.
func (t *Tracer) siteOf(space *module.Space, f unwind.Frame) *Site {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing
	addr := f.Addr()
	recent := &t.sites.recent[addr*golden>>(64-recentBits)]
	if recent.serves(space, f) {
		return recent.site
	}
	m, _ := space.Find(addr)
	if m.Module == nil || m.Resolver != nil {
		return t.siteOfGenerated(space, m, f)
	}
	key := siteKey{module: m.Module, offset: addr - m.Start + m.Offset, exact: f.Exact}
	s := t.sites.byKey[key]
	if s == nil {
		t.sawShortage = false
		s = t.newSite(m, f, t.resolve(space, m, addr))
		if t.sawShortage {
			return s // the next stack may find descriptors again
		}
		t.sites.add(key, s)
	}
	*recent = recentSite{space: space, addr: addr, site: s}
	return s
}

// siteOfGenerated handles generated code, whose name may change while its address
// does not. It asks every time, and reuses the site if the answer is the same.
func (t *Tracer) siteOfGenerated(space *module.Space, m module.Mapping, f unwind.Frame) *Site {
	key := siteKey{offset: f.Addr(), exact: f.Exact}
	locations := t.resolve(space, m, f.Addr())
	s := t.sites.byKey[key]
	if s == nil || !sameMapping(&s.Mapping, &m) || !slices.Equal(s.Locations, locations) {
		s = t.newSite(m, f, locations)
		t.sites.add(key, s)
	}
	return s
}

// sameMapping leaves out the Resolver and the Stepper, which may not be comparable.
func sameMapping(a, b *module.Mapping) bool {
	sameRange := a.Start == b.Start && a.End == b.End && a.Offset == b.Offset
	return sameRange && a.Name == b.Name && a.Module == b.Module
}
