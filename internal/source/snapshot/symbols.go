package snapshot

import (
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
	"example.com/unspool/unwind"
)

// The names that a mapping's Resolver gives come from a JIT compiler or a kernel,
// which will not be there when the snapshot is read. So each sample carries those
// of its own frames.

// symbolsToSave returns the names that Resolvers give the frames.
func symbolsToSave(space *module.Space, frames []unwind.Frame) (symbols []snapfile.Symbol) {
	seen := map[uint64]bool{}
	var locations []sourceline.Location
	for _, f := range frames {
		addr := f.Addr()
		m, _ := space.Find(addr)
		if m.Resolver == nil || seen[addr] {
			continue
		}
		seen[addr] = true
		locations, _ = m.Resolver.Resolve(locations[:0], addr) // a frame without a name is still a frame
		for _, l := range locations {
			symbols = append(symbols, snapfile.Symbol{Addr: addr, Location: l})
		}
	}
	return symbols
}

// savedSymbols is the module.Resolver for the names that one sample carries.
type savedSymbols map[uint64][]sourceline.Location

func (s savedSymbols) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	return append(dst, s[addr]...), nil
}

// withSymbols returns space with a Resolver on each mapping that a symbol is in.
// A symbol that is in none gets a mapping of one byte.
func withSymbols(space *module.Space, symbols []snapfile.Symbol) *module.Space {
	if len(symbols) == 0 {
		return space
	}
	saved := savedSymbols{}
	for _, s := range symbols {
		saved[s.Addr] = append(saved[s.Addr], s.Location)
		m, ok := space.Find(s.Addr)
		if !ok {
			m = module.Mapping{Start: s.Addr, End: s.Addr + 1}
		}
		if m.Resolver == nil {
			m.Resolver = saved
			space = space.Map(m)
		}
	}
	return space
}
