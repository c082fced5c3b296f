// Package sourceline resolves addresses to source locations with DWARF 2 to 5.
//
// It opens no files and knows nothing of ELF: a [Table] reads whatever bytes a
// [Sections] hands it. To resolve addresses in a file on disk, with its debug
// files found and its names demangled, use package symbol.
//
// A Table reads a unit when an address first falls in it, so making one costs
// nothing, and damage to one unit costs that unit only.
package sourceline

import (
	"cmp"
	"errors"
	"iter"
	"sync"

	"example.com/unspool/internal/tables/dwarf"
)

// Sections supplies decompressed sections, such as ".debug_info", on demand.
// An absent section is nil, nil. The bytes are borrowed and must not change.
type Sections interface {
	Section(name string) ([]byte, error)
}

// Options says where the rest of a program's DWARF is. Nil is the zero value.
type Options struct {
	// Supplement is the file that .gnu_debugaltlink or .debug_sup names.
	Supplement Sections
	// Split opens the .dwo or .dwp that holds a split unit. It is asked for
	// sections by their names there, such as ".debug_info.dwo". Calls do not
	// overlap, and must not use the Table.
	Split func(name, compDir string, id uint64) (Sections, error)
	// CodeStart is the lowest address that holds code. Linkers move the ranges
	// of discarded functions to address 0 or just above, so any range that starts
	// below CodeStart is ignored. Zero means that only 0 and 1 hold no code.
	CodeStart uint64
}

// A Table parses each unit on first use and is safe for concurrent use.
// It is a module.Resolver, for the addresses that the DWARF itself uses.
type Table struct{ dwarf *dwarf.Table }

// New returns the Table of s. It fails if s has no .debug_info.
func New(s Sections, opts *Options) (*Table, error) {
	info, err := s.Section(".debug_info")
	if err != nil {
		return nil, err
	}
	if len(info) == 0 {
		return nil, errors.New("sourceline: there is no .debug_info section")
	}
	o := *cmp.Or(opts, &Options{})
	// Nothing is demangled here, so every function needs its scopes from DWARF.
	inner := dwarf.Options{CodeStart: cmp.Or(o.CodeStart, dwarf.DefaultCodeStart), QualifyAll: true}
	// Units are decoded in parallel, but the caller's code is run one call at a time.
	calls := new(sync.Mutex)
	if o.Supplement != nil {
		inner.Supplement = func() (dwarf.Source, error) { return wholeSections{o.Supplement, calls}, nil }
	}
	if o.Split != nil {
		inner.Split = func(name, compDir string, id uint64) iter.Seq2[dwarf.Source, error] {
			return func(yield func(dwarf.Source, error) bool) {
				split, err := o.openSplit(calls, name, compDir, id)
				if split != nil || err != nil {
					yield(wholeSections{split, calls}, err)
				}
			}
		}
	}
	return &Table{dwarf.New(wholeSections{s, calls}, inner)}, nil
}

func (o *Options) openSplit(calls *sync.Mutex, name, compDir string, id uint64) (Sections, error) {
	calls.Lock()
	defer calls.Unlock()
	return o.Split(name, compDir, id)
}

// wholeSections serves any prefix of a section with all of it.
type wholeSections struct {
	Sections
	calls *sync.Mutex
}

func (w wholeSections) Prefix(name string, _ uint64) ([]byte, error) {
	w.calls.Lock()
	defer w.calls.Unlock()
	return w.Section(name)
}

// Resolve appends the locations of addr, innermost first; none if uncovered.
// With an error it appends what the damage has left.
//
// Function is the name in the source, after its namespaces and classes in C++
// and Rust. Linkage is set where the compiler recorded one. The strings do not
// alias the sections, and a repeated lookup allocates nothing.
func (t *Table) Resolve(dst []Location, addr uint64) ([]Location, error) {
	err := t.dwarf.Lookup(addr, func(f dwarf.Frame) {
		loc := Location{
			File:          f.File,
			Line:          int(f.Line),
			Column:        int(f.Column),
			Discriminator: int(f.Discriminator),
			Inlined:       f.Inlined,
		}
		if fn := f.Function; fn != nil {
			loc.Function = cmp.Or(fn.Source, fn.Linkage)
			loc.Linkage = fn.Linkage
			loc.StartLine = fn.Line
			if !f.Inlined {
				loc.Offset = addr - f.Start
			}
		}
		dst = append(dst, loc)
	})
	return dst, err
}
