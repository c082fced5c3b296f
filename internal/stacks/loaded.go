package stacks

import (
	"cmp"
	"debug/elf"
	"slices"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/module"
)

// A LoadedModule is the root package's type of that name.
type LoadedModule struct {
	Path    string
	BuildID module.BuildID
	Address uint64
	Missing bool
}

// loadedModules lists the modules of a Space, and remembers the last list.
type loadedModules struct {
	space *module.Space
	list  []LoadedModule
}

func (l *loadedModules) of(space *module.Space) []LoadedModule {
	if space == l.space {
		return l.list
	}
	l.space, l.list = space, nil
	for m := range space.All() {
		if m.Module != nil {
			l.list = append(l.list, describeLoaded(m))
		}
	}
	// A file's code may be in several mappings.
	l.list = slices.Compact(l.list)
	return l.list
}

func describeLoaded(m module.Mapping) LoadedModule {
	info, err := m.Module.Info()
	loaded := LoadedModule{
		Path:    cmp.Or(m.Name, info.Path),
		BuildID: info.BuildID,
		Address: m.Start - min(m.Offset, m.Start),
		Missing: err != nil,
	}
	_ = bridge.HandleOf(m.Module).Use(func(o *objfile.OpenModule) error { // Info has told of any error
		bias, isCode := source.BiasOfCode(o.Main.Segments, m)
		if first := o.Main.Segment(elf.PT_LOAD); isCode && first != nil {
			loaded.Address = bias + first.Vaddr - first.Off
		}
		return nil
	})
	return loaded
}
