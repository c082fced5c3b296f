package dwarf

import "testing"

func language(code byte) attr { return attr{name: 0x13, form: 0x0b, value: u8(code)} }
func linkage(s string) attr   { return attr{name: 0x6e, form: 0x08, value: str(s)} }
func typeOf(d *die) attr      { return attr{name: 0x49, form: 0x13, target: d} }

func module(called string, children ...*die) *die {
	return &die{tag: 0x1e, attrs: []attr{name(called)}, children: children}
}

// These are laid out as Zig 0.15 and GNAT write them. Package symbol compiles D and Fortran.
func TestFullNames(t *testing.T) {
	const c99, ada95, d, zig = 0x0c, 0x0d, 0x13, 0x27
	f := func(attrs ...attr) *die { return function(code(0x1000, 4, attrs...)) }
	zigParent := func(d *die) attr { return attr{name: 0x2ccd, form: 0x13, target: d} }
	file := &die{tag: 0x13, attrs: []attr{name("shop")}}
	cart := &die{tag: 0x13, attrs: []attr{zigParent(file), name("Cart")}}
	box := &die{tag: 0x13, attrs: []attr{zigParent(file), name("shop.Box(u8)")}}
	endless := &die{tag: 0x0f}
	endless.attrs = []attr{typeOf(endless)}
	takesEndless := function(code(0x1000, 4, name("run"), linkage("_D3run")), &die{tag: 0x05, attrs: []attr{typeOf(endless)}})

	for _, c := range []struct {
		language byte
		entries  []*die
		want     string
		damaged  bool
	}{
		{language: c99, entries: []*die{f(name("run"), linkage("shop.Cart.run"))}, want: "shop.Cart.run"},
		{language: c99, entries: []*die{f(name("run"), linkage("__GI_run"))}, want: "run"},
		{language: zig, entries: []*die{f(name("run"), linkage("shop.Box(u8).run"))}, want: "shop.Box(u8).run"},
		{language: zig, entries: []*die{module("root", file, cart, f(name("add"), zigParent(cart)))}, want: "shop.Cart.add"},
		{language: zig, entries: []*die{file, box, f(name("add"), zigParent(box))}, want: "shop.Box(u8).add"},
		{language: ada95, entries: []*die{function([]attr{name("shop")}, f(name("shop__cart__run")))}, want: "shop__cart__run"},
		{language: ada95, entries: []*die{function([]attr{name("shop__run")}, f(name("_finalizer")))}, want: "shop__run._finalizer"},
		{language: ada95, entries: []*die{module("cart", f(name("run"), linkage("cart__run__2")))}, want: "cart__run__2"},
		{language: ada95, entries: []*die{f(name("shop"), linkage("_ada_shop"))}, want: "shop"},
		{language: 0x04, entries: []*die{module("std_vector", f(name("run")))}, want: "run"},
		{language: d, entries: []*die{endless, takesEndless}, want: "run", damaged: true},
	} {
		s := sections{}
		s.addUnit(5, compileUnit(code(0x1000, 4, language(c.language)), c.entries...))
		var got string
		err := newTable(s).Lookup(0x1000, func(f Frame) { got = f.Function.Source })
		if got != c.want || (err != nil) != c.damaged {
			t.Errorf("language %#x: got %q, %v; want %q", c.language, got, err, c.want)
		}
	}
}
