package source_test

import (
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

func TestFindingFiles(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("recorded paths must be the host's")
	}
	f := testbins.Get(t, machine.RISCV64, "calls-gcc")
	other := testbins.Get(t, machine.RISCV64, "signals-gcc").Program
	root, empty := t.TempDir(), t.TempDir()
	capturetest.PutFile(t, filepath.Join(root, "no/such/app"), capturetest.Contents(t, f.Program))
	namesake := capturetest.PutFile(t, filepath.Join(t.TempDir(), "app"), capturetest.Contents(t, other))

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
			o := capturetest.ReadStream(t, capturetest.SnapshotWithPath(t, f, c.path, c.id), c.opts)
			if capturetest.WantText(t, "the warning", o.Warnings, c.warning); c.warning == "" && o.Warnings != "" {
				t.Errorf("unexpected warning: %s", o.Warnings)
			}
			// A snapshot of it must come to the same with no options.
			saved := capturetest.ReadStream(t, capturetest.SnapshotOf(t, o.Only(t)), options{})
			if c.failure == nil {
				capturetest.WantWholeStack(t, o.Only(t), f)
				capturetest.WantWholeStack(t, saved.Only(t), f)
				return
			}
			capturetest.WantNoModule(t, o.Only(t), c.failure)
			if pcs, _ := capturetest.Walk(saved.Only(t)); len(pcs) != 1 {
				t.Errorf("its snapshot has %d frames", len(pcs))
			}
		})
	}
}

func TestRelativePathOfAStream(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	t.Chdir(filepath.Dir(f.Program))
	s := capturetest.ReadStream(t, capturetest.Contents(t, f.Snapshot), capture.Options{Root: t.TempDir()}).Only(t)
	t.Chdir(t.TempDir()) // before the program is opened
	capturetest.WantWholeStack(t, s, f)
	capturetest.WantWholeStack(t, capturetest.ReadStream(t, capturetest.SnapshotOf(t, s), capture.Options{}).Only(t), f)
}

func TestExecutableAmongSeveralPrograms(t *testing.T) {
	first, second := testbins.Get(t, machine.AMD64, "signals-gcc"), testbins.Get(t, machine.AMD64, "calls-gcc")
	both := slices.Concat(capturetest.SnapshotWithPath(t, first, "/gone/shell", false), capturetest.SnapshotWithPath(t, second, "/gone/calls-gcc", false))
	path := capturetest.PutFile(t, filepath.Join(t.TempDir(), "snapshot"), both)

	o := capturetest.ReadPath(t, path, capture.Options{Executable: second.Program})
	capturetest.WantNoModule(t, o.Samples[0], fs.ErrNotExist)
	capturetest.WantWholeStack(t, o.Samples[1], second)

	capturetest.WantText(t, "the warning", capturetest.ReadPath(t, path, capture.Options{Executable: first.Program}).Warnings, "is not used")
	capturetest.WantRefusal(t, capturetest.ReadPath(t, path, capture.Options{Executable: "no-such-program"}).Err, "the executable", "no-such-program")
}

func TestSnapshotMovesToAnotherRoot(t *testing.T) {
	f := testbins.Get(t, machine.ARM64, "calls-gcc")
	here, there := t.TempDir(), t.TempDir()
	capturetest.PutFile(t, filepath.Join(here, "no/such/app"), capturetest.Contents(t, f.Program))
	saved := capturetest.SnapshotOf(t, capturetest.ReadStream(t, capturetest.SnapshotWithPath(t, f, "/no/such/app", false), capture.Options{Root: here}).Only(t))

	capturetest.PutFile(t, filepath.Join(there, "no/such/app"), capturetest.Contents(t, f.Program))
	s := capturetest.ReadStream(t, saved, capture.Options{Root: there}).Only(t)
	m, _ := s.Thread.Space.Find(f.PCs()[0])
	if info, err := m.Module.Info(); err != nil || info.Path != filepath.Join(there, "no/such/app") || m.Name != "/no/such/app" {
		t.Errorf("mapping %q has %+v, %v", m.Name, info, err)
	}
	capturetest.WantText(t, "the snapshot", string(saved), f.BuildID)
}
