// Package symtab names the code of an ELF file from its symbol tables.
//
// [Of] joins whatever tables a module has: its .symtab or its debug file's,
// MiniDebugInfo, and .dynsym, which is also found without section headers.
// PLT stubs have no symbols, so they are decoded and named after the function
// that they lead to.
//
// Building a [Table] sorts 16 bytes for each function and reads almost no
// names. Choosing among aliases, decoding the PLT and indexing by name all wait
// for a lookup that needs them.
//
// Addresses are those of the ELF file. A Table reads mapped bytes: use it, and
// the names that it returns, only inside [objfile.Handle.Use].
package symtab

import (
	"iter"
	"sort"

	"example.com/unspool/internal/elf/objfile"
)

// A Symbol is a named range [Start, End).
type Symbol struct {
	// Name has no version and no ".llvm.N". It may alias mapped bytes.
	Name       string
	Start, End uint64
	// Sized says that End was recorded, not inferred from what follows.
	Sized bool
	// Stub says that this is a PLT stub, whose Name ends in "@plt".
	Stub bool
}

// A Table is the symbols of one module. It is safe for concurrent use.
type Table struct {
	module  *objfile.OpenModule
	sources Sources
	tables  joinedTables // those whose symbols are in entries
	dynamic *elfTable    // .dynsym, to which relocations refer; may be nil
	// exportedOnly says that the file is stripped, so that functions with no
	// symbol may lie between those that have one.
	exportedOnly bool

	code span   // from the first executable byte to the last
	plts []span // the PLT sections

	entries     []entry      // in the order of compareEntries
	resumptions []resumption // by address
}

var lazyTable = objfile.NewLazy(build)

// Of returns the table of o, which is empty if o has no symbols. Damage to one
// table is an error only if no other can stand in: see [Sources].
func Of(o *objfile.OpenModule) (*Table, error) { return lazyTable.Get(o) }

// Lookup returns the innermost function that covers addr, under its most
// public name.
func (t *Table) Lookup(addr uint64) (Symbol, bool) { return t.LookupAs(addr, "") }

// LookupAs is Lookup, but keeps the given name if the function has it as an
// alias that is as public as any other.
func (t *Table) LookupAs(addr uint64, name string) (Symbol, bool) {
	if i := t.innermost(addr); i >= 0 {
		if s := t.symbolAt(i, name); addr < s.End {
			return s, true
		}
	}
	return t.stubAt(addr)
}

// All yields each function and stub once, by address. A function comes before
// those nested in it.
func (t *Table) All() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		stubs := t.stubs()
		for i, e := range t.entries {
			if !t.isLastAlias(i) {
				continue
			}
			for len(stubs) > 0 && stubs[0].Start < e.start {
				if !yield(stubs[0]) {
					return
				}
				stubs = stubs[1:]
			}
			if !yield(t.symbolAt(i, "")) {
				return
			}
		}
		for _, s := range stubs {
			if !yield(s) {
				return
			}
		}
	}
}

// isLastAlias reports whether entry i ends its run of aliases, and so stands for it.
func (t *Table) isLastAlias(i int) bool {
	return i+1 == len(t.entries) || !t.entries[i].isAliasOf(t.entries[i+1])
}

// innermost returns the only entry that may cover addr, or -1. Of a run of
// aliases it returns the last. If the entry has no size, the caller must still
// compare addr with its inferred end.
func (t *Table) innermost(addr uint64) int {
	nearest := t.firstAfter(addr) - 1
	if nearest < 0 {
		return -1
	}
	if e := t.entries[nearest]; !e.isSized() || addr < e.end() {
		return nearest
	}
	// The nearest symbol has ended, but it may have been nested in one that goes on.
	next := sort.Search(len(t.resumptions), func(i int) bool { return t.resumptions[i].at > addr })
	if next == 0 {
		return -1
	}
	outer := t.resumptions[next-1].entry
	if addr >= t.entries[outer].end() {
		return -1
	}
	return outer
}

// firstAfter returns the index of the first entry that starts after addr.
func (t *Table) firstAfter(addr uint64) int {
	return sort.Search(len(t.entries), func(i int) bool { return t.entries[i].start > addr })
}

// symbolAt describes the run of aliases that ends at entry last.
func (t *Table) symbolAt(last int, preferred string) Symbol {
	e := t.entries[last]
	sym := t.chooseAlias(last, preferred)
	s := Symbol{Name: sym.name(), Start: e.start, End: e.end(), Sized: e.isSized()}
	if !s.Sized {
		s.End = t.inferEnd(sym)
	}
	return s
}
