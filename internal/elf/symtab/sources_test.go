package symtab

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

func testdata(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "internal/elf/symtab/testdata", name)
}

func hex(t *testing.T, s string) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(s, 16, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// nm returns the addresses of a file's symbols.
func nm(t *testing.T, tool string, args ...string) map[string]uint64 {
	addrs := map[string]uint64{}
	for line := range strings.Lines(testenv.Run(t, "", append([]string{tool, "--defined-only"}, args...)...)) {
		fields := strings.Fields(line)
		addrs[fields[2]] = hex(t, fields[0])
	}
	return addrs
}

// withoutSectionHeaders returns a file as sstrip would leave it.
func withoutSectionHeaders(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	clear(data[0x28:0x30]) // e_shoff
	clear(data[0x3c:0x40]) // e_shnum, e_shstrndx
	return data
}

func TestSources(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			dir, objcopy := t.TempDir(), target.Tool(t, "objcopy")
			run := func(argv ...string) { testenv.Run(t, dir, argv...) }
			run(target.Tool(t, "gcc"), "-O1", "-fno-toplevel-reorder", "-fasynchronous-unwind-tables", "-fPIC", "-c", testdata(t, "library.c"))
			for _, hash := range []string{"gnu", "sysv"} {
				run(target.Tool(t, "gcc"), "-shared", "-o", hash, "library.o", "-Wl,--discard-none,--hash-style="+hash+",--version-script="+testdata(t, "library.map"))
			}
			run(objcopy, "--strip-all", "gnu", "stripped")
			run(objcopy, "--strip-all", "-R", ".eh_frame", "-R", ".eh_frame_hdr", "gnu", "no-tables")
			run(objcopy, "--strip-all", "-K", "after_first", "gnu", "one-kept")
			run(objcopy, "--only-keep-debug", "gnu", "lib.debug")
			run(objcopy, "--add-gnu-debuglink=lib.debug", "stripped", "linked")
			run(objcopy, "--strip-all", "-K", "after_first", "-K", "after_sizeless", "lib.debug", "mini")
			run(testenv.Tool(t, "xz"), "mini")
			run(objcopy, "--add-section", ".gnu_debugdata=mini.xz", "stripped", "with-mini")

			// expect checks a copy of original, which has names for the given static functions.
			expect := func(original string, sources Sources, sizeless string, statics ...string) func(*Table) {
				addrs := nm(t, target.Tool(t, "nm"), filepath.Join(dir, original))
				return func(table *Table) {
					want := map[string]string{"first": "first", "last": "last", "__lib_allocate": "allocate", "versioned_impl": "release", "after_first": "", "after_sizeless": "", "sizeless": sizeless}
					for _, name := range statics {
						want[name] = name
					}
					for symbol, name := range want {
						wantName(t, table, addrs[symbol]+4, name)
					}
					wantName(t, table, addrs["sizeless"], "sizeless")
					if got := table.Sources(); got != sources {
						t.Errorf("sources = %+v, want %+v", got, sources)
					}
					if got, _ := table.Find("sink"); got.Start != addrs["sink"] {
						t.Errorf("sink is at %#x, want %#x", got.Start, addrs["sink"])
					}
				}
			}
			both := []string{"after_first", "after_sizeless"}
			for file, check := range map[string]func(*Table){
				"gnu":       expect("gnu", Sources{Symtab: true, Dynsym: true}, "sizeless", both...),
				"linked":    expect("gnu", Sources{Debug: true, Dynsym: true}, "sizeless", both...),
				"with-mini": expect("gnu", Sources{Mini: true, Dynsym: true}, "sizeless", both...),
				"one-kept":  expect("gnu", Sources{Symtab: true, Dynsym: true}, "sizeless", "after_first"),
				"stripped":  expect("gnu", Sources{Dynsym: true}, "sizeless"),
				"no-tables": expect("gnu", Sources{Dynsym: true}, ""),
			} {
				t.Log(file)
				withFile(t, filepath.Join(dir, file), check)
			}
			for _, hash := range []string{"gnu", "sysv"} {
				t.Log(hash, "hash, without section headers")
				withImage(t, withoutSectionHeaders(t, filepath.Join(dir, hash)), expect(hash, Sources{Dynsym: true}, "sizeless"))
			}
		})
	}
}

func TestLibcHasItsPublicNames(t *testing.T) {
	for _, target := range testenv.Targets {
		path := testenv.File(t, target.LibDir+"/libc.so.6", "libc6 for "+target.Triple)
		addrs := nm(t, target.Tool(t, "nm"), "-D", path)
		check := func(table *Table) {
			checked := 0
			for symbol, addr := range addrs {
				switch name, _, _ := strings.Cut(symbol, "@@"); name {
				case "malloc", "free", "raise", "write", "open", "fork", "lseek", "printf", "fopen", "_exit", "__libc_start_main":
					wantName(t, table, addr+1, name)
					checked++
				}
			}
			if checked != 11 {
				t.Errorf("%s: found %d of the 11 functions", path, checked)
			}
		}
		withFile(t, path, check)
		withImage(t, withoutSectionHeaders(t, path), check)
	}
}
