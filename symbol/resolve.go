package symbol

import (
	"cmp"
	"debug/elf"
	"fmt"

	"example.com/unspool/internal/elf/elfdwarf"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/internal/tables/dwarf"
	"example.com/unspool/internal/tables/pclntab"
)

// A lookup is the search for one address in one open file.
type lookup struct {
	module  *objfile.OpenModule
	names   Names
	noLines bool
	addr    uint64
	err     error // the first error that was met
	walk    *walk // that the lookup is a step of, or nil

	showsOneName bool // all names but the first are left mangled
}

// note remembers an error without ending the lookup, since another source may
// still know the address.
func (l *lookup) note(err error) {
	if l.err == nil {
		l.err = err
	}
}

// resolve asks the module's index if it has one, and otherwise its files. It
// appends at least one Location.
func (s *Symbolizer) resolve(dst []Location, o *objfile.OpenModule, q query) ([]Location, error) {
	l := lookup{module: o, names: s.opts.Names, noLines: s.opts.NoLines, addr: q.value}
	return l.appendAnswer(dst, q.isOffset)
}

// appendAnswer takes l.addr for a file offset if isOffset.
func (l *lookup) appendAnswer(dst []Location, isOffset bool) ([]Location, error) {
	o := l.module
	if o.Main.Type == elf.ET_REL {
		return append(dst, Location{}), elfdwarf.ErrNotLinked(o.Main)
	}
	saved, err := o.Saved()
	l.note(err)
	if isOffset {
		layout := o.Layout()
		if layout.DebugOnly {
			return append(dst, Location{}), errNoOffsets(layout)
		}
		var ok bool
		l.addr, ok = layout.Addr(l.addr)
		if !ok {
			return append(dst, Location{}), ErrNotFound
		}
	}
	if saved != nil {
		if dst, settled := l.appendSaved(dst, saved); settled {
			return dst, l.err
		}
	}
	return l.appendFromFiles(dst)
}

func errNoOffsets(f *objfile.ELF) error {
	what := "a debug file"
	if f.IsSaved {
		what = "a GSYM file or the index of a debug file"
	}
	return fmt.Errorf("%s: it is %s, which does not say where an offset in the program lies", f.Path, what)
}

// appendFromFiles asks each source in turn: Go's table, DWARF, and the symbol tables.
func (l *lookup) appendFromFiles(dst []Location) ([]Location, error) {
	n := len(dst)
	dst = l.appendGo(dst)
	if len(dst) > n {
		if l.noLines {
			// Go's table stands in for the symbol table, so keep what that would give.
			outer := dst[len(dst)-1]
			dst = append(dst[:n], Location{Function: outer.Function, Linkage: outer.Linkage, Offset: outer.Offset})
		}
		return dst, l.err
	}
	if !l.noLines {
		dst = l.appendDWARF(dst)
	}
	if len(dst) == n {
		dst = append(dst, Location{})
		found := l.nameBySymbol(&dst[n])
		if !found {
			return dst, cmp.Or(l.err, l.module.Damage(), ErrNotFound)
		}
	} else if outer := &dst[len(dst)-1]; outer.Linkage == "" {
		// DWARF has a line but no function, as it may for assembly code.
		l.nameBySymbol(outer)
	}
	return dst, l.err
}

func (l *lookup) appendGo(dst []Location) []Location {
	table, err := pclntab.Of(l.module)
	if table != nil && l.walk != nil {
		dst, err = l.walk.goTable.Resolve(dst, l.addr)
	} else if table != nil {
		dst, err = table.Resolve(dst, l.addr)
	}
	l.note(err)
	return dst
}

func (l *lookup) appendDWARF(dst []Location) []Location {
	info, err := elfdwarf.Of(l.module)
	l.note(err)
	if info.Table == nil {
		return dst
	}
	addr := l.addr
	if info.Shifted != nil {
		var isCode bool
		addr, isCode = info.Shifted.FromModule(addr)
		if !isCode {
			return dst
		}
	}
	err = info.Table.Lookup(addr, func(f dwarf.Frame) {
		dst = append(dst, Location{})
		loc := &dst[len(dst)-1]
		loc.File = f.File
		loc.Line = int(f.Line)
		loc.Column = int(f.Column)
		loc.Discriminator = int(f.Discriminator)
		loc.Inlined = f.Inlined
		if fn := f.Function; fn != nil {
			l.setName(loc, &fn.Name, fn.Symbol)
			loc.StartLine = fn.Line
			if !f.Inlined {
				loc.Offset = l.addr - f.Start
			}
		}
	})
	if err != nil {
		l.note(fmt.Errorf("%s: %w", info.Path, err))
	}
	return dst
}

// nameBySymbol names a function that DWARF does not, if a symbol covers it.
func (l *lookup) nameBySymbol(loc *Location) bool {
	table, err := symtab.Of(l.module)
	l.note(err)
	if table == nil {
		return false
	}
	sym, ok := table.Lookup(l.addr)
	if ok {
		name := l.intern(sym.Name)
		l.setName(loc, name, name.Linkage)
		loc.Offset = l.addr - sym.Start
	}
	return ok
}

// setName gives loc its linkage name, and its name in the form that was asked for.
func (l *lookup) setName(loc *Location, name *demangle.Name, linkage string) {
	loc.Function, loc.Linkage = linkage, linkage
	if l.walk != nil {
		l.walk.shown = append(l.walk.shown, name)
	}
	if l.names == Mangled {
		return
	}
	var ok bool
	loc.Function, ok = name.Shown(l.names.form())
	if !ok {
		memo, _ := lazyMemo.Get(l.module)
		var grew int
		loc.Function, grew = name.Show(l.names.form(), memo)
		l.module.Charge(int64(grew))
	}
	if l.showsOneName {
		l.names = Mangled
	}
}

var lazyMemo = objfile.NewLazy(func(*objfile.OpenModule) (*demangle.Memo, error) { return new(demangle.Memo), nil })
