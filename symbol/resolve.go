package symbol

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"example.com/unspool/internal/dwarf"
	"example.com/unspool/internal/names"
	"example.com/unspool/internal/object"
	"example.com/unspool/internal/pclntab"
	"example.com/unspool/internal/symtab"
)

// A lookup is the search for one address in one open file.
type lookup struct {
	object *object.Object
	names  Names
	addr   uint64
	err    error // the first
}

func (l *lookup) note(err error) {
	if l.err == nil {
		l.err = err
	}
}

// resolve appends nothing if nothing is known.
func (s *Symbolizer) resolve(dst []Location, o *object.Object, q query) ([]Location, error) {
	l := lookup{object: o, names: s.opts.Names, addr: q.value}
	if q.isOffset {
		var ok bool
		if l.addr, ok = o.Main.Addr(q.value); !ok {
			return dst, ErrNotFound
		}
	}
	n := len(dst)
	if dst = l.appendGo(dst); len(dst) > n {
		if s.opts.NoLines {
			outer := dst[len(dst)-1]
			dst = append(dst[:n], Location{Function: outer.Function, Linkage: outer.Linkage, Offset: outer.Offset})
		}
		return dst, l.err
	}
	var outer dwarf.Frame
	if !s.opts.NoLines {
		dst, outer = l.appendInlined(dst)
	}
	loc := locate(outer)
	l.nameOuter(&loc, outer)
	if len(dst) == n && loc == (Location{}) {
		return dst, cmp.Or(l.err, ErrNotFound)
	}
	return append(dst, loc), l.err
}

func (l *lookup) appendGo(dst []Location) []Location {
	table, err := pclntab.Of(l.object)
	if table != nil {
		dst, err = table.Resolve(dst, l.addr)
	}
	l.note(err)
	return dst
}

// appendInlined appends the inlined calls, and returns the frame around them.
func (l *lookup) appendInlined(dst []Location) (_ []Location, outer dwarf.Frame) {
	info, err := debugInfoSlot.Get(l.object)
	l.note(err)
	if info.table == nil {
		return dst, outer
	}
	err = info.table.Lookup(l.addr, func(f dwarf.Frame) {
		if !f.Inlined {
			outer = f
			return
		}
		loc := locate(f)
		if f.Function != nil {
			l.setName(&loc, &f.Function.Name, linkageOf(f.Function))
		}
		dst = append(dst, loc)
	})
	if err != nil {
		l.note(fmt.Errorf("%s: %w", info.path, err))
	}
	return dst, outer
}

func locate(f dwarf.Frame) Location {
	loc := Location{File: f.File, Line: int(f.Line), Column: int(f.Column), Discriminator: int(f.Discriminator), Inlined: f.Inlined}
	if f.Function != nil {
		loc.StartLine = f.Function.Line
	}
	return loc
}

// linkageOf allows for C, where a function's symbol is its name.
func linkageOf(fn *dwarf.Function) string {
	if fn == nil {
		return ""
	}
	return cmp.Or(fn.Linkage, fn.Source)
}

// nameOuter names the function that is not inlined, from DWARF's frame and the
// symbol tables.
func (l *lookup) nameOuter(loc *Location, f dwarf.Frame) {
	linkage := linkageOf(f.Function)
	var sym symtab.Symbol
	var found bool
	table, err := symtab.Of(l.object)
	if l.note(err); table != nil {
		sym, found = table.LookupAs(l.addr, linkage)
	}
	start := sym.Start
	switch whole := names.TrimClone(sym.Name); {
	case !found && f.Function == nil:
		return
	case f.Function == nil:
		name := l.intern(sym.Name)
		l.setName(loc, name, name.Linkage)
	case sym.Name == linkage:
		l.setName(loc, &f.Function.Name, linkage)
	case whole == linkage:
		l.setName(loc, &f.Function.Name, l.intern(sym.Name).Linkage)
	case found && sym.Start == f.Start:
		// A more public alias, or the mangled name that GCC leaves out of the
		// DWARF of a static function.
		l.setName(loc, l.intern(whole), l.intern(sym.Name).Linkage)
	default:
		// The function's symbol was stripped, or this one is a label inside it.
		l.setName(loc, &f.Function.Name, linkage)
		start = f.Start
	}
	loc.Offset = l.addr - start
}

func (l *lookup) setName(loc *Location, name *names.Name, linkage string) {
	loc.Function, loc.Linkage = linkage, linkage
	if l.names == Mangled {
		return
	}
	var grew int
	if loc.Function, grew = name.Show(l.names.form()); grew > 0 {
		l.object.Charge(int64(grew))
	}
}

// symbolNames holds a copy of each name that was taken from a symbol table.
type symbolNames struct {
	mu     sync.RWMutex
	copies map[string]*names.Name
}

var symbolNamesSlot = object.NewSlot(func(*object.Object) (*symbolNames, error) {
	return &symbolNames{copies: map[string]*names.Name{}}, nil
})

// intern returns the Name of a symbol, whose own name may be mapped bytes.
func (l *lookup) intern(mapped string) *names.Name {
	all, _ := symbolNamesSlot.Get(l.object)
	if name := all.find(mapped); name != nil {
		return name
	}
	name := &names.Name{Linkage: strings.Clone(mapped)}
	const mapEntrySize = 48
	l.object.Charge(int64(len(mapped)) + int64(unsafe.Sizeof(*name)) + mapEntrySize)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.copies[name.Linkage] = name
	return name
}

func (s *symbolNames) find(mapped string) *names.Name {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.copies[mapped]
}
