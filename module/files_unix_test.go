//go:build unix

package module_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/module"
)

func TestSpecialFilesAreNotRead(t *testing.T) {
	dir := t.TempDir()
	must(t, unix.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	for _, ref := range []module.Ref{{Path: dir}, {Path: filepath.Join(dir, "fifo")}, {Path: "/fifo", Root: dir}, {Path: "/dev/zero"}} {
		if _, err := newStore(t, nil).Module(ref).Info(); err == nil || !strings.Contains(err.Error(), "not a regular file") {
			t.Errorf("%+v: got %v", ref, err)
		}
	}
}

func TestLinksResolveInsideRoot(t *testing.T) {
	inside, outside, root := program(t), another(t), filepath.Join(t.TempDir(), "root")
	write(t, filepath.Join(root, "usr/lib/real.so"), read(t, inside.Program))
	write(t, filepath.Join(root, "../usr/lib/real.so"), read(t, outside.Program))
	for name, target := range map[string]string{
		"lib": "/usr/lib", "usr/lib/up.so": "../../../usr/lib/real.so", "host.so": outside.Program, "loop": "/loop",
	} {
		must(t, os.Symlink(target, filepath.Join(root, name)))
	}
	store := newStore(t, nil)
	for _, path := range []string{"/lib/real.so", "/lib/up.so", "/../usr/lib/real.so", "lib/../lib/./real.so"} {
		if info, err := store.Module(module.Ref{Path: path, Root: root}).Info(); err != nil || string(info.BuildID) != inside.BuildID {
			t.Errorf("%s: got %+v, %v", path, info, err)
		}
	}
	if _, err := store.Module(module.Ref{Path: "/host.so", Root: root}).Info(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a link to the host: got %v, want fs.ErrNotExist", err)
	}
	if _, err := store.Module(module.Ref{Path: "/loop", Root: root}).Info(); err == nil || !strings.Contains(err.Error(), "too many") {
		t.Errorf("a loop: got %v", err)
	}
}

func TestPathUnderRootEndsWhereLinuxWouldEndIt(t *testing.T) {
	root := t.TempDir()
	write(t, filepath.Join(root, "prog"), read(t, program(t).Program))
	for path, want := range map[string]string{
		"/prog/a/../../prog":                   "not a directory",
		"/prog" + strings.Repeat("/a", 30_000): "limit of 4096 bytes",
	} {
		if _, err := newStore(t, nil).Module(module.Ref{Path: path, Root: root}).Info(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %.200v, want %q", path, err, want)
		}
	}
}

func TestChangedFile(t *testing.T) {
	other := read(t, another(t).Program)
	for name, c := range map[string]struct {
		change    func(path string) error
		staysOpen bool // the old bytes are still there until the file is evicted
	}{
		"emptied":   {change: func(path string) error { return os.Truncate(path, 0) }},
		"shortened": {change: func(path string) error { return os.Truncate(path, 4200) }},
		"rewritten": {change: func(path string) error { return os.WriteFile(path, other, 0o666) }},
		"deleted":   {os.Remove, true},
		"replaced":  {func(path string) error { return os.Rename(write(t, path+".new", other), path) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			store, path := newStore(t, &module.Options{MaxBytes: 1}), write(t, filepath.Join(t.TempDir(), "prog"), read(t, program(t).Program))
			m := store.Module(module.Ref{Path: path})
			before, err := m.Info()
			must(t, errors.Join(err, c.change(path)))
			if c.staysOpen {
				if got, err := m.Info(); err != nil || got != before {
					t.Errorf("while open: got %+v, %v", got, err)
				}
				_, err := store.Module(module.Ref{Path: another(t).Program}).Info() // evicts m
				must(t, err)
			}
			for range 2 {
				if _, err := m.Info(); !errors.Is(err, module.ErrChanged) || !strings.Contains(err.Error(), path) {
					t.Errorf("got %v, want ErrChanged with the path", err)
				}
			}
		})
	}
}

func TestNewModuleSeesARewriteThatKeptSizeAndTime(t *testing.T) {
	c, stamp := loadCrash(t, program(t)), time.Unix(1, 0)
	store, path := newStore(t, nil), filepath.Join(t.TempDir(), "prog")
	var modules []*module.Module // kept, so that the Store remembers their files
	for n := range 3 {
		image, id := c.rebuilt(read(t, program(t).Program), n)
		must(t, os.Chtimes(write(t, path, image), stamp, stamp))
		modules = append(modules, store.Module(module.Ref{Path: path, BuildID: id}))
		if info, err := modules[n].Info(); err != nil || info.BuildID != id {
			t.Errorf("version %d: got %+v, %v", n, info, err)
		}
	}
	if _, err := modules[0].Info(); !errors.Is(err, module.ErrChanged) {
		t.Errorf("the first version: got %v, want ErrChanged", err)
	}
}

func TestTruncationInTheMiddleOfUse(t *testing.T) {
	tooLargeToCopy := append(read(t, program(t).Program), make([]byte, 3<<20)...)
	path := write(t, filepath.Join(t.TempDir(), "prog"), tooLargeToCopy)
	err := bridge.HandleOf(newStore(t, nil).Module(module.Ref{Path: path})).Use(func(o *objfile.OpenModule) error {
		must(t, os.Truncate(path, 0))
		t.Errorf("read byte %d of an empty file", o.Main.Bytes()[1])
		return nil
	})
	if !errors.Is(err, module.ErrChanged) {
		t.Errorf("got %v, want ErrChanged", err)
	}
}
