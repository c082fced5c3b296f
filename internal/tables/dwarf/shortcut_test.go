package dwarf

import "testing"

// A shortcut to the wider of two must not hide the narrower, which lies in the same granule.
func TestShortcutsKeepOverlapsApart(t *testing.T) {
	for _, listed := range []bool{false, true} {
		s := sections{}
		wide := s.addUnit(4, compileUnit(code(0x1000, 0x200),
			function(code(0x1000, 0x40, name("outer"))),
			function(code(0x1010, 0x08, name("inner"))),
			function(code(0x1080, 0x40, name("crossed"))),
			function(code(0x1100, 0x20, name("plain"))),
			function(code(0x1120, 0x20, name("next")))))
		narrow := s.addUnit(4, compileUnit(code(0x1090, 0x08), function(code(0x1090, 0x08, name("other")))))
		if listed {
			s.addArange(wide, 0x1000, 0x200)
			s.addArange(narrow, 0x1090, 0x08)
		}
		table := newTable(s)
		for range lookupsBeforeShortcuts / 4 {
			for _, want := range []struct {
				addr uint64
				name string
			}{
				{0x1000, "outer"}, {0x1020, "outer"}, {0x1010, "inner"}, {0x1080, "crossed"}, {0x10a0, "crossed"},
				{0x1090, "other"}, {0x111f, "plain"}, {0x1120, "next"}, {0x1140, ""},
			} {
				got := ""
				err := table.Lookup(want.addr, func(f Frame) { got = f.Function.Symbol })
				if got != want.name || err != nil {
					t.Fatalf("%#x: got %q, %v; want %q", want.addr, got, err, want.name)
				}
			}
		}
		if table.shortcuts.Load().find(0x1100) == nil {
			t.Error("a function that overlaps none has no shortcut")
		}
	}
}
