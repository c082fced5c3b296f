package doctor_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

func newStore(t *testing.T, debugDirs ...string) *module.Store {
	// Never the host's debug files, which vary.
	store := module.NewStore(&module.Options{DebugDirs: append(debugDirs, t.TempDir())})
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func examine(t *testing.T, path string, debugDirs ...string) doctor.Module {
	return doctor.Examine(newStore(t, debugDirs...).Module(module.Ref{Path: path}))
}

// checkLacks holds m to lacking exactly these things, and to having the rest in full.
func checkLacks(t *testing.T, m doctor.Module, want ...doctor.Problem) {
	t.Helper()
	var got []doctor.Problem
	for _, f := range m.Findings {
		got = append(got, f.Problem)
		if f.Detail == "" || f.Remedy == "" || f.Module != m.Name {
			t.Errorf("incomplete finding %+v", f)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s lacks %v, want %v\n%+v", m.Name, got, want, m)
	}
	for problem, share := range map[doctor.Problem]doctor.Share{
		doctor.NoLines: m.Lines, doctor.NoUnwindTables: m.UnwindTables, doctor.NoFramePointers: m.FramePointers,
	} {
		if !slices.Contains(want, problem) && (share.Of == 0 || share.Have != share.Of) {
			t.Errorf("%s: the share behind %s is %+v, want all", m.Name, problem, share)
		}
	}
}

func TestExamineFixtures(t *testing.T) {
	for _, f := range testbins.All(t) {
		t.Run(f.String(), func(t *testing.T) {
			m := examine(t, f.Program)
			if m.Err != nil || m.Arch != f.Arch || string(m.BuildID) != f.BuildID {
				t.Fatalf("got %+v", m)
			}
			// Most of a fixture is its runtime, which is never built with -g.
			if has := m.Lines.Have > 0; has != f.Lines || m.Lines.Have >= m.Lines.Of {
				t.Errorf("built with -g: %v, yet the lines are %+v", f.Lines, m.Lines)
			}
			for problem, has := range map[doctor.Problem]bool{
				doctor.NoSymbols: f.Symbols, doctor.NoUnwindTables: f.Tables, doctor.NoFramePointers: f.FramePointers,
			} {
				if slices.ContainsFunc(m.Findings, func(f doctor.Finding) bool { return f.Problem == problem }) == has {
					t.Errorf("the build has it: %v, yet for %s got %+v", has, problem, m)
				}
			}
		})
	}
}

// A later flag overrides an earlier one.
const (
	fullBuild = "-O2 -g -fno-omit-frame-pointer -fasynchronous-unwind-tables -Wl,--build-id"
	noTables  = "-g0 -fno-asynchronous-unwind-tables -fno-unwind-tables"
)

// compile builds sources from testdata into dir.
func compile(t *testing.T, compiler []string, dir, name, flags string, sources ...string) string {
	t.Helper()
	out := filepath.Join(dir, name)
	testenv.Run(t, "testdata", slices.Concat(compiler, sources, strings.Fields(fullBuild+" "+flags), []string{"-o", out})...)
	return out
}

func TestExamineBuilds(t *testing.T) {
	for _, target := range testenv.Targets {
		for _, compiler := range []string{"gcc", "clang"} {
			t.Run(target.Arch.String()+"/"+compiler, func(t *testing.T) {
				argv := []string{target.Tool(t, "gcc")}
				if compiler == "clang" {
					argv = []string{testenv.Tool(t, "clang-19"), "--target=" + target.Triple, "--ld-path=" + testenv.Tool(t, "ld.lld-19")}
				}
				for _, build := range []struct {
					name, flags string
					lacks       []doctor.Problem
				}{
					{"full", "", nil},
					{"no-g", "-g0", []doctor.Problem{doctor.NoLines}},
					{"no-fp", "-fomit-frame-pointer", []doctor.Problem{doctor.NoFramePointers}},
					{"stripped", "-s", []doctor.Problem{doctor.NoSymbols, doctor.NoLines}},
					{"no-tables", noTables, []doctor.Problem{doctor.NoLines, doctor.NoUnwindTables}},
					{"bare", noTables + " -s -fomit-frame-pointer", []doctor.Problem{doctor.NoSymbols, doctor.NoLines, doctor.NoUnwindTables, doctor.NoFramePointers}},
				} {
					checkLacks(t, examine(t, compile(t, argv, t.TempDir(), build.name, build.flags, "app.c", "relay.c")), build.lacks...)
				}
			})
		}
	}
}

func TestExamineLibraryAndItsDebugFile(t *testing.T) {
	gcc, objcopy, dir := []string{testenv.Tool(t, "gcc")}, testenv.Tool(t, "objcopy"), t.TempDir()
	lib := compile(t, gcc, dir, "librelay.so", "-shared -fPIC", "relay.c")
	right := filepath.Join(t.TempDir(), "right.debug") // in a debug directory it would be found
	testenv.Run(t, dir, objcopy, "--only-keep-debug", lib, right)
	testenv.Run(t, dir, objcopy, "--strip-all", lib)

	m := examine(t, lib)
	checkLacks(t, m, doctor.NoSymbols, doctor.NoLines)
	// The remedy names the very file that mends it.
	debug := filepath.Join(".build-id", string(m.BuildID[:2]), string(m.BuildID[2:])+".debug")
	if m.Symbols != doctor.ExportedFunctions || !strings.Contains(m.Findings[0].Remedy, debug) {
		t.Fatalf("got %+v", m)
	}
	if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, debug)), 0o755); err != nil {
		t.Fatal(err)
	}
	compile(t, gcc, dir, debug, "-shared -fPIC -O0", "relay.c")
	checkLacks(t, examine(t, lib, dir), doctor.BadDebugFile, doctor.NoSymbols, doctor.NoLines)
	testenv.Run(t, dir, "cp", right, debug)
	checkLacks(t, examine(t, lib, dir))
}

