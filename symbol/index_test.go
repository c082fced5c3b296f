package symbol_test

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// saveIndex saves the index of m at path, and returns its warning.
func saveIndex(t *testing.T, path string, m *module.Module) (warning error) {
	t.Helper()
	if err := symbol.SaveIndex(t.Context(), path, m, &symbol.IndexOptions{Warn: func(err error) { warning = err }}); err != nil {
		t.Fatal(err)
	}
	return warning
}

// indexOf returns a module that has only the index of m.
func indexOf(t *testing.T, m *module.Module) *module.Module {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved")
	_ = saveIndex(t, path, m)
	return open(t, module.Ref{Path: path})
}

func readELF(t *testing.T, path string) *elf.File {
	t.Helper()
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// codeOf returns every address of a file's code and some around it, or an even sample of
// about so many.
func codeOf(t *testing.T, path string, most uint64) (addrs []uint64) {
	for _, s := range readELF(t, path).Sections {
		if s.Flags&elf.SHF_EXECINSTR == 0 {
			continue
		}
		step := s.Size/most | 1
		for addr := s.Addr - 2; addr < s.Addr+s.Size+2; addr += step {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// wantSameAnswers compares two modules of the program at path, with every option.
func wantSameAnswers(t *testing.T, path string, got, want *module.Module) {
	t.Helper()
	addrs := codeOf(t, path, 10000)
	var a, b []symbol.Location
	for _, opts := range []symbol.Options{{Names: symbol.Full}, {Names: symbol.Short}, {Names: symbol.Mangled}, {NoLines: true}} {
		opts.CacheBytes = symbol.NoCache
		s := symbol.New(&opts)
		for _, addr := range addrs {
			var gotErr, wantErr error
			a, gotErr = s.AppendELF(a[:0], got, addr)
			b, wantErr = s.AppendELF(b[:0], want, addr)
			if !slices.Equal(a, b) || !errors.Is(gotErr, wantErr) {
				t.Fatalf("%#x with %+v:\n got %+v, %v\nwant %+v, %v", addr, opts, a, gotErr, b, wantErr)
			}
		}
	}
	s := symbol.New(nil)
	symbols, _ := readELF(t, path).Symbols()
	names := []string{"puts@plt", "no_such_name"}
	for _, sym := range symbols[:min(len(symbols), 100)] {
		names = append(names, sym.Name)
	}
	for _, name := range names {
		a, gotErr := s.Address(got, name)
		b, wantErr := s.Address(want, name)
		if name != "" && (a != b || errors.Is(gotErr, symbol.ErrNotFound) != errors.Is(wantErr, symbol.ErrNotFound)) {
			t.Errorf("%s is at %#x, %v; want %#x, %v", name, a, gotErr, b, wantErr)
		}
	}
}

func TestIndexOfEachFixtureGivesItsAnswers(t *testing.T) {
	for _, f := range testbins.All(t) {
		t.Run(f.String(), func(t *testing.T) {
			m := open(t, module.Ref{Path: f.Program})
			wantSameAnswers(t, f.Program, indexOf(t, m), m)
		})
	}
}

func TestIndexOfEachKindOfProgramGivesItsAnswers(t *testing.T) {
	for name, script := range map[string]string{
		"C with assembly": "gcc -g -O2 -o prog main.c other.c labels.S",
		"split DWARF":     "clang-19 -g -O2 -gsplit-dwarf -ffunction-sections -o prog main.c other.c",
		"stripped":        "gcc -O2 -s -rdynamic -o prog main.c other.c",
		"C++":             "g++ -g -O2 -o prog objects.cc",
		"Rust":            "rustc --crate-name demo -O -g -C panic=abort -C link-arg=-lc -o prog demo.rs",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := build(t, script)
			wantSameAnswers(t, p.path("prog"), indexOf(t, p.module()), p.module())
		})
	}
}

func TestIndexOfGoGivesItsAnswers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const source = "package main\n\n//go:noinline\nfunc show[T any](v T) { println(&v) }\n\nfunc main() { show(1) }\n"
	writeFile(t, filepath.Join(dir, "main.go"), []byte(source))
	path := testenv.GoToolchains()[0].Build(t, testenv.Targets[0], false, dir)
	m := open(t, module.Ref{Path: path})
	saved := indexOf(t, m)
	wantSameAnswers(t, path, saved, m)
	s := symbol.New(nil)
	addr, _ := s.Address(saved, "main.show[go.shape.int]")
	if got, err := s.AppendELF(nil, saved, addr); got[0].Function != "main.show[...]" || got[0].Line != 4 {
		t.Errorf("the generic function is %+v, %v", got, err)
	}
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// wantFrames names the process addresses of a fixture's crash through m, and returns
// the first error.
func wantFrames(t *testing.T, f testbins.Fixture, m *module.Module) (first error) {
	t.Helper()
	var space *module.Space
	for _, p := range readELF(t, f.Program).Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			space = space.Map(module.Mapping{Start: f.Bias + p.Vaddr, End: f.Bias + p.Vaddr + p.Filesz, Offset: p.Off, Module: m})
		}
	}
	var got []symbol.Location
	for _, want := range f.Frames {
		if len(got) == 0 {
			addr := want.PC - 1
			if want.Exact {
				addr = want.PC
			}
			var err error
			got, err = symbol.New(nil).AppendProcess(nil, space, addr)
			if first == nil && want.File != "" { // a trampoline may be in the vDSO
				first = err
			}
		}
		l := got[0]
		got = got[1:]
		samePlace := strings.HasSuffix(l.File, want.File) && l.Line == want.Line
		if want.File != "" && (l.Function != want.Function || !samePlace || l.Inlined != want.Inlined) {
			t.Errorf("%v: got %+v, want %+v (%v)", f, l, want, first)
		}
	}
	return first
}

