package symbol_test

import (
	"debug/elf"
	"slices"
	"testing"

	"example.com/unspool/symbol"
)

// functionNames returns what each function symbol of the program resolves to.
func (p program) functionNames(form symbol.Names) (names []string) {
	p.t.Helper()
	f, err := elf.Open(p.path("prog"))
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	symbols, err := f.Symbols()
	if err != nil {
		p.t.Fatal(err)
	}
	s, m := symbol.New(&symbol.Options{Names: form}), p.module()
	for _, sym := range symbols {
		if elf.ST_TYPE(sym.Info) != elf.STT_FUNC || sym.Size == 0 {
			continue
		}
		locs, err := s.AppendELF(nil, m, sym.Value)
		if err != nil {
			p.t.Fatal(err)
		}
		names = append(names, locs[0].Function)
	}
	return names
}

func (p program) wantFunctions(form symbol.Names, want ...string) {
	p.t.Helper()
	names := p.functionNames(form)
	for _, name := range want {
		if !slices.Contains(names, name) {
			p.t.Errorf("no function is called %q, among %q", name, names)
		}
	}
}

func TestDNamesHaveTheirScopes(t *testing.T) {
	p := build(t, "gdc -g -fPIC -c languages/shop.d; gcc -shared -o prog shop.o")
	p.wantFunctions(symbol.Full,
		"store.shop.Cart.run(int)", "store.shop.Cart.run(const(char)*, ref long)", "store.shop.Till.run(int)",
		"store.shop.Till.run.inner", "store.shop.Door.run()", "store.shop.Box!int.run(int)",
		"store.shop.twice(int)", "store.shop.twice(long)", "plain", "D main")
	p.wantFunctions(symbol.Short, "store.shop.Cart.run", "store.shop.Box!int.run", "store.shop.Till.run.inner")
	p.wantFunctions(symbol.Mangled, "_D5store4shop4Cart3runMFiZi", "_Dmain")
}

func TestFortranNamesHaveTheirScopes(t *testing.T) {
	p := build(t, "gfortran -g -fPIC -shared -o prog languages/shop.f90")
	p.wantFunctions(symbol.Full, "cart::run", "cart::run::inner", "till::run", "alone")
	p.wantFunctions(symbol.Mangled, "__cart_MOD_run", "inner.0", "alone_")
}
