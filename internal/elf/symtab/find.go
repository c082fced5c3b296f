package symtab

import (
	"bytes"
	"debug/elf"
	"hash/maphash"
	"iter"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
)

// Find returns the function, variable or stub of that name. Any alias will do.
// Of several with one name it prefers the exported one, in its default version.
func (t *Table) Find(name string) (Symbol, bool) {
	if strings.HasSuffix(name, stubSuffix) {
		return t.findStub(name)
	}
	r, ok := t.mostVisible(name)
	if !ok {
		return Symbol{}, false
	}
	return t.describe(r), true
}

// Search is Find for a caller that wants one or two names, and no stub. It goes through
// the symbols, which is much quicker than indexing them.
func (t *Table) Search(name string) (Symbol, bool) {
	var best record
	found := false
	for _, table := range t.tables {
		for i := range table.len() {
			r := table.at(i)
			text := table.strings[min(uint64(r.nameOffset()), uint64(len(table.strings))):]
			if !bytes.HasPrefix(text, []byte(name)) || !r.isDefined() || !r.isNamed(name) {
				continue
			}
			if !found || r.visibility() > best.visibility() {
				best, found = r, true
			}
		}
	}
	if !found {
		return Symbol{}, false
	}
	return t.describe(best), true
}

func (t *Table) describe(r record) Symbol {
	s := Symbol{Name: r.name(), Start: r.value(), End: r.value() + r.size(), Sized: r.size() != 0}
	if !s.Sized && t.namesCode(r) {
		s.End = t.inferEnd(r)
	}
	return s
}

// mostVisible returns the symbol that a linker would bind name to.
func (t *Table) mostVisible(name string) (best record, found bool) {
	for r := range t.named(name) {
		if !found || r.visibility() > best.visibility() {
			best, found = r, true
		}
	}
	return best, found
}

// named yields the symbols of a name, which may be given with its suffixes or without.
func (t *Table) named(name string) iter.Seq[record] {
	return func(yield func(record) bool) {
		index, _ := lazyNameIndex.Get(t.module) // fails only where Of did
		hash := hashName(name)
		first, _ := slices.BinarySearch(index, makeNameKey(hash, 0))
		for _, key := range index[first:] {
			if key.hash() != hash {
				return
			}
			r := t.tables.at(key.symbol())
			hasName := r.name() == name || r.rawName(maxNameBytes) == name
			if hasName && !yield(r) {
				return
			}
		}
	}
}

// visibility is higher for a global symbol than for a local one, and among those
// for the default version than for an old one.
func (r record) visibility() int {
	visibility := 0
	if r.binding() != elf.STB_LOCAL {
		visibility += 2
	}
	_, namedAsOld := cutVersion(r.rawName(maxNameBytes))
	if !namedAsOld && !r.hasOldVersion() {
		visibility++
	}
	return visibility
}

// findStub searches backwards, because a stub that is split in two is entered
// through its later half, in .plt.sec.
func (t *Table) findStub(name string) (Symbol, bool) {
	for _, s := range slices.Backward(t.stubs()) {
		if s.Name == name {
			return s, true
		}
	}
	return Symbol{}, false
}

// A nameKey is the hash of a symbol's name, above its symbolIndex. Sorted as plain
// numbers, they make an index by name of 8 bytes for each symbol.
type nameKey uint64

func makeNameKey(hash uint32, symbol symbolIndex) nameKey { return nameKey(hash)<<32 | nameKey(symbol) }

func (k nameKey) hash() uint32        { return uint32(k >> 32) }
func (k nameKey) symbol() symbolIndex { return symbolIndex(k) }

var lazyNameIndex = objfile.NewLazy(buildNameIndex)

// buildNameIndex returns the sorted keys of the functions and variables.
func buildNameIndex(o *objfile.OpenModule) ([]nameKey, error) {
	t, err := Of(o)
	if err != nil {
		return nil, err
	}
	var index []nameKey
	for symbol, r := range t.tables.all {
		if r.kind() == elf.STT_OBJECT || t.namesCode(r) {
			hash := hashName(r.rawName(headBytes))
			index = append(index, makeNameKey(hash, symbol))
		}
	}
	slices.Sort(index)
	o.Charge(sizeOf(index))
	return index, nil
}

var nameSeed = maphash.MakeSeed()

// hashName gives a name the same 32 bits with and without its suffixes.
func hashName(name string) uint32 {
	name, _, _ = strings.Cut(name, "@")
	name = withoutLLVMSuffix(name)
	// Half of the head leaves room to see a whole suffix that starts within it.
	name = name[:min(len(name), headBytes/2)]
	return uint32(maphash.String(nameSeed, name))
}