// The indexes were written by the first release that had them. Never write them again.
func TestFrozenIndexesNameProcessAddresses(t *testing.T) {
	for _, f := range testbins.Frozen(t) {
		m := open(t, module.Ref{Path: f.Program + ".index"})
		info, err := m.Info()
		if err := errors.Join(err, wantFrames(t, f, m)); err != nil || info.Arch != f.Arch || string(info.BuildID) != f.BuildID {
			t.Errorf("%v: %+v, %v", f, info, err)
		}
	}
}

// withIndexes returns a module of a Store that looks for debug files and indexes in dir.
func withIndexes(t *testing.T, dir string, ref module.Ref) *module.Module {
	store := module.NewStore(&module.Options{DebugDirs: []string{dir}, IndexDirs: []string{filepath.Join(dir, "none"), dir}})
	t.Cleanup(func() { _ = store.Close() })
	return store.Module(ref)
}

func TestStoreFindsIndexByBuildID(t *testing.T) {
	f, dir := testbins.Get(t, machine.ARM64, "calls-clang"), t.TempDir()
	id := module.BuildID(f.BuildID)
	path := module.IndexPath(dir, id)
	if warning := saveIndex(t, path, open(t, module.Ref{Path: f.Program})); warning != nil {
		t.Error(warning)
	}
	for name, c := range map[string]struct {
		ref module.Ref
		err error
	}{
		"with the program":    {module.Ref{Path: f.Program}, nil},
		"by build ID alone":   {module.Ref{BuildID: id}, nil},
		"without the program": {module.Ref{Path: "/no/such/program", BuildID: id}, os.ErrNotExist},
		"with another build":  {module.Ref{Path: testbins.Get(t, f.Arch, "calls-gcc").Program, BuildID: id}, module.ErrMismatch},
	} {
		m := withIndexes(t, dir, c.ref)
		if err := wantFrames(t, f, m); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if info, err := m.Info(); info.IndexPath != path || !errors.Is(err, c.err) {
			t.Errorf("%s: got %+v, %v", name, info, err)
		}
	}
	if info, _ := open(t, module.Ref{Path: f.Program}, dir).Info(); info.IndexPath != "" {
		t.Errorf("a Store that was told of no indexes uses %s", info.IndexPath)
	}
	if path := module.IndexPath(dir, "../ab"); path != "" {
		t.Errorf("an ID that is a path leads to %s", path)
	}

	s, m := symbol.New(&symbol.Options{CacheBytes: symbol.NoCache}), withIndexes(t, dir, module.Ref{BuildID: id})
	locations := make([]symbol.Location, 0, 8)
	if n := testing.AllocsPerRun(10, func() { _, _ = s.AppendELF(locations, m, f.Frames[1].PC-f.Bias-1) }); n != 0 {
		t.Errorf("a lookup makes %v allocations", n)
	}
}

