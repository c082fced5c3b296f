package source

import (
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/module"
)

// A codeInFile is the start of a mapping, in its file.
type codeInFile struct {
	file   *module.Module
	offset uint64
}

// WithEmbeddedImage returns m as it is, unless it maps the code of an ELF image that
// lies inside another file. Then the module is that image's, and the offset counts
// from its start.
func (in *Input) WithEmbeddedImage(m module.Mapping) module.Mapping {
	if m.Module == nil || m.Offset == 0 {
		return m
	}
	key := codeInFile{m.Module, m.Offset}
	image, known := in.embedded[key]
	if !known {
		if ref, ok := bridge.HandleOf(m.Module).FindEmbedded(m.Offset, m.End-m.Start); ok {
			image = in.Module(ref)
		}
		if in.embedded == nil || len(in.embedded) == MaxCachedModules {
			in.embedded = map[codeInFile]*module.Module{}
		}
		in.embedded[key] = image
	}
	if image != nil {
		m.Module = image
		m.Offset -= uint64(bridge.HandleOf(image).Ref().ImageAt)
	}
	return m
}

// OffsetInFile undoes WithEmbeddedImage's change to the offset of m.
func OffsetInFile(m module.Mapping) uint64 {
	if m.Module == nil {
		return m.Offset
	}
	return m.Offset + uint64(bridge.HandleOf(m.Module).Ref().ImageAt)
}
