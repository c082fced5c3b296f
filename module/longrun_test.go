package module_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A crash is a fixture's thread, to be unwound and named through other modules.
type crash struct {
	testbins.Fixture
	thread unwind.Thread
}

func loadCrash(t testing.TB, f testbins.Fixture) crash {
	r, err := capture.Open(f.Snapshot, newStore(t, nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for s, err := range r.Samples() {
		if err == nil {
			return crash{f, s.Clone().Thread}
		}
	}
	t.Fatalf("%v has no sample", f)
	return crash{}
}

// through unwinds and names the thread with m as its program. The error is why
// m could not be used, or that the frames are not the fixture's.
func (c crash) through(m *module.Module, u *unwind.Unwinder, names *symbol.Symbolizer) error {
	for mapping := range c.thread.Space.All() {
		if mapping.Module != nil {
			mapping.Module = m
			c.thread.Space = c.thread.Space.Map(mapping)
		}
	}
	frames, end := u.Append(nil, &c.thread)
	var locs []symbol.Location
	var errs error
	for _, f := range frames {
		var err error
		locs, err = names.AppendProcess(locs, c.thread.Space, f.Addr())
		errs = errors.Join(errs, err)
	}
	if err := errors.Join(end.Err, errs); err != nil {
		return err
	}
	same := func(l symbol.Location, f testbins.Frame) bool {
		return l.Function == f.Function && (f.Line == 0 || l.Line == f.Line)
	}
	if end.Reason != unwind.Complete || !slices.EqualFunc(locs, c.Frames, same) {
		return fmt.Errorf("got %+v (%v), want %+v", locs, end, c.Frames)
	}
	return nil
}

// rebuilt returns the program with another build ID, and that ID.
func (c crash) rebuilt(image []byte, n int) ([]byte, module.BuildID) {
	old, _ := hex.DecodeString(c.BuildID)
	id := fmt.Appendf(nil, "%0*d", len(old), n)
	return bytes.Replace(image, old, id, 1), module.BuildID(hex.EncodeToString(id))
}

type fetchFunc func(module.BuildID) string

func (f fetchFunc) Fetch(_ context.Context, id module.BuildID, _ module.Artifact) (string, error) {
	return f(id), nil
}

func TestConcurrentUseWhileEvictingFetchingAndClosing(t *testing.T) {
	const modules, goroutines, rounds = 12, 8, 150
	c, dir := loadCrash(t, program(t)), t.TempDir()
	store := newStore(t, &module.Options{MaxBytes: 200 << 10})
	u, names := unwind.New(&unwind.Options{CacheBytes: 4 << 10}), symbol.New(&symbol.Options{CacheBytes: 4 << 10})
	fetcher := fetchFunc(func(id module.BuildID) string { return filepath.Join(dir, string(id)) })
	var handles []*module.Module
	for i := range modules {
		image, id := c.rebuilt(read(t, c.Program), i)
		ref := module.Ref{Path: write(t, fetcher(id), image), BuildID: id}
		if i%2 == 0 {
			ref.Path = "/only/by/fetching"
		}
		handles = append(handles, store.Module(ref))
	}

	var wg sync.WaitGroup
	var done atomic.Int32
	for g := range goroutines {
		wg.Go(func() {
			for i := range rounds {
				m := handles[(g*5+i*7)%modules]
				err := errors.Join(m.Fetch(t.Context(), fetcher), c.through(m, u, names))
				const closeAt = goroutines * rounds * 3 / 4
				n := done.Add(1)
				if err != nil && (n < closeAt || !errors.Is(err, fs.ErrClosed)) {
					t.Error(err)
					return
				} else if n == closeAt {
					_ = store.Close()
				}
			}
		})
	}
	wg.Wait()
}

func TestLongRunStaysFlat(t *testing.T) {
	const settled, total = 500, 2000
	type usage struct{ heap, mappings, descriptors int }
	dir := t.TempDir()
	measure := func() usage {
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		maps, _ := os.ReadFile("/proc/self/maps") // off Linux, only the heap is measured
		fds, _ := os.ReadDir("/proc/self/fd")
		return usage{int(stats.HeapAlloc), bytes.Count(maps, []byte(dir)), len(fds)}
	}
	c := loadCrash(t, program(t))
	store, original := newStore(t, &module.Options{MaxBytes: 4 << 20}), read(t, c.Program)
	u, names := unwind.New(&unwind.Options{CacheBytes: 64 << 10}), symbol.New(&symbol.Options{CacheBytes: 64 << 10})
	var early usage
	for i := range total {
		image, id := c.rebuilt(original, i)
		if err := c.through(store.Module(module.Ref{Path: write(t, filepath.Join(dir, string(id)), image), BuildID: id}), u, names); err != nil {
			t.Fatal(err)
		}
		if i == settled {
			early = measure()
		}
	}
	// Cleanups free some of the memory, and run only when the scheduler gets to them.
	var late usage
	flat := testenv.Eventually(func() bool {
		late = measure()
		return late.heap <= early.heap+256<<10 && late.mappings <= early.mappings && late.descriptors <= early.descriptors
	})
	t.Logf("after %d modules %+v, and after %d %+v", settled, early, total, late)
	if !flat {
		t.Error("that is not flat")
	}
	runtime.KeepAlive(u)
	runtime.KeepAlive(names)
	if err := store.Close(); err != nil || measure().mappings != 0 {
		t.Errorf("after Close: %+v, %v", measure(), err)
	}
}

// FuzzFile puts arbitrary bytes in place of a program, which reaches the ELF
// headers and every table behind them.
func FuzzFile(f *testing.F) {
	var crashes []crash
	for i, fixture := range testbins.All(f) {
		crashes = append(crashes, loadCrash(f, fixture))
		f.Add(uint8(i), read(f, fixture.Program))
	}
	f.Fuzz(func(t *testing.T, which uint8, image []byte) {
		store := newStore(t, &module.Options{DebugDirs: []string{}})
		m := store.Image("image", bytes.NewReader(image), int64(len(image)))
		err := crashes[int(which)%len(crashes)].through(m, unwind.New(&unwind.Options{MaxFrames: 100, CacheBytes: 1 << 14}), symbol.New(nil))
		if _, openErr := m.Info(); openErr != nil && err == nil || errors.Is(err, module.ErrChanged) {
			t.Fatalf("opening gave %v, and using it %v", openErr, err)
		}
	})
}

// A countingReader counts how often an image is read from its start.
type countingReader struct {
	*bytes.Reader
	opens int
}

func (r *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	if offset == 0 {
		r.opens++
	}
	return r.Reader.ReadAt(p, offset)
}

func TestNoLimitKeepsEveryFileOpen(t *testing.T) {
	const maxOpenFiles = 16384
	image := slices.Clone(read(t, program(t).Program)[:64]) // only the ELF header
	clear(image[32:48])                                     // e_phoff and e_shoff
	clear(image[56:58])                                     // e_phnum
	for maxBytes, wantOpens := range map[int64]int{0: 2, module.NoLimit: 1} {
		store := newStore(t, &module.Options{MaxBytes: maxBytes})
		reader := &countingReader{Reader: bytes.NewReader(image)}
		first := store.Image("first", reader, reader.Size())
		uses := []*module.Module{first}
		for range maxOpenFiles {
			uses = append(uses, store.Image("other", bytes.NewReader(image), reader.Size()))
		}
		for _, m := range append(uses, first) {
			_, err := m.Info()
			must(t, err)
		}
		if reader.opens != wantOpens {
			t.Errorf("MaxBytes %d: the first image was read %d times, want %d", maxBytes, reader.opens, wantOpens)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
