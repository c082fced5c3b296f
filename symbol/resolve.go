package symbol

import (
	"cmp"
	"debug/elf"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/internal/tables/dwarf"
	"example.com/unspool/internal/tables/pclntab"
)

// A lookup is the search for one address in one open file.
type lookup struct {
	object *objfile.OpenModule
	names  Names
	addr   uint64
	err    error // the first
}

func (l *lookup) note(err error) {
	if l.err == nil {
		l.err = err
	}
}

// resolve appends at least one Location.
func (s *Symbolizer) resolve(dst []Location, o *objfile.OpenModule, q query) ([]Location, error) {
	l := lookup{object: o, names: s.opts.Names, addr: q.value}
	if o.Main.Type == elf.ET_REL {
		return append(dst, Location{}), errNotLinked(o.Main)
	}
	if q.isOffset {
		if o.Main.DebugOnly {
			return append(dst, Location{}), fmt.Errorf("%s: it is a debug file, which does not say where an offset in the program lies", o.Main.Path)
		}
		var ok bool
		if l.addr, ok = o.Main.Addr(q.value); !ok {
			return append(dst, Location{}), ErrNotFound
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
	if !s.opts.NoLines {
		dst = l.appendDWARF(dst)
	}
	if len(dst) == n {
		dst = append(dst, Location{})
		if !l.nameBySymbol(&dst[n]) {
			return dst, cmp.Or(l.err, ErrNotFound)
		}
	} else if outer := &dst[len(dst)-1]; outer.Linkage == "" {
		l.nameBySymbol(outer)
	}
	return dst, l.err
}

func errNotLinked(f *objfile.ELF) error {
	return fmt.Errorf("%s: it is an object file, whose code has no addresses until it is linked", f.Path)
}

func (l *lookup) appendGo(dst []Location) []Location {
	table, err := pclntab.Of(l.object)
	if table != nil {
		dst, err = table.Resolve(dst, l.addr)
	}
	l.note(err)
	return dst
}

func (l *lookup) appendDWARF(dst []Location) []Location {
	info, err := debugInfoSlot.Get(l.object)
	l.note(err)
	if info.table == nil {
		return dst
	}
	err = info.table.Lookup(l.addr, func(f dwarf.Frame) {
		dst = append(dst, Location{})
		loc := &dst[len(dst)-1]
		loc.File, loc.Line, loc.Column, loc.Discriminator = f.File, int(f.Line), int(f.Column), int(f.Discriminator)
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
		l.note(fmt.Errorf("%s: %w", info.path, err))
	}
	return dst
}

// nameBySymbol names a function that DWARF does not, if a symbol covers it.
func (l *lookup) nameBySymbol(loc *Location) bool {
	table, err := symtab.Of(l.object)
	if l.note(err); table == nil {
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

func (l *lookup) setName(loc *Location, name *demangle.Name, linkage string) {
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
	copies map[string]*demangle.Name
}

var symbolNamesSlot = objfile.NewLazy(func(*objfile.OpenModule) (*symbolNames, error) {
	return &symbolNames{copies: map[string]*demangle.Name{}}, nil
})

// intern returns the Name of a symbol, whose own name may be mapped bytes.
func (l *lookup) intern(mapped string) *demangle.Name {
	all, _ := symbolNamesSlot.Get(l.object)
	if name := all.find(mapped); name != nil {
		return name
	}
	name := &demangle.Name{Linkage: strings.Clone(mapped)}
	const mapEntrySize = 48
	l.object.Charge(int64(len(mapped)) + int64(unsafe.Sizeof(*name)) + mapEntrySize)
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
