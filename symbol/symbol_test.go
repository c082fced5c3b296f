package symbol_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// A site is an address in a fixture's process, and what the sources say of it.
type site struct {
	addr         uint64
	lines, names string
}

func sitesOf(f testbins.Fixture) (sites []site) {
	var chain []symbol.Location
	for _, frame := range f.Frames {
		chain = append(chain, symbol.Location{Function: frame.Function, File: frame.File, Line: frame.Line})
		if frame.Inlined {
			continue
		}
		s := site{frame.PC, spell(chain), frame.Function}
		if !frame.Exact {
			s.addr--
		}
		chain = nil
		if frame.File != "" {
			sites = append(sites, s)
		}
	}
	return sites
}

func spaceOf(t testing.TB, f testbins.Fixture) *module.Space {
	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	r, err := capture.Open(f.Snapshot, store, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	for sample, err := range r.Samples() {
		if err == nil {
			return sample.Thread.Space
		}
	}
	t.Fatal("the snapshot has no sample")
	return nil
}

func TestResolverOnFixtures(t *testing.T) {
	for _, f := range testbins.All(t) {
		space := spaceOf(t, f)
		whole, symbols := symbol.New(nil).Resolver(space), symbol.New(&symbol.Options{NoLines: true}).Resolver(space)
		for _, s := range sitesOf(f) {
			if !f.Symbols {
				s.names = ""
			}
			if !f.Lines {
				s.lines = s.names
			}
			for r, want := range map[module.Resolver]string{whole: s.lines, symbols: s.names} {
				if locs, err := r.Resolve(nil, s.addr); spell(locs) != want || err != nil || (want == "" && len(locs) > 0) {
					t.Errorf("%s, %#x: got %s, %v; want %s", f, s.addr, spell(locs), err, want)
				}
			}
		}
	}
}

type resolverFunc func(dst []symbol.Location, addr uint64) ([]symbol.Location, error)

func (f resolverFunc) Resolve(dst []symbol.Location, addr uint64) ([]symbol.Location, error) {
	return f(dst, addr)
}

func TestMappingResolverIsAskedFirst(t *testing.T) {
	f := testbins.Get(t, machine.ARM64, "calls-gcc")
	space, sites := spaceOf(t, f), sitesOf(f)
	mapping, _ := space.Find(sites[0].addr)
	mapping.Resolver = resolverFunc(func(dst []symbol.Location, addr uint64) ([]symbol.Location, error) {
		if addr == sites[0].addr {
			dst = append(dst, symbol.Location{Function: "_Z6handlei"})
		}
		return dst, nil
	})
	space = space.Map(mapping)
	for names, want := range map[symbol.Names]string{symbol.Full: "handle(int)", symbol.Short: "handle", symbol.Mangled: "_Z6handlei"} {
		s := symbol.New(&symbol.Options{Names: names})
		locs, _ := s.AppendProcess(nil, space, sites[0].addr)
		locs, _ = s.AppendProcess(locs, space, sites[1].addr)
		if spell(locs) != want+" < "+sites[1].lines {
			t.Errorf("got %s", spell(locs))
		}
	}
}

func TestErrorsLeaveOneLocation(t *testing.T) {
	space := (*module.Space)(nil).Map(
		module.Mapping{Start: 0x1000, End: 0x2000},
		module.Mapping{Start: 0x2000, End: 0x3000, Module: open(t, module.Ref{Path: filepath.Join(t.TempDir(), "gone")})},
		module.Mapping{Start: 0x3000, End: 0x4000, Offset: 1 << 30, Module: open(t, module.Ref{Path: testbins.All(t)[0].Program})},
	)
	for addr, want := range map[uint64]error{0: symbol.ErrUnmapped, 0x1000: symbol.ErrNotFound, 0x2000: fs.ErrNotExist, 0x3000: symbol.ErrNotFound} {
		locs, err := symbol.New(nil).AppendProcess([]symbol.Location{{Line: 1}}, space, addr)
		if len(locs) != 2 || locs[0].Line != 1 || locs[1] != (symbol.Location{}) || !errors.Is(err, want) {
			t.Errorf("%#x: got %v, %v; want %v", addr, locs, err, want)
		}
	}
}

func TestRepeatedLookupAllocatesNothing(t *testing.T) {
	for _, name := range []string{"calls-gcc", "calls-nodebug", "calls-stripped"} {
		f := testbins.Get(t, machine.AMD64, name)
		space, sites := spaceOf(t, f), sitesOf(f)
		for _, cacheBytes := range []int64{0, symbol.NoCache} {
			s, locs := symbol.New(&symbol.Options{CacheBytes: cacheBytes}), make([]symbol.Location, 0, 8)
			if n := testing.AllocsPerRun(10, func() {
				for _, site := range sites {
					_, _ = s.AppendProcess(locs, space, site.addr)
				}
			}); n != 0 {
				t.Errorf("%s with CacheBytes %d: %v allocations", name, cacheBytes, n)
			}
		}
	}
}

func TestStringsOutliveTheStore(t *testing.T) {
	for _, name := range []string{"calls-gcc", "calls-nodebug"} {
		f := testbins.Get(t, machine.RISCV64, name)
		store, s, site := module.NewStore(nil), symbol.New(nil), sitesOf(f)[1]
		m := store.Module(module.Ref{Path: f.Program})
		locs, _ := s.AppendELF(nil, m, site.addr-f.Bias)
		before := fmt.Sprint(locs)
		if err := store.Close(); err != nil {
			t.Fatal(err)
		}
		if after := fmt.Sprint(locs); after != before || !strings.Contains(after, site.names) {
			t.Errorf("%s became %s", before, after)
		}
		if _, err := s.AppendELF(nil, m, site.addr-f.Bias); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("after Close the error is %v", err)
		}
	}
}

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestMemoryStaysInsideTheLimits(t *testing.T) {
	const storeBytes, cacheBytes, modules = 1 << 20, 256 << 10, 600
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	image, err := os.ReadFile(f.Program)
	if err != nil {
		t.Fatal(err)
	}
	dir, sites, before := t.TempDir(), sitesOf(f), heapInUse()
	store, s := module.NewStore(&module.Options{MaxBytes: storeBytes}), symbol.New(&symbol.Options{CacheBytes: cacheBytes})
	defer func() { _ = store.Close() }()
	var paths []string
	for i := range modules {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i)))
		if err := os.WriteFile(paths[i], image, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for _, path := range paths {
				m := store.Module(module.Ref{Path: path})
				for _, site := range sites {
					if locs, err := s.AppendELF(nil, m, site.addr-f.Bias); spell(locs) != site.lines || err != nil {
						t.Errorf("got %s, %v; want %s", spell(locs), err, site.lines)
						return
					}
				}
			}
		})
	}
	all.Wait()
	// Cleanups free some of the memory, and run only when the scheduler gets to them.
	if !testenv.Eventually(func() bool { return heapInUse()-before <= 2*(storeBytes+cacheBytes) }) {
		t.Errorf("the heap grew by %d bytes", heapInUse()-before)
	}
	runtime.KeepAlive(s)
}

