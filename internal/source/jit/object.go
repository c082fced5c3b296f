package jit

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"sync"

	"example.com/unspool/cfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/relocate"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
	"example.com/unspool/symbol"
)

// objectSymbolizer leaves the names as they are, for the Symbolizer that asks a
// Resolver gives them the form that its user wants.
var objectSymbolizer = symbol.New(&symbol.Options{Names: symbol.Mangled, CacheBytes: symbol.NoCache})

// An object is an ELF file from GDB's JIT interface, whose section headers hold the
// addresses of a process. It is a module.Resolver and a module.Stepper.
type object struct {
	store    *module.Store
	file     *objfile.ELF
	fallback *PerfMap

	// Few objects have a frame in them, so the rest waits for one.
	linkOnce sync.Once
	module   *module.Module
	tables   []*cfi.Table
	err      error
}

func newObject(store *module.Store, file symfile, fallback *PerfMap) (*object, error) {
	f, err := objfile.Parse(fmt.Sprintf("the generated object at %#x", file.addr), file.data)
	if err != nil {
		return nil, err
	}
	return &object{store: store, file: f, fallback: fallback}, f.SectionErr
}

// appendMappings appends one for each section of code that was loaded.
func (o *object) appendMappings(dst []module.Mapping) []module.Mapping {
	for _, s := range o.file.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Addr != 0 && s.Size != 0 {
			dst = append(dst, module.Mapping{Start: s.Addr, End: source.RangeEnd(s.Addr, s.Size), Resolver: o, Stepper: o})
		}
	}
	return dst
}

// link applies the object's relocations, which LLVM leaves to the debugger, and
// finds its tables.
func (o *object) link() {
	f := o.file
	if f.Type == elf.ET_REL {
		var image []byte
		image, o.err = relocate.LinkLoaded(f)
		if o.err != nil {
			return
		}
		f, o.err = objfile.Parse(f.Path, image)
		if o.err != nil {
			return
		}
	}
	o.module = o.store.Image(f.Path, bytes.NewReader(f.Bytes()), int64(len(f.Bytes())))
	o.addTable(f, ".eh_frame")
	o.addTable(f, ".debug_frame")
}

func (o *object) addTable(f *objfile.ELF, name string) {
	stored := f.Stored(name)
	if stored == nil {
		return
	}
	data, err := f.Data(stored)
	if err != nil {
		return // the other methods take its place
	}
	s := dwarfcfi.Section{Arch: f.Arch, Debug: name == ".debug_frame", Data: data, Addr: stored.Addr}
	// LuaJIT and PHP give their addresses relative to the code.
	if text := f.Find(".text"); text != nil {
		s.TextAddr = text.Addr
	}
	o.tables = append(o.tables, (*cfi.Table)(dwarfcfi.New(s)))
}

func (o *object) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	o.linkOnce.Do(o.link)
	found, err := objectSymbolizer.AppendELF(dst, o.module, addr)
	if found[len(dst)] != (sourceline.Location{}) {
		return found, err
	}
	if errors.Is(err, symbol.ErrNotFound) {
		err = o.err
	}
	dst, _ = o.fallback.Resolve(dst, addr) // its damage was reported when it was read
	return dst, err
}

func (o *object) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	o.linkOnce.Do(o.link)
	for _, table := range o.tables {
		if outcome := stepByTable(table, regs, mem, addr); outcome != machine.Declined {
			return outcome, nil
		}
	}
	return machine.Declined, nil
}
