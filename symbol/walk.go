package symbol

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"example.com/unspool/internal/elf/elfdwarf"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/internal/tables/dwarf"
	"example.com/unspool/internal/tables/index"
	"example.com/unspool/internal/tables/pclntab"
)

// A walk visits every address of a module, a range at a time. It asks the tables
// only where an answer may change, and takes the answer from an ordinary lookup. So
// an index cannot disagree with the files that it was made from.
type walk struct {
	module  *objfile.OpenModule
	goTable *pclntab.Walker // these three may be nil
	dwarf   *dwarf.Table
	symbols *symtab.Table
	info    elfdwarf.Info // holds dwarf
	edges   []uint64      // of the symbols

	shown   []*demangle.Name // the names that the last lookup showed
	problem error            // the first error that cost an answer

	// Builders compare functions by pointer first, so each is made once.
	byName   map[*demangle.Name]*index.Function
	verbatim map[goFunction]*index.Function
	recent   [32]struct {
		name     *demangle.Name
		function *index.Function
	}
}

type goFunction struct {
	symbol string
	line   int
}

func newWalk(o *objfile.OpenModule) *walk {
	w := &walk{module: o, byName: map[*demangle.Name]*index.Function{}, verbatim: map[goFunction]*index.Function{}}
	// The lookups meet the same errors.
	if table, _ := pclntab.Of(o); table != nil {
		w.goTable = table.NewWalker()
	}
	info, _ := elfdwarf.Of(o)
	w.info, w.dwarf = info, info.Table
	w.symbols, _ = symtab.Of(o)
	if w.symbols != nil {
		w.edges = w.symbols.Edges()
		w.problem = w.symbols.Sources().Damage
	}
	return w
}

// sources says what the walk has had to go by.
func (w *walk) sources() (s index.Sources) {
	if w.symbols != nil && (w.symbols.Sources().Symtab || w.symbols.Sources().Debug) {
		s |= index.FromSymtab
	}
	if w.dwarf != nil {
		s |= index.FromDWARF
	}
	if w.problem != nil {
		s |= index.Incomplete
	}
	return s
}

// ranges calls add, in order, for each range of which anything is known.
func (w *walk) ranges(ctx context.Context, noLines bool, add func(start, end uint64, frames []index.Frame)) error {
	const rangesPerCheck = 1024
	var locations []Location
	var frames []index.Frame
	edges := w.edges
	for addr, count := uint64(0), 0; addr < math.MaxUint64; count++ {
		if count%rangesPerCheck == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		w.shown = w.shown[:0]
		l := lookup{module: w.module, names: Mangled, noLines: noLines, addr: addr, walk: w}
		var err error
		locations, err = l.appendFromFiles(locations[:0])
		if err != nil && !errors.Is(err, ErrNotFound) {
			w.problem = cmp.Or(w.problem, err)
		}
		for len(edges) > 0 && edges[0] <= addr {
			edges = edges[1:]
		}
		end := w.nextChange(addr, noLines)
		if len(edges) > 0 {
			end = min(end, edges[0])
		}
		isKnown := len(locations) > 1 || locations[0] != (Location{})
		if isKnown {
			frames = w.appendFrames(frames[:0], addr, locations, w.shown)
			add(addr, end, frames)
		}
		addr = end
	}
	return nil
}

// nextChange returns where the answer of Go's table or of DWARF may next change.
func (w *walk) nextChange(addr uint64, noLines bool) uint64 {
	next, inGo := uint64(math.MaxUint64), false
	if w.goTable != nil {
		next, inGo = w.goTable.NextChange(addr, !noLines)
	}
	if w.dwarf != nil && !inGo && !noLines {
		next = min(next, w.info.NextChange(addr))
	}
	return next
}

// appendFrames converts an answer. Names has an element for each location that has
// a function, or none if they come from Go's table.
func (w *walk) appendFrames(frames []index.Frame, addr uint64, locations []Location, names []*demangle.Name) []index.Frame {
	frames = slices.Grow(frames, len(locations))[:len(locations)]
	for i := range locations {
		loc := &locations[i]
		f := index.Frame{File: loc.File, Line: uint32(loc.Line), Column: uint32(loc.Column), Discriminator: uint32(loc.Discriminator), Inlined: loc.Inlined}
		if loc.Linkage != "" {
			if len(names) > 0 {
				f.Function, names = w.functionOf(loc, names[0], len(locations)-i), names[1:]
			} else {
				f.Function = w.goFunctionOf(loc)
			}
			if !loc.Inlined {
				f.Start = addr - loc.Offset
			}
		}
		frames[i] = f
	}
	return frames
}

// functionOf takes the depth of the frame, at which the last range usually had the same function.
func (w *walk) functionOf(loc *Location, name *demangle.Name, depth int) *index.Function {
	recent := &w.recent[depth%len(w.recent)]
	if recent.name == name {
		return recent.function
	}
	f := w.byName[name]
	if f == nil {
		f = &index.Function{Symbol: loc.Linkage, Line: uint32(loc.StartLine)}
		f.Linkage, f.Source = name.Linkage, name.Source
		w.byName[name] = f
	}
	recent.name, recent.function = name, f
	return f
}

func (w *walk) goFunctionOf(loc *Location) *index.Function {
	key := goFunction{loc.Linkage, loc.StartLine}
	f := w.verbatim[key]
	if f == nil {
		f = &index.Function{Symbol: loc.Linkage, Line: uint32(loc.StartLine), Verbatim: true}
		f.Linkage, f.Source = loc.Linkage, loc.Function
		w.verbatim[key] = f
	}
	return f
}

// addresses calls add with each name that findAddress knows. Where a name comes
// twice, the first address holds.
func (w *walk) addresses(add func(name string, addr uint64)) {
	if w.symbols != nil {
		for name, addr := range w.symbols.Addresses() {
			add(name, addr)
		}
	}
	if table, _ := pclntab.Of(w.module); table != nil {
		for fn := range table.Functions() {
			add(fn.Name, fn.Start)
		}
	}
}
