package symtab

import (
	"debug/elf"
	"slices"

	"example.com/unspool/internal/elf/objfile"
)

var lazyFileSymbols = objfile.NewLazy(listFileSymbols)

// listFileSymbols returns the indexes of the STT_FILE symbols of the first table.
// Only that one can be a whole .symtab.
func listFileSymbols(o *objfile.OpenModule) ([]int, error) {
	t, err := Of(o)
	if err != nil || len(t.tables) == 0 {
		return nil, err
	}
	table := t.tables[0]
	var indexes []int
	for i := range table.len() {
		if table.at(i).kind() == elf.STT_FILE {
			indexes = append(indexes, i)
		}
	}
	o.Charge(sizeOf(indexes))
	return indexes, nil
}

// SourceFile returns the name, without a directory, of the file that defined the
// function at addr. Only a local symbol has one: that of the STT_FILE symbol
// before it. The name may alias mapped bytes.
func (t *Table) SourceFile(addr uint64) string {
	i := t.innermost(addr)
	if i < 0 || addr >= t.symbolAt(i, "").End {
		return ""
	}
	sym := t.chooseAlias(i, "")
	if sym.table != t.tables[0] || sym.binding() != elf.STB_LOCAL {
		return ""
	}
	files, _ := lazyFileSymbols.Get(t.module) // fails only where Of did
	filesBefore, _ := slices.BinarySearch(files, sym.index)
	if filesBefore == 0 {
		return ""
	}
	file := sym.table.at(files[filesBefore-1])
	if !file.isDefined() {
		return ""
	}
	return file.name()
}
