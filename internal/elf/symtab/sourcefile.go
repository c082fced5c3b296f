package symtab

import (
	"debug/elf"
	"slices"

	"example.com/unspool/internal/elf/objfile"
)

// fileSymbolsSlot lists the STT_FILE symbols of the first table, by index.
var fileSymbolsSlot = objfile.NewLazy(func(o *objfile.OpenModule) (indexes []int, err error) {
	t, err := Of(o)
	if err != nil || len(t.symbols) == 0 {
		return nil, err
	}
	for i := range t.symbols[0].len() {
		if t.symbols[0].at(i).kind() == elf.STT_FILE {
			indexes = append(indexes, i)
		}
	}
	o.Charge(sizeOf(indexes))
	return indexes, nil
})

// SourceFile returns the name, without a folder, of the file that defined the
// function at addr. Only a local symbol has one: that of the STT_FILE symbol
// before it. The name may alias mapped bytes.
func (t *Table) SourceFile(addr uint64) string {
	i := t.innermost(addr)
	if i < 0 || addr >= t.symbolAt(i, "").End {
		return ""
	}
	sym := t.chooseAlias(i, "")
	if sym.source != t.symbols[0] || sym.binding() != elf.STB_LOCAL {
		return ""
	}
	files, _ := fileSymbolsSlot.Get(t.object)
	if n, _ := slices.BinarySearch(files, sym.index); n > 0 {
		if file := sym.source.at(files[n-1]); file.defined() {
			return file.name()
		}
	}
	return ""
}
