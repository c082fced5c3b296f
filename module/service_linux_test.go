package module_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// large is a size of file that is never copied.
const large = 3 << 20

// A twin is two builds of a library with no build ID that differ only in their names:
// old_N and new_N.
type twin struct {
	old, new []byte
	addrs    []uint64
}

func buildTwin(t *testing.T, padding int) twin {
	testenv.Host(t)
	dir := t.TempDir()
	source := fmt.Appendf(nil, "const char padding[%d] = {1};\n", padding+1)
	for i := range 20 {
		source = fmt.Appendf(source, "int old_%d(int x) { return x * %d; }\n", i, i)
	}
	write(t, filepath.Join(dir, "lib.c"), source)
	testenv.Run(t, dir, testenv.Tool(t, "gcc"), "-g", "-shared", "-fPIC", "-Wl,--build-id=none", "lib.c", "-o", "lib.so")
	w := twin{old: read(t, filepath.Join(dir, "lib.so")), addrs: make([]uint64, 20)}
	w.new = bytes.ReplaceAll(w.old, []byte("old_"), []byte("new_"))
	for line := range strings.Lines(testenv.Run(t, dir, testenv.Tool(t, "nm"), "lib.so")) {
		var addr uint64
		var i int
		if n, _ := fmt.Sscanf(line, "%x T old_%d", &addr, &i); n == 2 {
			w.addrs[i] = addr
		}
	}
	return w
}

// name returns "old" or "new", as function i is called in m.
func (w twin) name(m *module.Module, i int) (string, error) {
	locs, err := symbol.New(&symbol.Options{CacheBytes: symbol.NoCache}).AppendELF(nil, m, w.addrs[i])
	if locs[0].Line != i+2 {
		return fmt.Sprintf("%+v", locs), err
	}
	return strings.TrimSuffix(locs[0].Function, fmt.Sprintf("_%d", i)), err
}

func truncating(path string, data []byte) error { return os.WriteFile(path, data, 0o666) }

func overwriting(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func TestRewriteAtTheSameSizeAndTime(t *testing.T) {
	stamp := time.Unix(1, 0)
	for _, padding := range []int{0, large} {
		w := buildTwin(t, padding)
		for how, rewrite := range map[string]func(string, []byte) error{"truncating": truncating, "overwriting": overwriting} {
			for _, setsTimeBack := range []bool{false, true} {
				store, path := newStore(t, nil), write(t, filepath.Join(t.TempDir(), "lib.so"), w.old)
				must(t, os.Chtimes(path, stamp, stamp))
				m := store.Module(module.Ref{Path: path})
				_, err := w.name(m, 0)
				time.Sleep(20 * time.Millisecond) // timestamps may be that coarse
				must(t, errors.Join(err, rewrite(path, w.new)))
				if setsTimeBack {
					must(t, os.Chtimes(path, stamp, stamp))
				}
				what := fmt.Sprintf("%d bytes, %s, time set back %v", len(w.old), how, setsTimeBack)
				if got, err := w.name(store.Module(module.Ref{Path: path}), 1); got != "new" || err != nil {
					t.Errorf("%s: a new module gives %s, %v", what, got, err)
				}
				for i := range w.addrs {
					if got, err := w.name(m, i); got != "old" && !errors.Is(err, module.ErrChanged) {
						t.Errorf("%s: the old module gives %s, %v", what, got, err)
					}
				}
			}
		}
	}
}

func TestNewNameOrModeIsNoRewrite(t *testing.T) {
	w := buildTwin(t, large)
	path := write(t, filepath.Join(t.TempDir(), "lib.so"), w.old)
	m := newStore(t, nil).Module(module.Ref{Path: path})
	for i, change := range []func() error{
		func() error { return nil },
		func() error { return os.Chmod(path, 0o500) },
		func() error { return os.Link(path, path+".1") },
		func() error { return os.Rename(write(t, path+".new", w.new), path) },
	} {
		must(t, change())
		time.Sleep(time.Millisecond) // until stat is due
		if got, err := w.name(m, i); got != "old" || err != nil {
			t.Errorf("after change %d: got %s, %v", i, got, err)
		}
	}
}

func TestLookupsWhileFilesAreRewritten(t *testing.T) {
	const goroutines, rewrites = 16, 60
	small, big := buildTwin(t, 0), buildTwin(t, large)
	for name, c := range map[string]struct {
		twin
		rewrite func(string, []byte) error
	}{
		"small, truncating":  {small, truncating},
		"small, overwriting": {small, overwriting},
		"large, truncating":  {big, truncating},
	} {
		t.Run(name, func(t *testing.T) {
			store, path := newStore(t, nil), write(t, filepath.Join(t.TempDir(), "lib.so"), c.old)
			var answers atomic.Int64
			var done atomic.Bool
			var wg sync.WaitGroup
			for range goroutines {
				wg.Go(func() {
					for !done.Load() {
						// A module may be of either build, but of one only.
						m, build := store.Module(module.Ref{Path: path}), ""
						for i := range c.addrs {
							got, err := c.name(m, i)
							if err != nil {
								continue
							}
							if build == "" && (got == "old" || got == "new") {
								build = got
							}
							if got != build {
								t.Errorf("function %d of the %q build is %s", i, build, got)
							}
							answers.Add(1)
						}
						time.Sleep(time.Microsecond) // lets the writer run on few cores
					}
				})
			}
			for i := range rewrites {
				if err := c.rewrite(path, [][]byte{c.new, c.old}[i%2]); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Duration(i%4) * time.Millisecond)
			}
			if !testenv.Eventually(func() bool { return answers.Load() > 0 }) {
				t.Error("no lookup succeeded")
			}
			done.Store(true)
			wg.Wait()
		})
	}
}

