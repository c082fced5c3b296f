package symtab

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strings"

	"example.com/unspool/internal/elf/objfile"
)

// VariableAt returns the variable that covers addr. One with no size covers only its
// first byte. The name is a copy.
func VariableAt(o *objfile.OpenModule, addr uint64) (Symbol, bool) {
	t, err := Of(o)
	if err != nil {
		return Symbol{}, false
	}
	variables, _ := lazyVariables.Get(o) // fails only where Of did
	next := sort.Search(len(variables), func(i int) bool { return t.tables.at(variables[i]).value() > addr })
	if next == 0 {
		return Symbol{}, false
	}
	r := t.tables.at(variables[next-1])
	if addr-r.value() >= max(r.size(), 1) {
		return Symbol{}, false
	}
	return Symbol{Name: strings.Clone(r.name()), Start: r.value(), End: r.value() + r.size(), Sized: r.size() != 0}, true
}

// lazyVariables lists the variables by address. Of those at one address, the largest
// and then the most visible comes last.
var lazyVariables = objfile.NewLazy(func(o *objfile.OpenModule) ([]symbolIndex, error) {
	t, err := Of(o)
	if err != nil {
		return nil, err
	}
	var variables []symbolIndex
	for symbol, r := range t.tables.all {
		if r.kind() == elf.STT_OBJECT && r.isDefined() {
			variables = append(variables, symbol)
		}
	}
	slices.SortStableFunc(variables, func(i, j symbolIndex) int {
		a, b := t.tables.at(i), t.tables.at(j)
		if a.value() != b.value() {
			return cmp.Compare(a.value(), b.value())
		}
		return cmp.Or(cmp.Compare(a.size(), b.size()), cmp.Compare(a.visibility(), b.visibility()))
	})
	o.Charge(sizeOf(variables))
	return variables, nil
})
