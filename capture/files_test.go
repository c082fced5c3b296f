package capture_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// wantNoModule requires that the stack ends at its first frame, for want of the file.
func wantNoModule(t *testing.T, s *capture.Sample, cause error) {
	t.Helper()
	if pcs, end := walk(s); len(pcs) != 1 || end.Reason != unwind.NoModule || !errors.Is(end.Err, cause) {
		t.Errorf("got %d frames and %v (%v), want one and %v", len(pcs), end.Reason, end, cause)
	}
}

func TestFindingFiles(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("recorded paths must be the host's")
	}
	f := testbins.Get(t, machine.RISCV64, "calls-gcc")
	other := testbins.Get(t, machine.RISCV64, "signals-gcc").Program
	root, empty := t.TempDir(), t.TempDir()
	putFile(t, filepath.Join(root, "no/such/app"), contents(t, f.Program))
	namesake := putFile(t, filepath.Join(t.TempDir(), "app"), contents(t, other))

	type options = capture.Options
	for _, c := range []struct {
		name, path string
		id         bool
		opts       options
		failure    error
		warning    string
	}{
		{name: "absolute", path: f.Program},
		{name: "missing", path: "/no/such/app", id: true, failure: fs.ErrNotExist},
		{name: "rebuilt", path: other, id: true, failure: module.ErrMismatch},
		{name: "under a root", path: "/no/such/app", opts: options{Root: root}},
		{name: "the host's, unproven", path: f.Program, opts: options{Root: empty}, failure: fs.ErrNotExist},
		{name: "the host's, by build ID", path: f.Program, id: true, opts: options{Root: empty}},
		{name: "deleted", path: f.Program + " (deleted)", failure: fs.ErrNotExist},
		{name: "deleted and restored", path: f.Program + " (deleted)", id: true},
		{name: "executable by build ID", path: "/no/such/app", id: true, opts: options{Executable: f.Program}},
		{name: "executable by name", path: "/no/such/calls-gcc", opts: options{Executable: f.Program}},
		{name: "executable by place", path: other, opts: options{Executable: f.Program}},
		{name: "executable outside the root", path: "/no/such/app", opts: options{Executable: f.Program, Root: empty}},
		{name: "wrong executable", path: "/no/such/app", id: true, opts: options{Executable: namesake}, failure: module.ErrMismatch, warning: f.BuildID},
		{name: "needless wrong executable", path: f.Program, id: true, opts: options{Executable: other}, warning: "not the one that ran"},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := readStream(t, withPath(t, f, c.path, c.id), c.opts)
			if wantText(t, "the warning", o.warnings, c.warning); c.warning == "" && o.warnings != "" {
				t.Errorf("unexpected warning: %s", o.warnings)
			}
			// A snapshot of it must come to the same with no options.
			saved := readStream(t, snapshotOf(t, o.only(t)), options{})
			if c.failure == nil {
				wantWholeStack(t, o.only(t), f)
				wantWholeStack(t, saved.only(t), f)
				return
			}
			wantNoModule(t, o.only(t), c.failure)
			if pcs, _ := walk(saved.only(t)); len(pcs) != 1 {
				t.Errorf("its snapshot has %d frames", len(pcs))
			}
		})
	}
}

func TestRelativePathOfAStream(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	t.Chdir(filepath.Dir(f.Program))
	s := readStream(t, contents(t, f.Snapshot), capture.Options{Root: t.TempDir()}).only(t)
	t.Chdir(t.TempDir()) // before the program is opened
	wantWholeStack(t, s, f)
	wantWholeStack(t, readStream(t, snapshotOf(t, s), capture.Options{}).only(t), f)
}

func TestExecutableAmongSeveralPrograms(t *testing.T) {
	first, second := testbins.Get(t, machine.AMD64, "signals-gcc"), testbins.Get(t, machine.AMD64, "calls-gcc")
	both := slices.Concat(withPath(t, first, "/gone/shell", false), withPath(t, second, "/gone/calls-gcc", false))
	path := putFile(t, filepath.Join(t.TempDir(), "snapshot"), both)

	o := readPath(t, path, capture.Options{Executable: second.Program})
	wantNoModule(t, o.samples[0], fs.ErrNotExist)
	wantWholeStack(t, o.samples[1], second)

	wantText(t, "the warning", readPath(t, path, capture.Options{Executable: first.Program}).warnings, "is not used")
	wantRefusal(t, readPath(t, path, capture.Options{Executable: "no-such-program"}).err, "the executable", "no-such-program")
}

func TestSnapshotMovesToAnotherRoot(t *testing.T) {
	f := testbins.Get(t, machine.ARM64, "calls-gcc")
	here, there := t.TempDir(), t.TempDir()
	putFile(t, filepath.Join(here, "no/such/app"), contents(t, f.Program))
	saved := snapshotOf(t, readStream(t, withPath(t, f, "/no/such/app", false), capture.Options{Root: here}).only(t))

	putFile(t, filepath.Join(there, "no/such/app"), contents(t, f.Program))
	s := readStream(t, saved, capture.Options{Root: there}).only(t)
	m, _ := s.Thread.Space.Find(f.PCs()[0])
	if info, err := m.Module.Info(); err != nil || info.Path != filepath.Join(there, "no/such/app") || m.Name != "/no/such/app" {
		t.Errorf("mapping %q has %+v, %v", m.Name, info, err)
	}
	wantText(t, "the snapshot", string(saved), f.BuildID)
}
