package source

import (
	"bytes"
	"debug/elf"
	"path"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

const (
	// MaxCachedModules bounds the modules that a long capture shares among its
	// address spaces. Past that they are made anew, which costs only time.
	MaxCachedModules = 1 << 14
	maxCachedImages  = 16
)

// Ref says where to look for a file that the capture recorded. The build ID may be empty.
func (in *Input) Ref(recorded string, id module.BuildID) objfile.Ref {
	ref := objfile.Ref{Path: recorded, BuildID: string(id), Root: in.Options.Root}
	// What has the path of a deleted file now is another file, unless a build ID
	// shows otherwise. Without one the suffix stays, and so nothing is found.
	if id != "" {
		ref.Path = TrimDeleted(recorded)
	}
	if procmaps.IsFile(recorded) && !path.IsAbs(recorded) {
		ref.Path = in.Locate(ref.Path)
		ref.Root = in.LocateRoot()
	}
	if in.IsExecutable(recorded, id) {
		in.useExecutable(&ref)
	}
	return ref
}

// A moduleKey is an objfile.Ref in a comparable form.
type moduleKey struct {
	path, buildID, root, first, fallbacks string
	imageAt                               int64
	byAddress                             bool
}

// Module returns the module for ref, and the same one for an equal ref. It opens no file.
func (in *Input) Module(ref objfile.Ref) *module.Module {
	if in.Options.Confine {
		ref = in.confine(ref)
	}
	key := moduleKey{
		path:      ref.Path,
		buildID:   ref.BuildID,
		root:      ref.Root,
		first:     strings.Join(ref.First, "\x00"),
		fallbacks: strings.Join(ref.Fallbacks, "\x00"),
		imageAt:   ref.ImageAt,
		byAddress: ref.ByAddress,
	}
	if m := in.modules[key]; m != nil {
		return m
	}
	if in.modules == nil || len(in.modules) == MaxCachedModules {
		in.modules = map[moduleKey]*module.Module{}
	}
	m := bridge.ModuleOf(bridge.StoreOf(in.Store).Handle(ref))
	in.modules[key] = m
	return m
}

// FailedModule returns a module that gives err whenever it is used. It stands
// for a file that is known to be wrong, so that a stack which needs it says why it ended.
func (in *Input) FailedModule(ref objfile.Ref, err error) *module.Module {
	return bridge.ModuleOf(bridge.StoreOf(in.Store).Failed(ref, err))
}

// Image returns a module for a copy of data, or nil if that is not ELF.
func (in *Input) Image(name string, data []byte) *module.Module {
	if !bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
		return nil
	}
	if m := in.images[string(data)]; m != nil {
		return m
	}
	if in.images == nil || len(in.images) == maxCachedImages {
		in.images = map[string]*module.Module{}
	}
	content := string(data)
	m := in.Store.Image(name, strings.NewReader(content), int64(len(content)))
	in.images[content] = m
	return m
}

// BuildIDOf opens m, and returns the build ID of the file that it finds.
func BuildIDOf(m *module.Module) (id string, err error) {
	err = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
		id = o.Main.BuildID
		return nil
	})
	return id, err
}

// HasFile opens the module of m, and reports whether it has one that is usable.
func HasFile(m module.Mapping) bool {
	if m.Module == nil {
		return false
	}
	_, _, err := bridge.HandleOf(m.Module).CodeIDs()
	return err == nil
}
