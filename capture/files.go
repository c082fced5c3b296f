package capture

import (
	"bytes"
	"debug/elf"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

const (
	deletedSuffix = " (deleted)"
	vdsoName      = "[vdso]"

	// The handles that a long capture shares among its address spaces. Past
	// these numbers they are made anew, which costs only time.
	rememberedModules = 1 << 14
	rememberedImages  = 16
)

// ref says where to look for the file that a capture recorded.
func (in *input) ref(recorded string, id module.BuildID) objfile.Ref {
	ref := objfile.Ref{Path: recorded, BuildID: string(id), Root: in.opts.Root}
	// What has the path of a deleted file now is another file, unless a build ID
	// shows otherwise. Without one the suffix stays, and so nothing is found.
	if id != "" {
		ref.Path = strings.TrimSuffix(recorded, deletedSuffix)
	}
	if procmaps.IsFile(recorded) && !path.IsAbs(recorded) {
		ref.Path, ref.Root = in.locate(ref.Path), ""
	}
	if in.exe.matches(recorded, id) {
		in.useExecutable(&ref)
	}
	return ref
}

// locate resolves a path that is relative to the capture.
func (in *input) locate(recorded string) string {
	if path.IsAbs(recorded) || filepath.IsAbs(recorded) {
		return recorded
	}
	return filepath.Join(in.dir, recorded)
}

type moduleKey struct{ path, id, root, first, fallbacks string }

// module returns the one handle for ref.
func (in *input) module(ref objfile.Ref) *module.Module {
	key := moduleKey{ref.Path, ref.BuildID, ref.Root, strings.Join(ref.First, "\x00"), strings.Join(ref.Fallbacks, "\x00")}
	m := in.modules[key]
	if m == nil {
		if in.modules == nil || len(in.modules) == rememberedModules {
			in.modules = map[moduleKey]*module.Module{}
		}
		m = bridge.ModuleOf(bridge.StoreOf(in.store).Handle(ref))
		in.modules[key] = m
	}
	return m
}

// image returns a module for a copy of data, or nil if that is not ELF.
func (in *input) image(name string, data []byte) *module.Module {
	if !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return nil
	}
	m := in.images[string(data)]
	if m == nil {
		if in.images == nil || len(in.images) == rememberedImages {
			in.images = map[string]*module.Module{}
		}
		content := string(data)
		m = in.store.Image(name, strings.NewReader(content), int64(len(content)))
		in.images[content] = m
	}
	return m
}

// A foundFile is what opening a module shows.
type foundFile struct {
	corefile.Image
	path        string
	interpreter string
}

func openFile(m *module.Module) (f foundFile, err error) {
	err = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
		f = foundFile{Image: corefile.Image{Entry: o.Main.Entry, Segments: o.Main.Segments, BuildID: o.Main.BuildID}, path: o.Main.Path}
		if p := o.Main.Segment(elf.PT_INTERP); p != nil {
			name := o.Main.At(p.Vaddr)
			name, _, _ = bytes.Cut(name[:min(len(name), pageSize)], []byte{0})
			f.interpreter = string(name)
		}
		return nil
	})
	return f, err
}

// executable is the state of Options.Executable.
type executable struct {
	path     string // absolute; empty if none was given
	id       module.BuildID
	recorded string // the path of the main program, if the capture tells which that is
	used     bool
	warned   bool
}

// findExecutable opens Options.Executable: a mistake there is the user's, and
// is an error where any other missing file is not.
func (in *input) findExecutable() error {
	if in.opts.Executable == "" {
		return nil
	}
	in.exe.path = absolute(in.opts.Executable)
	f, err := openFile(in.module(objfile.Ref{Path: in.exe.path}))
	if err != nil {
		return fmt.Errorf("the executable: %w", err)
	}
	in.exe.id = module.BuildID(f.BuildID)
	return nil
}

func (e *executable) matches(recorded string, id module.BuildID) bool {
	switch {
	case e.path == "":
		return false
	case id != "" && id == e.id:
		return true
	case e.recorded != "":
		return recorded == e.recorded
	}
	return path.Base(strings.TrimSuffix(recorded, deletedSuffix)) == filepath.Base(e.path)
}

func (in *input) useExecutable(ref *objfile.Ref) {
	e := &in.exe
	e.used, ref.First = true, []string{e.path}
	if ref.BuildID == "" || ref.BuildID == string(e.id) || e.warned {
		return
	}
	if _, err := openFile(in.module(objfile.Ref{Path: e.path, BuildID: ref.BuildID})); err != nil {
		e.warned = true
		in.warnf("the executable is not the one that ran, and is not used: %w", err)
	}
}

func (in *input) warnOfUnusedExecutable() {
	if in.exe.path != "" && !in.exe.used {
		in.warnf("the executable %s is not used: no mapping has its build ID or its file name", in.opts.Executable)
	}
}