func TestExamineOtherTables(t *testing.T) {
	gcc, objcopy, dir := []string{testenv.Tool(t, "gcc")}, testenv.Tool(t, "objcopy"), t.TempDir()
	checkLacks(t, examine(t, compile(t, gcc, dir, "debug-frame", noTables+" -g", "app.c", "relay.c")))
	sframe := compile(t, gcc, dir, "sframe", "-Wa,--gsframe", "app.c", "relay.c")
	testenv.Run(t, dir, objcopy, "-R", ".eh_frame", "-R", ".eh_frame_hdr", sframe)
	checkLacks(t, examine(t, sframe))
}

func TestExamineReportsDamagedMiniDebugInfo(t *testing.T) {
	dir := t.TempDir()
	lib := compile(t, []string{testenv.Tool(t, "gcc")}, dir, "librelay.so", "-shared -fPIC -s", "relay.c")
	testenv.Run(t, "testdata", testenv.Tool(t, "objcopy"), "--add-section", ".gnu_debugdata=relay.c", lib)
	checkLacks(t, examine(t, lib), doctor.BadDebugFile, doctor.NoSymbols, doctor.NoLines)
}

func TestExamineRefusesAnObjectFile(t *testing.T) {
	m := examine(t, compile(t, []string{testenv.Tool(t, "gcc")}, t.TempDir(), "relay.o", "-c", "relay.c"))
	if m.Err == nil || !strings.Contains(m.Err.Error(), "relay.o: an object file") {
		t.Errorf("got %+v", m)
	}
}

// The test itself is a Go program without symbols or DWARF.
func TestExamineGo(t *testing.T) {
	self, err := os.Executable()
	m := examine(t, self)
	if err != nil || m.Err != nil {
		t.Skip("needs a host whose programs are 64-bit ELF")
	}
	if lacking := len(m.Findings) > 0; lacking != (m.Arch == machine.RISCV64) || m.Symbols != doctor.AllFunctions {
		t.Errorf("got %+v", m)
	}
}

// No byte of a file, however wrong, may cost more than its own facts.
func FuzzExamine(f *testing.F) {
	for _, fixture := range testbins.All(f) {
		if data, err := os.ReadFile(fixture.Program); err == nil && (fixture.Name == "calls-nodebug" || fixture.Name == "calls-bare") {
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		store := module.NewStore(&module.Options{DebugDirs: []string{}})
		defer func() { _ = store.Close() }()
		m := doctor.Examine(store.Image("fuzz", strings.NewReader(string(data)), int64(len(data))))
		for _, s := range []doctor.Share{m.Lines, m.UnwindTables, m.FramePointers} {
			if s.Have < 0 || s.Have > s.Of {
				t.Errorf("share %+v", s)
			}
		}
	})
}
