package tailcall

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// chains has the jumps that each call in testdata/chains.c leaves no doubt of, the latest first.
// A question mark says that the function has several which may have been taken.
var chains = map[string]string{
	"direct":            "",
	"plain":             "second wrapped first",
	"fork":              "joined choose? before_fork",
	"cycle":             "pong ping",
	"pointer":           "by_pointer? before_pointer",
	"called-by-pointer": "",
	"dead-end":          "taken",
	"library":           "back in_library to_library",
	"static":            "twin to_twin",
	"cold":              "split",
}

func TestChains(t *testing.T) {
	for _, target := range testenv.Targets {
		for _, build := range []string{"gcc -gdwarf-5", "gcc -gdwarf-4 -fno-plt", "clang -gdwarf-5", "clang -gdwarf-4"} {
			t.Run(target.Arch.String()+" "+build, func(t *testing.T) {
				t.Parallel()
				compiler := strings.Fields(build)
				if compiler[0] == "gcc" {
					compiler[0] = target.Tool(t, "gcc")
				} else {
					testenv.Tool(t, "ld.lld-19")
					compiler = []string{testenv.Tool(t, "clang-19"), "--target=" + target.Triple, "-fuse-ld=lld", compiler[1]}
				}
				if diff := cmp.Diff(chains, findChains(t, buildAndRun(t, target, compiler))); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}

func buildAndRun(t *testing.T, target testenv.Target, compiler []string) string {
	sources, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	library, program := filepath.Join(dir, "library.so"), filepath.Join(dir, "prog")
	testenv.Run(t, sources, slices.Concat(compiler, []string{"-O2", "-fPIC", "-shared", "-o", library, "library.c"})...)
	testenv.Run(t, sources, slices.Concat(compiler, []string{"-O2", "-o", program, "chains.c", library})...)
	if target.QEMU == "" {
		return testenv.Run(t, dir, program)
	}
	return testenv.Run(t, dir, testenv.Tool(t, target.QEMU), "-L", target.Sysroot, program)
}

// findChains returns the functions of the jumps before each leaf that the program has printed.
func findChains(t *testing.T, printed string) map[string]string {
	store := module.NewStore(&module.Options{DebugDirs: []string{}})
	defer func() { _ = store.Close() }()
	var space *module.Space
	var finder Finder
	symbolizer := symbol.New(nil)
	found := map[string]string{}
	for line := range strings.Lines(printed) {
		var name string
		var start, size, offset, leaf, returnAddr uint64
		if _, err := fmt.Sscanf(line, "map %s %v %v %v", &name, &start, &size, &offset); err == nil {
			space = space.Map(module.Mapping{Start: start, End: start + size, Offset: offset, Module: store.Module(module.Ref{Path: name})})
			continue
		}
		if _, err := fmt.Sscanf(line, "leaf %s %v %v", &name, &leaf, &returnAddr); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		var functions []string
		for _, jump := range finder.Between(space, leaf+4, returnAddr) {
			locations, _ := symbolizer.AppendProcess(nil, space, unwind.Frame{PC: jump.PC, Exact: jump.Exact}.Addr())
			for _, l := range locations {
				functions = append(functions, l.Function)
			}
			// Some compilers give split a jump in each of its parts.
			if jump.IsOneOfSeveral && name != "cold" {
				functions[len(functions)-1] += "?"
			}
		}
		found[name] = strings.Join(functions, " ")
	}
	return found
}
