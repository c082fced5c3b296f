// Package elfdwarf opens the DWARF of a module, in whichever of its files that is.
package elfdwarf

import (
	"debug/elf"
	"fmt"
	"iter"
	"math"
	"strings"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/internal/tables/dwarf"
)

// Info is the DWARF of a module, wherever it was found.
type Info struct {
	Table *dwarf.Table // nil if there is none
	Path  string
	// Shifted is the file, if the table has other addresses than the module.
	Shifted *objfile.ELF
}

var lazyInfo = objfile.NewLazy(open)

// Of returns the DWARF of o. It reads none of it yet.
func Of(o *objfile.OpenModule) (Info, error) { return lazyInfo.Get(o) }

func open(o *objfile.OpenModule) (Info, error) {
	f, err := o.DWARF()
	if f == nil {
		return Info{}, err
	}
	if f.Type == elf.ET_REL {
		return Info{}, ErrNotLinked(f)
	}
	opts := dwarf.Options{
		CodeStart: codeStart(f),
		Charge:    o.Charge,
		Rename:    func(fn *dwarf.Function, start uint64) (*dwarf.Function, uint64) { return preferSymbol(o, fn, start) },
		Supplement: func() (dwarf.Source, error) {
			sup, err := o.Supplement()
			if sup == nil {
				return nil, err // a nil *ELF would make a Source that is not nil
			}
			return sup, nil
		},
		Split: func(name, compDir string, _ uint64) iter.Seq2[dwarf.Source, error] {
			return func(yield func(dwarf.Source, error) bool) {
				for split := range o.Split(name, compDir) {
					if !yield(splitFile{split}, nil) {
						return
					}
				}
			}
		},
	}
	info := Info{Path: f.Path}
	if f.Shifts() != nil {
		isShifted, err := dwarfIsShifted(o, f, opts)
		if err != nil {
			return Info{}, err
		}
		if isShifted {
			info.Shifted = f
			// Rename returns an address of the module, so Frame.Start is one too.
			opts.Rename = func(fn *dwarf.Function, start uint64) (*dwarf.Function, uint64) {
				return preferSymbol(o, fn, f.ToModule(start))
			}
		} else {
			opts.CodeStart = codeStart(o.Main)
		}
	}
	info.Table = dwarf.New(f, opts)
	return info, nil
}

// ErrNotLinked returns the error for an object file.
func ErrNotLinked(f *objfile.ELF) error {
	return fmt.Errorf("%s: it is an object file, whose code has no addresses until it is linked", f.Path)
}

// A splitFile is a .dwo or .dwp. GCC gives each type unit a .debug_info.dwo of
// its own, ahead of the one that has the code.
type splitFile struct{ *objfile.ELF }

// Prefix takes the last .debug_info.dwo, and the usual section for any other name.
func (f splitFile) Prefix(name string, n uint64) ([]byte, error) {
	if name == ".debug_info.dwo" {
		for i := len(f.Sections) - 1; i >= 0; i-- {
			if f.Sections[i].Name == name {
				return f.Data(&f.Sections[i])
			}
		}
	}
	return f.ELF.Prefix(name, n)
}

// preferSymbol reconciles DWARF's name for the code at start with its symbol's.
// It returns the function to show, and the address that offsets count from.
func preferSymbol(o *objfile.OpenModule, fn *dwarf.Function, start uint64) (*dwarf.Function, uint64) {
	table, _ := symtab.Of(o) // if the symbols are damaged, DWARF's name will do
	if table == nil {
		return fn, start
	}
	sym, ok := table.LookupAs(start, fn.Symbol)
	if ok && sym.Name == fn.Symbol {
		return fn, sym.Start
	}
	isClone := demangle.TrimClone(sym.Name) == fn.Symbol
	isAlias := sym.Start == start
	if !ok || (!isClone && !isAlias) {
		// The function's own symbol was stripped, and this one is a neighbour's.
		return fn, start
	}
	renamed := &dwarf.Function{Symbol: strings.Clone(sym.Name), Line: fn.Line}
	if isClone {
		// A part or copy, such as f.cold, is shown as f.
		renamed.Linkage, renamed.Source = fn.Linkage, fn.Source
	} else {
		// The symbol is a more public alias, or the mangled name that GCC leaves out
		// of the DWARF of a static function.
		renamed.Linkage = demangle.TrimClone(renamed.Symbol)
		if fn.Linkage == "" && fn.Source != fn.Symbol {
			// DWARF has given scopes, which this language's symbol would not show.
			renamed.Source = fn.Source
		}
	}
	o.Charge(int64(unsafe.Sizeof(*renamed)) + int64(len(sym.Name)))
	return renamed, sym.Start
}

// codeStart returns the address of the lowest section of code. A separate debug
// file has those sections too, without their bytes.
func codeStart(f *objfile.ELF) uint64 {
	start := uint64(math.MaxUint64)
	for i := range f.Sections {
		if s := &f.Sections[i]; s.Flags&elf.SHF_EXECINSTR != 0 && s.Size > 0 {
			start = min(start, s.Addr)
		}
	}
	if start == math.MaxUint64 {
		return dwarf.DefaultCodeStart
	}
	return start
}
