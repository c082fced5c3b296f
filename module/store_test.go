package module_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

func program(t testing.TB) testbins.Fixture { return testbins.Get(t, machine.AMD64, "calls-gcc") }
func another(t testing.TB) testbins.Fixture { return testbins.Get(t, machine.AMD64, "signals-gcc") }

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666)); err != nil {
		t.Fatal(err)
	}
	return path
}

func newStore(t testing.TB, opts *module.Options) *module.Store {
	s := module.NewStore(opts)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestInfoAndAddr(t *testing.T) {
	store := newStore(t, nil)
	for _, f := range testbins.All(t) {
		data := read(t, f.Program)
		parsed, err := elf.NewFile(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		text, want := parsed.Section(".text"), module.Info{Path: f.Program, BuildID: module.BuildID(f.BuildID), Arch: f.Arch}
		for _, m := range []*module.Module{
			store.Module(module.Ref{Path: f.Program, BuildID: module.BuildID(strings.ToUpper(f.BuildID))}),
			store.Image(f.Program, bytes.NewReader(data), int64(len(data))),
		} {
			if got, err := m.Info(); err != nil || got != want {
				t.Errorf("%v: Info = %+v, %v", f, got, err)
			}
			if got, err := m.Addr(text.Offset + 4); err != nil || got != text.Addr+4 {
				t.Errorf("%v: Addr = %#x, %v; want %#x", f, got, err, text.Addr+4)
			}
			if _, err := m.Addr(uint64(len(data))); err == nil {
				t.Errorf("%v: an offset past the end has an address", f)
			}
		}
	}
}

func TestFileIsSharedByIdentity(t *testing.T) {
	store, dir := newStore(t, nil), t.TempDir()
	data := read(t, program(t).Program)
	key := func(path string) objfile.CodeID {
		base, _, err := bridge.HandleOf(store.Module(module.Ref{Path: path})).CodeIDs()
		if err != nil {
			t.Fatal(err)
		}
		return base
	}
	first := key(write(t, filepath.Join(dir, "a"), data))
	if key(dir+"/./a") != first || key(write(t, filepath.Join(dir, "copy"), data)) == first {
		t.Error("want one parsed copy for two paths to a file, and two for two files")
	}
}

func TestOtherBuildIsRefused(t *testing.T) {
	have, want := program(t), another(t)
	_, err := newStore(t, nil).Module(module.Ref{Path: have.Program, BuildID: module.BuildID(want.BuildID)}).Info()
	if !errors.Is(err, module.ErrMismatch) {
		t.Fatalf("got %v, want ErrMismatch", err)
	}
	for _, part := range []string{have.Program, have.BuildID, want.BuildID} {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %s", err, part)
		}
	}
}

func TestHostServesOnlyByBuildID(t *testing.T) {
	f, store := program(t), newStore(t, nil)
	ref := module.Ref{Path: f.Program, Root: t.TempDir()}
	if _, err := store.Module(ref).Info(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no build ID: got %v, want fs.ErrNotExist", err)
	}
	ref.BuildID = module.BuildID(f.BuildID)
	if info, err := store.Module(ref).Info(); err != nil || info.Path != f.Program {
		t.Errorf("with a build ID: got %+v, %v", info, err)
	}
}

func TestFoundByBuildIDAlone(t *testing.T) {
	f, dir := program(t), t.TempDir()
	path := write(t, filepath.Join(dir, ".build-id", f.BuildID[:2], f.BuildID[2:]+".debug"), read(t, f.Program))
	store := newStore(t, &module.Options{DebugDirs: []string{dir}})
	if info, err := store.Module(module.Ref{BuildID: module.BuildID(f.BuildID)}).Info(); err != nil || info.Path != path {
		t.Errorf("got %+v, %v", info, err)
	}
	if _, err := store.Module(module.Ref{BuildID: "../../x"}).Info(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func TestForeignFilesAreNamed(t *testing.T) {
	good := read(t, program(t).Program)
	with := func(at int, b ...byte) []byte {
		data := bytes.Clone(good)
		copy(data[at:], b)
		return data
	}
	store := newStore(t, nil)
	for want, data := range map[string][]byte{
		"empty": nil, "not an ELF": []byte("#!/bin/sh\n"), "Mach-O": []byte("\xcf\xfa\xed\xfe...."), "PE": []byte("MZ\x90\x00"),
		"32-bit": with(elf.EI_CLASS, 1), "big-endian": with(elf.EI_DATA, 2), "EM_PPC64": with(18, byte(elf.EM_PPC64)),
		"header is cut short": good[:40], "program headers": good[:100],
	} {
		path := write(t, filepath.Join(t.TempDir(), "file"), data)
		if _, err := store.Module(module.Ref{Path: path}).Info(); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with the path and %q", err, want)
		}
	}
}

func TestUseAfterClose(t *testing.T) {
	store := module.NewStore(nil)
	used, unused := store.Module(module.Ref{Path: program(t).Program}), store.Module(module.Ref{Path: another(t).Program})
	info, _ := used.Info()
	if err := errors.Join(store.Close(), store.Close()); err != nil || string(info.BuildID) != program(t).BuildID {
		t.Errorf("after Close: %+v, %v", info, err)
	}
	for _, m := range []*module.Module{used, unused} {
		if _, err := m.Info(); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("got %v, want fs.ErrClosed", err)
		}
	}
}
