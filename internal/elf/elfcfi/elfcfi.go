// Package elfcfi finds the call frame tables of an ELF file. Call it, and use
// the tables, inside object.Handle.Use.
package elfcfi

import (
	"debug/elf"
	"math"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
)

var (
	ehFrameSlot    = objfile.NewLazy(loadEHFrame)
	debugFrameSlot = objfile.NewLazy(loadDebugFrame)
)

// EHFrame returns the table of .eh_frame, or nil if there is none.
func EHFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) { return ehFrameSlot.Get(o) }

// DebugFrame returns the table of .debug_frame, from the file or its debug
// file, or nil if there is none.
func DebugFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) { return debugFrameSlot.Get(o) }

func loadEHFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) {
	f := o.Main
	s := section(o)
	if p := f.Segment(elf.PT_GNU_EH_FRAME); p != nil {
		s.Index, s.IndexAddr = f.At(p.Vaddr), p.Vaddr
	}
	if frames := f.Stored(".eh_frame"); frames != nil {
		data, err := f.Data(frames)
		if err != nil {
			return nil, err
		}
		s.Data, s.Addr = data, frames.Addr
	} else if s.Addr = dwarfcfi.FrameAddr(s.Index, s.IndexAddr); s.Addr != 0 {
		s.Data = f.At(s.Addr) // the size is unknown, but there is a terminator
	}
	if len(s.Data) == 0 {
		return nil, nil
	}
	return dwarfcfi.New(s), nil
}

func loadDebugFrame(o *objfile.OpenModule) (*dwarfcfi.Table, error) {
	f := o.Main
	if f.Stored(".debug_frame") == nil {
		if f, _ = o.Debug(); f == nil { // a refused file is reported with the module
			return nil, nil
		}
	}
	data, err := f.Section(".debug_frame")
	if data == nil {
		return nil, err
	}
	s := section(o)
	s.Debug, s.Data = true, data
	return dwarfcfi.New(s), nil
}

func section(o *objfile.OpenModule) dwarfcfi.Section {
	return dwarfcfi.Section{Arch: o.Main.Arch, Floor: lowestCode(o.Main), Charge: o.Charge}
}

// lowestCode returns an address below which f has no code.
func lowestCode(f *objfile.ELF) uint64 {
	low := uint64(math.MaxUint64)
	for _, p := range f.Segments {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			if p.Off == 0 {
				p.Vaddr += 64 // the ELF header
			}
			low = min(low, p.Vaddr)
		}
	}
	if low == math.MaxUint64 {
		return 0
	}
	return low
}
