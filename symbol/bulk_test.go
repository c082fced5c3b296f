package symbol_test

import (
	"debug/elf"
	"strings"
	"testing"

	"example.com/unspool/internal/addr2line/bulk"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
)

// Without -i, addr2line prints only the innermost name, and must not pay for the others.
func TestBulkDemanglesOnlyWhatIsAskedFor(t *testing.T) {
	p := build(t, "g++ -g -O2 -o prog objects.cc")
	f, err := elf.Open(p.path("prog"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	text := f.Section(".text")
	mangledAtEachDepth := func(names bulk.Demangling) (innermost, outer int) {
		err := bridge.HandleOf(p.module()).Use(func(o *objfile.OpenModule) error {
			for addr := text.Addr; addr < text.Addr+text.Size; addr++ {
				locs, _ := bulk.Append(nil, o, addr, names) // padding has no name
				for depth, loc := range locs {
					switch {
					case !strings.HasPrefix(loc.Function, "_Z"):
					case depth == 0:
						innermost++
					default:
						outer++
					}
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return innermost, outer
	}
	for names, want := range map[bulk.Demangling][2]bool{
		bulk.NoName:        {true, true},
		bulk.InnermostName: {false, true},
		bulk.EveryName:     {false, false},
	} {
		if innermost, outer := mangledAtEachDepth(names); [2]bool{innermost > 0, outer > 0} != want {
			t.Errorf("demangling %d left %d innermost and %d outer names mangled", names, innermost, outer)
		}
	}
}
