// Package elfcfi finds the call frame tables of an ELF file. Call it, and use
// the tables, inside objfile.Handle.Use.
package elfcfi

import (
	"debug/elf"
	"math"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
)

var (
	lazyEHFrame    = objfile.NewLazy(loadEHFrame)
	lazyDebugFrame = objfile.NewLazy(loadDebugFrame)
)

// EHFrame returns the table of .eh_frame, or nil if there is none.
func EHFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) { return lazyEHFrame.Get(o) }

// DebugFrame returns the table of .debug_frame, from the file or its debug
// file, or nil if there is none.
func DebugFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) { return lazyDebugFrame.Get(o) }

func loadEHFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) {
	f := o.Main
	s := emptySection(o)
	if p := f.Segment(elf.PT_GNU_EH_FRAME); p != nil {
		s.Index, s.IndexAddr = f.At(p.Vaddr), p.Vaddr
	}
	if frames := f.Stored(".eh_frame"); frames != nil {
		data, err := f.Data(frames)
		if err != nil {
			return nil, err
		}
		s.Data, s.Addr = data, frames.Addr
	} else if addr := dwarfcfi.FrameAddr(s.Index, s.IndexAddr); addr != 0 {
		// With no section headers, .eh_frame_hdr tells where the table starts. Its
		// size is unknown, but it ends with a terminator.
		s.Data, s.Addr = f.At(addr), addr
	}
	if len(s.Data) == 0 {
		return nil, nil
	}
	return dwarfcfi.New(s), nil
}

func loadDebugFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) {
	f := o.Main
	if f.Stored(".debug_frame") == nil {
		f, _ = o.Debug() // a refused file is reported with the module
	}
	// The table of a debug file whose module has moved is of other addresses.
	if f == nil || f.Shifts() != nil {
		return nil, nil
	}
	data, err := f.Section(".debug_frame")
	if data == nil {
		return nil, err
	}
	s := emptySection(o)
	s.Debug = true
	s.Data = data
	return dwarfcfi.New(s), nil
}

// emptySection returns what both of o's tables need beside their bytes.
func emptySection(o *objfile.OpenModule) dwarfcfi.Section {
	return dwarfcfi.Section{Arch: o.Main.Arch, Floor: lowestCode(o.Main), Charge: o.Charge}
}

// lowestCode returns an address below which f has no code. A linker leaves the
// entries of discarded functions at address 0, and this tells them from real ones.
func lowestCode(f *objfile.ELF) uint64 {
	const elfHeaderSize = 64
	lowest := uint64(math.MaxUint64)
	for _, p := range f.Segments {
		if !objfile.IsCodeSegment(p) {
			continue
		}
		start := p.Vaddr
		if p.Off == 0 {
			start += elfHeaderSize // the segment begins with the header, which is no code
		}
		lowest = min(lowest, start)
	}
	if lowest == math.MaxUint64 {
		return 0
	}
	return lowest
}
