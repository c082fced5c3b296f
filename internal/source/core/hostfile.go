package core

import (
	"bytes"
	"debug/elf"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/module"
)

// A hostFile holds the headers of the file that a module finds on this machine.
// They stand in for those that a core leaves out.
type hostFile struct {
	corefile.Image
	path        string
	interpreter string // the dynamic loader that PT_INTERP names
}

func readHostFile(m *module.Module) (f hostFile, err error) {
	err = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
		f.Image = corefile.Image{Entry: o.Main.Entry, Segments: o.Main.Segments, BuildID: o.Main.BuildID}
		f.path = o.Main.Path
		if p := o.Main.Segment(elf.PT_INTERP); p != nil {
			name := o.Main.At(p.Vaddr)
			name, _, _ = bytes.Cut(name[:min(len(name), source.PageSize)], []byte{0})
			f.interpreter = string(name)
		}
		return nil
	})
	return f, err
}

// buildIDOf returns the build ID of an image, which may be nil.
func buildIDOf(image *corefile.Image) module.BuildID {
	if image == nil {
		return ""
	}
	return module.BuildID(image.BuildID)
}

func isCodeSegment(p elf.ProgHeader) bool { return p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 }
