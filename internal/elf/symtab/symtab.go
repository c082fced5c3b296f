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
// the names that it returns, only inside [object.Handle.Use].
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

// Sources says which tables a module has.
type Sources struct {
	Symtab bool // .symtab in the file itself
	Debug  bool // .symtab in the separate debug file, which was used
	Mini   bool // MiniDebugInfo, which was used
	Dynsym bool // .dynsym, which names exported functions only
	// Damage says why a table that is present could not be read.
	Damage error
}

// A Table is the symbols of one module. It is safe for concurrent use.
type Table struct {
	object  *objfile.OpenModule
	sources Sources
	symbols symbols
	dynamic *source // what relocations refer to; may be nil
	partial bool    // functions that are not exported have no symbol
	code    span    // from the first executable byte to the last
	plts    []span  // the PLT sections
	entries []entry // in the order of compareEntries
	resumed []resumption
}

var tableSlot = objfile.NewLazy(build)

// Of returns the table of o, which is empty if o has no symbols. Damage to one
// table is an error only if no other can stand in: see [Sources].
func Of(o *objfile.OpenModule) (*Table, error) { return tableSlot.Get(o) }

// Sources reports which tables there were.
func (t *Table) Sources() Sources { return t.sources }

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
	if len(t.object.Main.Sections) > 0 && !within(t.plts, addr) {
		return Symbol{}, false
	}
	stubs := t.stubs()
	i := sort.Search(len(stubs), func(i int) bool { return stubs[i].Start > addr }) - 1
	if i < 0 || addr >= stubs[i].End {
		return Symbol{}, false
	}
	return stubs[i], true
}

// All yields each function and stub once, by address. A function comes before
// those nested in it.
func (t *Table) All() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		stubs := t.stubs()
		for i, e := range t.entries {
			if i+1 < len(t.entries) && e.aliases(t.entries[i+1]) {
				continue
			}
			for ; len(stubs) > 0 && stubs[0].Start < e.start; stubs = stubs[1:] {
				if !yield(stubs[0]) {
					return
				}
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

// innermost returns the only entry that may cover addr, or -1. Of a run of
// aliases it returns the last.
func (t *Table) innermost(addr uint64) int {
	i := t.firstAfter(addr) - 1
	if i < 0 || t.entries[i].size == 0 || addr < t.entries[i].end() {
		return i
	}
	r := sort.Search(len(t.resumed), func(r int) bool { return t.resumed[r].at > addr }) - 1
	if r < 0 || addr >= t.entries[t.resumed[r].entry].end() {
		return -1
	}
	return t.resumed[r].entry
}

// firstAfter returns the index of the first entry that starts after addr.
func (t *Table) firstAfter(addr uint64) int {
	return sort.Search(len(t.entries), func(i int) bool { return t.entries[i].start > addr })
}

// symbolAt describes the run of aliases that ends at entry last.
func (t *Table) symbolAt(last int, preferred string) Symbol {
	e, sym := t.entries[last], t.chooseAlias(last, preferred)
	s := Symbol{Name: sym.name(), Start: e.start, End: e.end(), Sized: e.size != 0}
	if !s.Sized {
		s.End = t.inferEnd(sym)
	}
	return s
}

// A span is the addresses [start, end).
type span struct{ start, end uint64 }

func (s span) contains(addr uint64) bool { return s.start <= addr && addr < s.end }

func within(spans []span, addr uint64) bool {
	for _, s := range spans {
		if s.contains(addr) {
			return true
		}
	}
	return false
}