func TestBadIndexIsPassedOver(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	bytesOf := func(path string) []byte {
		var b bytes.Buffer
		if err := symbol.WriteIndex(t.Context(), &b, open(t, module.Ref{Path: path}), nil); err != nil {
			t.Fatal(err)
		}
		return b.Bytes()
	}
	whole := bytesOf(f.Program)
	// A tool that rewrites a program may move its code and keep its build ID.
	moved, program := filepath.Join(t.TempDir(), "moved"), readFile(t, f.Program)
	text := readELF(t, f.Program).Section(".text")
	place := []byte{byte(text.Addr), byte(text.Addr >> 8), byte(text.Addr >> 16), 0, 0, 0, 0, 0, byte(text.Offset), byte(text.Offset >> 8)}
	program[bytes.LastIndex(program, place)]++
	writeFile(t, moved, program)

	for words, data := range map[string][]byte{
		"cut short":    whole[:len(whole)/2],
		"checksum":     bytes.Replace(whole, []byte("iddle"), []byte("uddle"), 1),
		"is needed":    bytesOf(testbins.Get(t, f.Arch, "calls-clang").Program),
		"not where":    bytesOf(moved),
		"not an index": readFile(t, f.Program),
	} {
		dir := t.TempDir()
		path := module.IndexPath(dir, module.BuildID(f.BuildID))
		writeFile(t, path, data)
		err := wantFrames(t, f, withIndexes(t, dir, module.Ref{Path: f.Program}))
		if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want the path and %q", err, words)
		}
	}
}

func TestDamageFoundLateLeavesTheFilesToAnswer(t *testing.T) {
	p := build(t, "seq 2000 | sed 's/.*/int function_number_&(int x) { return x + &; }/' > many.c; gcc -g -shared -o prog many.c"+" "+withID)
	path := module.IndexPath(p.dir, "abcdef01")
	_ = saveIndex(t, path, p.module())
	data := readFile(t, path)
	clear(data[len(data)/2:][:100])
	writeFile(t, path, data)
	beside, alone := withIndexes(t, p.dir, module.Ref{Path: p.path("prog")}), open(t, module.Ref{Path: path})
	s, program, failures := symbol.New(nil), p.module(), 0
	for _, addr := range codeOf(t, p.path("prog"), 1000) {
		want, _ := s.AppendELF(nil, program, addr)
		if got, _ := s.AppendELF(nil, beside, addr); !slices.Equal(got, want) {
			t.Fatalf("%#x beside the program: got %+v, want %+v", addr, got, want)
		}
		got, err := s.AppendELF(nil, alone, addr)
		if err != nil && strings.Contains(err.Error(), "checksum") {
			failures++
			want = []symbol.Location{{}}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%#x alone: got %+v, %v; want %+v", addr, got, err, want)
		}
	}
	if failures == 0 {
		t.Error("no lookup met the damage")
	}
}

func TestEarlyIndexHidesNoFileThatArrives(t *testing.T) {
	const share = "cp prog twin; dwz -m shared.dwz -M shared.dwz prog twin; "
	for name, c := range map[string]struct{ before, arrival, warning string }{
		"debug file":      {withID + detach + link + "strip prog; mv prog.debug late", "mv late prog.debug", "no debug information"},
		"unstripped copy": {withID + "cp prog late; strip -g prog", "mv late prog", "no debug information"},
		"dwz file":        {withID + share + "mv shared.dwz late", "mv late shared.dwz", "incomplete"},
		"dwo files":       {"-gsplit-dwarf " + withID + "mkdir late; mv *.dwo late", "mv late/* .", "incomplete"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := build(t, compile+c.before)
			if err := saveIndex(t, module.IndexPath(p.dir, "abcdef01"), p.module()); err == nil || !strings.Contains(err.Error(), c.warning) {
				t.Errorf("the warning is %v, want %q", err, c.warning)
			}
			testenv.Run(t, p.dir, "sh", "-ec", c.arrival)
			p.check(withIndexes(t, p.dir, module.Ref{Path: p.path("prog")}), nil, basic, true)
		})
	}
}

