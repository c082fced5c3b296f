package pclntab

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/sourceline"
)

// A build is one way to make testdata/report. All are stripped.
type build struct {
	name     string
	target   int // in testenv.Targets
	cgo      bool
	mode     string
	linker   string // for the C compiler's -fuse-ld; empty links internally
	thorough bool
}

var builds = []build{
	{name: "exe", mode: "exe"},
	{name: "external", cgo: true, mode: "exe", linker: "bfd"},
	{name: "pie", mode: "pie", thorough: true},
	{name: "pie-lld", cgo: true, mode: "pie", linker: "lld", thorough: true}, // leaves relocated words zero
	{name: "c-shared", cgo: true, mode: "c-shared", linker: "bfd", thorough: true},
	{name: "arm64", target: 1, mode: "exe", thorough: true},
	{name: "riscv64", target: 2, mode: "exe", thorough: true},
}

// reportSources returns the directory of the program, without generics for a Go that has none.
func reportSources(t testing.TB, toolchain testenv.Go) string {
	const sources = "testdata/report"
	if !toolchain.Before("go1.18") {
		return sources
	}
	dir := filepath.Join(t.TempDir(), "report")
	source, err := os.ReadFile(sources + "/main.go")
	plain := strings.NewReplacer("[T any]", "", "[T]", "", "[string]", "", "value T", "value int").Replace(string(source))
	err = errors.Join(err, os.CopyFS(dir, os.DirFS(sources)), os.WriteFile(dir+"/main.go", []byte(plain), 0o666))
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// run returns the built file and what it prints.
func (b build) run(t testing.TB, toolchain testenv.Go) (file []byte, output string) {
	tg := testenv.Targets[b.target]
	ldflags := "-ldflags=-s -w -buildid="
	switch b.linker {
	case "lld":
		lld, err := filepath.EvalSymlinks(testenv.Tool(t, "ld.lld-19"))
		if err != nil {
			t.Fatal(err)
		}
		ldflags += " -linkmode=external -extldflags '-fuse-ld=lld -B" + filepath.Dir(lld) + "'"
	case "bfd":
		ldflags += " -linkmode=external"
	}
	path := toolchain.Build(t, tg, b.cgo, reportSources(t, toolchain), "-buildmode="+b.mode, ldflags)
	argv := []string{path}
	if b.mode == "c-shared" {
		argv[0] += "-host"
		testenv.Run(t, "", tg.Tool(t, "gcc"), "-o", argv[0], "testdata/host.c", path)
	}
	if tg.QEMU != "" {
		argv = []string{testenv.Tool(t, tg.QEMU), path}
	}
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return file, testenv.Run(t, "", argv...)
}

func TestAgreesWithRuntime(t *testing.T) {
	for _, toolchain := range testenv.GoToolchains() {
		for _, b := range builds {
			if b.thorough && !toolchain.Thorough {
				continue
			}
			t.Run(toolchain.Name+"/"+b.name, func(t *testing.T) {
				file, output := b.run(t, toolchain)
				checkReport(t, file, output)
				t.Run("no sections", func(t *testing.T) { checkReport(t, withoutSections(file), output) })
			})
		}
	}
}

func withoutSections(file []byte) []byte {
	file = bytes.Clone(file)
	clear(file[0x28:0x30]) // e_shoff
	clear(file[0x3c:0x40]) // e_shnum, e_shstrndx
	return file
}

func mustFind(t testing.TB, file []byte) (*objfile.ELF, *Table) {
	t.Helper()
	f, err := objfile.Parse("program", file)
	if err != nil {
		t.Fatal(err)
	}
	table, err := find(f)
	if table == nil {
		t.Fatalf("found no table: %v", err)
	}
	return f, table
}

// A runtimeFrame is a line of the report.
type runtimeFrame struct {
	pc       uint64
	function string
	file     string
	line     int
}

func parseFrames(group string) (frames []runtimeFrame) {
	for line := range strings.Lines(group) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		pc, _ := strconv.ParseUint(fields[1], 10, 64)
		n, _ := strconv.Atoi(fields[4])
		frames = append(frames, runtimeFrame{pc, fields[2], fields[3], n})
	}
	return frames
}

func (f runtimeFrame) is(loc sourceline.Location) bool {
	// The runtime takes the name at offset 0 for none, and spells no file "?".
	return (f.function == loc.Function || f.function == "") && (f.file == loc.File || f.file == "?") && f.line == loc.Line
}

func checkReport(t *testing.T, file []byte, output string) {
	f, table := mustFind(t, file)
	first, rest, _ := strings.Cut(output, "\n")
	bias, _ := strconv.ParseUint(strings.TrimPrefix(first, "report\t"), 10, 64)
	for fn := range table.Functions() {
		if fn.Name == "main.report" {
			bias -= fn.Start
		}
	}
	if bias%4096 != 0 || (f.Type == elf.ET_EXEC && bias != 0) {
		t.Fatalf("main.report is off by %#x", bias)
	}
	resolve := func(pc uint64) []sourceline.Location {
		locs, err := table.Resolve(nil, pc-bias)
		if err != nil {
			t.Fatal(err)
		}
		return locs
	}

	groups := strings.Split(strings.TrimSuffix(rest, "\n\n"), "\n\n")
	checkStack(t, table, parseFrames(groups[0]), resolve)

	all := make([][]runtimeFrame, len(groups)-1)
	for i := range all {
		all[i] = parseFrames(groups[i+1])
	}
	hasCallers := slices.ContainsFunc(all, func(frames []runtimeFrame) bool { return len(frames) > 1 })
	compared := 0
	for _, want := range all {
		got := resolve(want[0].pc)
		if want[0].line == 0 && len(got) == 0 { // padding, or C
			continue
		}
		if !hasCallers {
			got = got[:min(1, len(got))]
		}
		if !slices.EqualFunc(want, got, runtimeFrame.is) {
			t.Fatalf("got  %+v\nwant %+v", got, want)
		}
		compared++
	}
	if compared < 3000 {
		t.Errorf("compared only %d addresses", compared)
	}
}

// checkStack resolves each machine frame of a real stack.
func checkStack(t *testing.T, table *Table, want []runtimeFrame, resolve func(uint64) []sourceline.Location) {
	source, err := os.ReadFile("testdata/report/main.go")
	if err != nil {
		t.Fatal(err)
	}
	declaredAt := func(prefix string) int {
		before, _, _ := strings.Cut(string(source), prefix)
		return strings.Count(before, "\n") + 1
	}
	var got []sourceline.Location
	for len(got) < len(want) {
		locs := resolve(want[len(got)].pc)
		if len(locs) == 0 {
			t.Fatalf("nothing for %+v", want[len(got)])
		}
		got = append(got, locs...)
	}
	if !slices.EqualFunc(want, got, runtimeFrame.is) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
	for i, prefix := range []string{"func stack(", "func inner(", "func outer(", "func (b box[T]) open("} {
		inlined, line := i == 1 || i == 2, declaredAt(prefix)
		if inlined && table.magic != magic120 { // not recorded before Go 1.20
			line = 0
		}
		if got[i].Inlined != inlined || got[i].StartLine != line {
			t.Errorf("got %+v, want inlined %v and start line %d", got[i], inlined, line)
		}
	}
}
