package symtab

import (
	"debug/elf"
	"hash/maphash"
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
	index, _ := nameIndexSlot.Get(t.object) // fails only where Of did
	hash := hashName(name)
	i, _ := slices.BinarySearch(index, hash<<32)
	var best record
	for ; i < len(index) && index[i]>>32 == hash; i++ {
		r := t.symbols.at(ref(index[i]))
		if r.name() != name && r.rawName(maxNameBytes) != name {
			continue
		}
		if best.source == nil || r.visibility() > best.visibility() {
			best = r
		}
	}
	if best.source == nil {
		return Symbol{}, false
	}
	s := Symbol{Name: best.name(), Start: best.value(), End: best.value() + best.size(), Sized: best.size() != 0}
	if !s.Sized && t.namesCode(best) {
		s.End = t.inferEnd(best)
	}
	return s, true
}

// visibility is higher for the symbol that a linker would bind a name to.
func (r record) visibility() int {
	_, old := cutVersion(r.rawName(maxNameBytes))
	return bit(r.binding() != elf.STB_LOCAL)<<1 | bit(!old && !r.hasOldVersion())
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

// nameIndexSlot holds, sorted, each symbol's hashName<<32 | ref.
var nameIndexSlot = objfile.NewLazy(func(o *objfile.OpenModule) ([]uint64, error) {
	t, err := Of(o)
	if err != nil {
		return nil, err
	}
	var index []uint64
	for ref, r := range t.symbols.all {
		if r.kind() == elf.STT_OBJECT || t.namesCode(r) {
			index = append(index, hashName(r.rawName(headBytes))<<32|uint64(ref))
		}
	}
	slices.Sort(index)
	o.Charge(sizeOf(index))
	return index, nil
})

var nameSeed = maphash.MakeSeed()

// hashName gives a name the same 32 bits with and without its suffixes.
func hashName(name string) uint64 {
	name, _, _ = strings.Cut(name, "@")
	name = withoutLLVMSuffix(name)
	// Half of the head leaves room to see a whole suffix that starts within it.
	return maphash.String(nameSeed, name[:min(len(name), headBytes/2)]) >> 32
}
