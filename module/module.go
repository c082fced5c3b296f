// Package module finds ELF files and records where they are mapped.
//
// A [Store] opens each file once for all processes. A [Module] is a handle to
// one file with its debug files, and a [Space] is the executable mappings of one
// process at one moment.
//
// Three kinds of address occur. A process address is what a register holds. A
// file offset is that, less a mapping's Start, plus its Offset. An ELF address is
// what the file's own tables use, and [Module.Addr] gives it for an offset.
package module

import (
	"fmt"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/machine"
)

// Errors to test for with errors.Is. A missing file is fs.ErrNotExist, and use
// after Close is fs.ErrClosed.
var (
	// ErrMismatch reports a file that is not the one asked for.
	ErrMismatch = objfile.ErrMismatch
	// ErrChanged reports a file that was truncated, rewritten, replaced or
	// deleted after it was first opened, where that kept it from being read.
	ErrChanged = objfile.ErrChanged
)

// BuildID is a build ID in lowercase hexadecimal.
type BuildID string

// A Module is one ELF file with its debug files. It is safe for concurrent use
// and needs no Close. It finds its file on first use, and from then on stands
// for that version of that file, or for the failure to find it.
type Module struct {
	handle objfile.Handle // the only field, as package bridge converts pointers
}

// moduleOf returns the Module whose field h is. It is bridge.ModuleOf, which this
// package cannot import.
func moduleOf(h *objfile.Handle) *Module { return (*Module)(unsafe.Pointer(h)) }

// Info describes a Module.
type Info struct {
	Path      string // of the file in use
	DebugPath string // of the separate debug file in use, if any
	BuildID   BuildID
	Arch      machine.Arch
	// DebugErr says why a debug file that was found is not in use.
	DebugErr error
	// IndexPath is of the index or GSYM file that names the module's code, if any.
	// It may be set although the module's own file is missing.
	IndexPath string
}

// Info opens the file if need be and reports what was found. With an error, it
// reports the path and build ID that were asked for, and the debug file or index that
// names the code all the same.
func (m *Module) Info() (Info, error) {
	ref := m.handle.Ref()
	info := Info{Path: ref.Path, BuildID: BuildID(ref.BuildID)}
	err := m.handle.Use(func(o *objfile.OpenModule) error {
		info = Info{Path: o.Main.Path, BuildID: BuildID(o.Main.BuildID), Arch: o.Main.Arch}
		if o.Main.Stored(".debug_info") != nil {
			return nil // it needs no debug file
		}
		debugFile, err := o.Debug()
		info.DebugErr = err
		if debugFile != nil {
			info.DebugPath = debugFile.Path
		}
		return nil
	})
	// Lookups report an index that cannot be used.
	_ = m.handle.ForNames().Use(func(o *objfile.OpenModule) error {
		if err != nil && !o.Main.IsSaved {
			info.DebugPath = o.Main.Path
		}
		if saved, _ := o.Saved(); saved != nil {
			info.IndexPath = saved.Path
		}
		return nil
	})
	return info, err
}

// Addr converts a file offset to the address the ELF file gives it.
func (m *Module) Addr(offset uint64) (addr uint64, err error) {
	err = m.handle.ForNames().Use(func(o *objfile.OpenModule) error {
		var ok bool
		addr, ok = o.Layout().Addr(offset)
		if !ok {
			return fmt.Errorf("%s: offset %#x is in no loaded segment", o.Main.Path, offset)
		}
		return nil
	})
	return addr, err
}
