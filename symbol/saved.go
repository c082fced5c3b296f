package symbol

import (
	"cmp"
	"iter"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/index"
)

// appendSaved answers from an index, and reports whether that settles the lookup.
// If not, it appends nothing, and the module's own files are to be asked.
func (l *lookup) appendSaved(dst []Location, saved *objfile.Saved) (_ []Location, settled bool) {
	// An index that was made from the debug file alone lacks what only the program
	// has: Go's table, which comes first, and the PLT, which comes last.
	lacksProgram := !saved.Module.Sources.Has(index.FromProgram) && !l.module.Main.DebugOnly
	n := len(dst)
	if lacksProgram && len(l.appendGo(dst)) > n {
		return dst, false
	}
	add := func(f index.Frame) {
		dst = append(dst, Location{})
		l.fill(&dst[len(dst)-1], &f)
	}
	var err error
	if l.noLines {
		err = saved.LookupSymbol(l.addr, add)
	} else {
		err = saved.Lookup(l.addr, add)
	}
	switch {
	case err != nil:
		l.note(err)
		return dst[:n], false
	case len(dst) > n:
		return dst, true
	case lacksProgram:
		return dst, false
	}
	l.note(ErrNotFound)
	return append(dst, Location{}), true
}

// fill is the inverse of walk.frameOf.
func (l *lookup) fill(loc *Location, f *index.Frame) {
	if !l.noLines { // or File is only the name that the symbol table gives it
		loc.File = f.File
	}
	loc.Line = int(f.Line)
	loc.Column = int(f.Column)
	loc.Discriminator = int(f.Discriminator)
	loc.Inlined = f.Inlined
	fn := f.Function
	if fn == nil {
		return
	}
	loc.StartLine = int(fn.Line)
	if !f.Inlined {
		loc.Offset = l.addr - f.Start
	}
	if fn.Verbatim {
		loc.Function, loc.Linkage = fn.Source, fn.Symbol
	} else {
		l.setName(loc, &fn.Name, fn.Symbol)
	}
}

// findSavedAddress is findAddress for an index.
func findSavedAddress(saved *objfile.Saved, name string) (uint64, error) {
	addr, found, err := saved.Address(name)
	if found || err != nil {
		return addr, err
	}
	var damage error
	var all iter.Seq2[string, uint64] = func(yield func(string, uint64) bool) { damage = saved.Addresses(yield) }
	addr, err = findDemangled(all, name)
	if err := cmp.Or(damage, err); err != nil {
		return 0, err
	}
	return addr, nil
}
