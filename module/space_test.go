package module_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/module"
)

// A plainSpace has an entry for each address: the name and file offset there.
type plainSpace [200]string

func (p *plainSpace) add(m module.Mapping) {
	for addr := m.Start; addr < m.End; addr++ {
		p[addr] = fmt.Sprint(m.Name, "+", m.Offset+addr-m.Start)
	}
}

func TestSpaceAgainstPlainList(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		spaces, plains := []*module.Space{nil}, []plainSpace{{}}
		for i := range 150 {
			from := max(len(spaces)-1-rng.IntN(2), 0) // sometimes a fork of an older one
			space, plain := spaces[from], plains[from]
			start := rng.Uint64N(180)
			m := module.Mapping{Start: start, End: start + rng.Uint64N(1+rng.Uint64N(20)), Offset: rng.Uint64N(999), Name: fmt.Sprint(i)}
			if rng.IntN(4) == 0 {
				space = space.Unmap(m.Start, m.End)
				clear(plain[m.Start:m.End])
			} else {
				space = space.Map(m)
				plain.add(m)
			}
			spaces, plains = append(spaces, space), append(plains, plain)
		}
		for i, space := range spaces { // every version must have stayed as it was
			var listed plainSpace
			var end uint64
			for m := range space.All() {
				if m.Start < end || m.Start >= m.End {
					t.Fatalf("seed %d, version %d: %+v is empty or out of order", seed, i, m)
				}
				listed.add(m)
				end = m.End
			}
			for addr := range uint64(len(listed)) {
				found := ""
				if m, ok := space.Find(addr); ok {
					found = fmt.Sprint(m.Name, "+", m.Offset+addr-m.Start)
				}
				if want := plains[i][addr]; found != want || listed[addr] != want {
					t.Fatalf("seed %d, version %d, address %d: Find has %q and All %q, want %q", seed, i, addr, found, listed[addr], want)
				}
			}
		}
	}
}

// BenchmarkMap adds mappings one at a time and in order, as a JIT does.
func BenchmarkMap(b *testing.B) {
	for _, n := range []uint64{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				var s *module.Space
				for i := range n {
					s = s.Map(module.Mapping{Start: i << 8, End: i<<8 + 200})
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(uint64(b.N)*n), "ns/mapping")
		})
	}
}

const maps = `55d0a000-55d0b000 r--p 00000000 fe:01 12   /opt/my app/bin
55d0b000-55d0f000 r-xp 00001000 fe:01 12   /opt/my app/bin
7f000000-7f001000 rwxp 00000000 00:00 0
7f100000-7f10a000 r-xp 0000c000 fe:01 34   /lib/old.so (deleted)
7ffd0000-7ffd2000 r-xp 00000000 00:00 0    [vdso]
`

func describe(s *module.Space) (rows []string) {
	for m := range s.All() {
		rows = append(rows, fmt.Sprintf("%x-%x %x %q %v", m.Start, m.End, m.Offset, m.Name, m.Module != nil))
	}
	return rows
}

func TestReadMaps(t *testing.T) {
	want := []string{
		`55d0b000-55d0f000 1000 "/opt/my app/bin" true`, `7f000000-7f001000 0 "" false`,
		`7f100000-7f10a000 c000 "/lib/old.so" true`, `7ffd0000-7ffd2000 0 "[vdso]" false`,
	}
	store := module.NewStore(nil)
	for name, input := range map[string]string{
		"clean":           maps,
		"from Windows":    "\ufeff" + strings.ReplaceAll(maps, "\n", "\r\n"),
		"blank lines":     "\n" + strings.ReplaceAll(maps, "\n", "  \n\n\t "),
		"upper case":      strings.NewReplacer("55d0", "55D0", "7f", "7F", "r-xp", "R-XP", "fe:", "FE:").Replace(maps),
		"extra spaces":    strings.ReplaceAll(maps, "p 0", "p  \t 0"),
		"no last newline": strings.TrimSuffix(maps, "\n"),
		"unfinished":      maps + "7ffe0000-7ffe1000 r-x",
	} {
		s, err := store.ReadMaps(strings.NewReader(input), "")
		if got := describe(s); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if _, err := store.ReadMaps(strings.NewReader(maps+"Size: 4 kB\n"), ""); err == nil || !strings.Contains(err.Error(), "line 6") {
		t.Errorf("got %v, want an error that names line 6", err)
	}
}

func TestReadMapsDoesNotUseSuccessorOfDeletedFile(t *testing.T) {
	s, err := module.NewStore(nil).ReadMaps(strings.NewReader("1000-2000 r-xp 0 0:0 1 "+program(t).Program+" (deleted)\n"), "")
	if err != nil {
		t.Fatal(err)
	}
	m, _ := s.Find(0x1000)
	if _, err := m.Module.Info(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func FuzzReadMaps(f *testing.F) {
	f.Add(maps)
	f.Fuzz(func(t *testing.T, input string) {
		s, _ := module.NewStore(nil).ReadMaps(strings.NewReader(input), "")
		for m := range s.All() {
			if found, ok := s.Find(m.End - 1); !ok || found != m {
				t.Fatalf("All has %+v, and Find %+v", m, found)
			}
		}
	})
}

func ExampleSpace() {
	before, err := module.NewStore(nil).ReadMaps(strings.NewReader("401000-409000 r-xp 1000 fe:01 12 /bin/app\n"), "")
	if err != nil {
		log.Fatal(err)
	}
	after := before.Map(module.Mapping{Start: 0x402000, End: 0x403000, Name: "patch"})
	for m := range after.All() {
		fmt.Printf("%#x-%#x %s+%#x\n", m.Start, m.End, m.Name, m.Offset)
	}
	m, _ := before.Find(0x402000)
	fmt.Println("before, it was", m.Name)
	// Output:
	// 0x401000-0x402000 /bin/app+0x1000
	// 0x402000-0x403000 patch+0x0
	// 0x403000-0x409000 /bin/app+0x3000
	// before, it was /bin/app
}