func TestThousandsOfModulesStayOpen(t *testing.T) {
	store, dir, image := newStore(t, nil), t.TempDir(), read(t, program(t).Program)
	opened := map[*module.Module]*objfile.OpenModule{}
	openModule := func(m *module.Module) (open *objfile.OpenModule) {
		must(t, bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
			open = o
			return nil
		}))
		return open
	}
	for i := range 5000 {
		m := store.Module(module.Ref{Path: write(t, filepath.Join(dir, fmt.Sprint(i)), image)})
		opened[m] = openModule(m)
	}
	for m, first := range opened {
		if openModule(m) != first {
			t.Fatal("a module was opened again")
		}
	}
}

func TestShortageOfDescriptorsIsNotRemembered(t *testing.T) {
	w, dir := buildTwin(t, 0), t.TempDir()
	objcopy := testenv.Tool(t, "objcopy")
	path := write(t, filepath.Join(dir, "lib.so"), w.old)
	testenv.Run(t, dir, objcopy, "--only-keep-debug", "lib.so", "lib.debug")
	testenv.Run(t, dir, objcopy, "--strip-all", "--add-gnu-debuglink=lib.debug", "lib.so")
	m, names := newStore(t, nil).Module(module.Ref{Path: path}), symbol.New(nil)
	_, err := m.Addr(0)
	var usual syscall.Rlimit
	must(t, errors.Join(err, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual)))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}))
	_, err = names.AppendELF(nil, m, w.addrs[0])
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual))
	if !errors.Is(err, syscall.EMFILE) {
		t.Errorf("without descriptors: got %v", err)
	}
	if got, err := names.AppendELF(nil, m, w.addrs[0]); err != nil || got[0].Line != 2 {
		t.Errorf("afterwards: got %+v, %v", got, err)
	}
}

func TestFileOutlivesItsProcess(t *testing.T) {
	w := buildTwin(t, 0)
	for _, hostHasIt := range []bool{true, false} {
		dir, objcopy := t.TempDir(), testenv.Tool(t, "objcopy")
		path := write(t, filepath.Join(dir, "lib.so"), w.old)
		testenv.Run(t, dir, objcopy, "--only-keep-debug", "lib.so", "lib.debug")
		testenv.Run(t, dir, objcopy, "--strip-all", "--add-gnu-debuglink=lib.debug", "lib.so")
		child := exec.CommandContext(t.Context(), testenv.Tool(t, "sleep"), "60")
		child.Dir = dir
		must(t, child.Start())
		ref := module.Ref{Path: path, Root: fmt.Sprintf("/proc/%d/root", child.Process.Pid)}
		if !hostHasIt {
			// As in a container, the path means nothing on the host.
			ref = module.Ref{Path: "/lib.so", Root: fmt.Sprintf("/proc/%d/cwd", child.Process.Pid)}
		}
		store := newStore(t, &module.Options{MaxBytes: 1})
		m := store.Module(ref)
		_, err := m.Addr(0)
		if !hostHasIt {
			_, err = m.Info() // finds the debug file
		}
		must(t, errors.Join(err, child.Process.Kill()))
		_ = child.Wait() // it was killed
		for i := range 2 {
			_, err := store.Module(module.Ref{Path: another(t).Program}).Info() // evicts m
			must(t, err)
			if got, err := w.name(m, i); got != "old" || err != nil {
				t.Errorf("%+v: got %s, %v", ref, got, err)
			}
		}
	}
}

func TestFileThatIsCutShortSaysSo(t *testing.T) {
	w := buildTwin(t, 0)
	m := newStore(t, nil).Module(module.Ref{Path: write(t, filepath.Join(t.TempDir(), "lib.so"), w.old[:len(w.old)-100])})
	info, _ := m.Info()
	_, lookupErr := w.name(m, 0)
	_, symbolErr := symbol.New(&symbol.Options{NoLines: true}).AppendELF(nil, m, 1)
	for _, err := range []error{info.DebugErr, lookupErr, symbolErr} {
		if err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("got %v", err)
		}
	}
}