func TestEarlyIndexHidesNoSymbolsThatArrive(t *testing.T) {
	for name, arrival := range map[string]string{"in a debug file": "mv late prog.debug", "in the program": "mv late prog"} {
		t.Run(name, func(t *testing.T) {
			p := build(t, "gcc -O2 -o prog main.c other.c "+withID+"cp prog prog.debug; strip prog; "+link+"mv prog.debug late")
			_ = saveIndex(t, module.IndexPath(p.dir, "abcdef01"), p.module())
			testenv.Run(t, p.dir, "sh", "-ec", arrival)
			if _, err := symbol.New(nil).Address(p.module(), "main"); err != nil {
				t.Fatal(err)
			}
			wantSameAnswers(t, p.path("prog"), withIndexes(t, p.dir, module.Ref{Path: p.path("prog")}), p.module())
		})
	}
}

type fetcherOf string

func (f fetcherOf) Fetch(context.Context, module.BuildID, module.Artifact) (string, error) {
	if f == "" {
		return "", errors.New("nothing needed fetching")
	}
	return string(f), nil
}

func TestIndexIsFetchedForOnlyIfItLacksLines(t *testing.T) {
	p := build(t, compile+withID+detach)
	poor := indexOf(t, p.module())
	if err := poor.Fetch(t.Context(), fetcherOf(p.path("prog.debug"))); err != nil {
		t.Fatal(err)
	}
	p.check(poor, nil, basic, true)
	if err := indexOf(t, open(t, module.Ref{Path: p.path("prog.debug")})).Fetch(t.Context(), fetcherOf("")); err != nil {
		t.Error(err)
	}
}

func TestIndexOfDebugFileLeavesTheRestToTheProgram(t *testing.T) {
	p := build(t, compile+withID+"cp prog whole; "+detach+"strip prog")
	path := module.IndexPath(p.dir, "abcdef01")
	_ = saveIndex(t, path, open(t, module.Ref{Path: p.path("prog.debug")}))
	wantSameAnswers(t, p.path("whole"), withIndexes(t, p.dir, module.Ref{Path: p.path("prog")}), open(t, module.Ref{Path: p.path("whole")}))
	if _, err := symbol.New(nil).AppendOffset(nil, open(t, module.Ref{Path: path}), 0x1100); err == nil || !strings.Contains(err.Error(), "offset") {
		t.Errorf("an offset in the index alone gives %v", err)
	}
}

func TestRacingWritersLeaveOneWholeIndex(t *testing.T) {
	f := testbins.Get(t, machine.RISCV64, "calls-gcc")
	path := filepath.Join(t.TempDir(), "new", "saved")
	var want bytes.Buffer
	if err := symbol.WriteIndex(t.Context(), &want, open(t, module.Ref{Path: f.Program}), nil); err != nil {
		t.Fatal(err)
	}
	var writers sync.WaitGroup
	for range 4 {
		m := open(t, module.Ref{Path: f.Program})
		writers.Go(func() {
			for range 5 {
				err := symbol.SaveIndex(t.Context(), path, m, nil)
				got, _ := os.ReadFile(path)
				if err != nil || !bytes.Equal(got, want.Bytes()) {
					t.Errorf("saving gave %v, and left %d bytes of %d", err, len(got), want.Len())
				}
			}
		})
	}
	writers.Wait()

	// Neither a failure nor a cancellation changes what is there.
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	m := open(t, module.Ref{Path: f.Program})
	if err := symbol.SaveIndex(cancelled, path, m, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled, it gives %v", err)
	}
	if err := symbol.SaveIndex(t.Context(), filepath.Dir(path), m, nil); err == nil {
		t.Error("it was saved over a directory")
	}
	left, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*"))
	above, _ := os.ReadDir(filepath.Dir(filepath.Dir(path)))
	if len(left) != 1 || len(above) != 1 || !bytes.Equal(readFile(t, path), want.Bytes()) {
		t.Errorf("%v and %v are left", left, above)
	}
}
