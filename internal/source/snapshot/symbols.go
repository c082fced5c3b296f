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

// symbolsToSave returns the names that Resolvers give the frames, and whatever else
// the unwinder learns from them.
func symbolsToSave(space *module.Space, frames []unwind.Frame) []snapfile.Symbol {
	saver := symbolSaver{seen: map[uint64]bool{}}
	for _, f := range frames {
		m, _ := space.Find(f.Addr())
		if m.Resolver == nil || saver.seen[f.Addr()] {
			continue
		}
		locations := saver.save(m, f.Addr())
		if m.Module != nil || f.Method == unwind.Recorded {
			continue
		}
		switch {
		case len(locations) == 0 && !f.Exact:
			// A return address need follow no call in code that has a Resolver, as in a
			// JVM's interpreter. A symbol without a name keeps the code known as such.
			saver.symbols = append(saver.symbols, snapfile.Symbol{Addr: f.Addr()})
		case len(locations) > 0 && f.Exact && locations[len(locations)-1].Offset == 0:
			// The next byte's offset confirms that this is a function's first.
			saver.save(m, f.Addr()+1)
		}
	}
	return saver.symbols
}

// A symbolSaver collects the symbols of one sample.
type symbolSaver struct {
	symbols   []snapfile.Symbol
	seen      map[uint64]bool
	locations []sourceline.Location
}

// save adds the symbols of an address that it has not seen, and returns their
// locations, which are valid until the next call.
func (s *symbolSaver) save(m module.Mapping, addr uint64) []sourceline.Location {
	if s.seen[addr] || addr >= m.End {
		return nil
	}
	s.seen[addr] = true
	s.locations, _ = m.Resolver.Resolve(s.locations[:0], addr) // a frame without a name is still a frame
	for _, l := range s.locations {
		s.symbols = append(s.symbols, snapfile.Symbol{Addr: addr, Location: l})
	}
	return s.locations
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