func TestAddress(t *testing.T) {
	p := build(t, "g++ -O1 -o prog objects.cc")
	m, s := p.module(), symbol.New(nil)
	for name, linkage := range map[string]string{
		"main": "main", "sink": "sink", "_ZN4shop4openEi": "_ZN4shop4openEi",
		"shop::open(char)": "_ZN4shop4openEc", "shop::count": "_ZN4shopL5countEl",
	} {
		if addr, err := s.Address(m, name); addr != p.symbol(linkage).Value || err != nil {
			t.Errorf("%s: got %#x, %v; want the address of %s", name, addr, err, linkage)
		}
	}
	if _, err := s.Address(m, "shop::open"); err == nil || !strings.Contains(err.Error(), "ambiguous") {
		t.Errorf("an overloaded name gave %v", err)
	}
	if _, err := s.Address(m, "shop::close"); !errors.Is(err, symbol.ErrNotFound) {
		t.Errorf("an unknown name gave %v", err)
	}
}

func TestGoProgram(t *testing.T) {
	m, s := open(t, module.Ref{Path: testenv.Unspool(t)}), symbol.New(nil)
	addr, err := s.Address(m, "main.runAddr2line")
	if err != nil {
		t.Fatal(err)
	}
	locs, err := s.AppendELF(nil, m, addr+1)
	if l := locs[0]; l.Function != "main.runAddr2line" || filepath.Base(l.File) != "addr2line.go" || l.Offset != 1 || err != nil {
		t.Errorf("got %+v, %v", locs, err)
	}
	locs, _ = symbol.New(&symbol.Options{NoLines: true}).AppendELF(nil, m, addr)
	if got := spell(locs); got != "main.runAddr2line" {
		t.Errorf("without lines got %s", got)
	}
}

func BenchmarkRepeatedLookup(b *testing.B) {
	f := testbins.Get(b, machine.AMD64, "calls-gcc")
	space, addr := spaceOf(b, f), sitesOf(f)[1].addr
	for name, cacheBytes := range map[string]int64{"cached": 0, "uncached": symbol.NoCache} {
		s, locs := symbol.New(&symbol.Options{CacheBytes: cacheBytes}), make([]symbol.Location, 0, 8)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = s.AppendProcess(locs, space, addr)
			}
		})
	}
}
