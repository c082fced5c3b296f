package stacks

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A Site is the address of a machine frame, with its names. Frames of different
// processes share one if they are at the same offset of the same module.
type Site struct {
	// places has one Place for each location. They refer to no module, so that
	// a Stack that its caller keeps holds no file open.
	places        []Place
	wholeFunction []Place // see withoutLine
	Exact         bool    // as in unwind.Frame

	// Mapping and Addr are those of the first frame that was seen here.
	// Mapping is zero for an address that is not mapped.
	Mapping module.Mapping
	Addr    uint64  // the address that was looked up
	Module  *Module // nil for code that has no file

	// ELFAddr is the frame's PC as the module's file numbers it. It is known
	// only if that file is at hand.
	ELFAddr    uint64
	HasELFAddr bool

	// Locations is the inline chain, innermost first. It is never empty.
	Locations []symbol.Location

	guessed *Site // see asGuess
}

// Mapped reports whether the site lies in a mapping.
func (s *Site) Mapped() bool { return s.Mapping.End != 0 }

// Named reports whether the function that holds the site is known.
func (s *Site) Named() bool { return s.Locations[len(s.Locations)-1].Function != "" }

// A Module is a module that a stack has entered.
type Module struct {
	Handle *module.Module
	Info   module.Info
	Err    error // why its file cannot be used
	warned bool
}

// ErrNoModule is the root package's error of that name.
var ErrNoModule = errors.New("its code cannot be named")

// An onlyNamesError is ErrNoModule, in words that suit a module whose code has names
// all the same. Its value says where they come from.
type onlyNamesError string

func (e onlyNamesError) Error() string { return string(e) + " names its code, but cannot unwind it" }
func (onlyNamesError) Unwrap() error   { return ErrNoModule }

// newSite describes the address of f, which lies in m and has those locations.
func (t *Tracer) newSite(m module.Mapping, f unwind.Frame, locations []symbol.Location) *Site {
	s := &Site{Mapping: m, Addr: f.Addr(), Exact: f.Exact, Locations: slices.Clone(locations)}
	// A return address is looked up one byte early, inside its call. Every number
	// that is shown is of the PC itself, so this is added back.
	toPC := f.PC - f.Addr()

	common := Place{
		Exact:         f.Exact,
		Module:        m.Name,
		MappingStart:  m.Start,
		MappingEnd:    m.End,
		MappingOffset: m.Offset,
	}
	if m.Module != nil {
		s.Module = t.moduleOf(m.Module)
		offset := s.Addr - m.Start + m.Offset
		addr, ok := s.Module.elfAddr(offset)
		if ok && bridge.HandleOf(m.Module).CheckMapping(m.Offset, m.End-m.Start) == nil {
			s.ELFAddr, s.HasELFAddr = addr+toPC, true
		}
		common.ELFAddr, common.HasELFAddr = s.ELFAddr, s.HasELFAddr
		common.FileOffset, common.HasFileOffset = offset+toPC, true
		common.BuildID = s.Module.Info.BuildID
		if m.Name == "" {
			common.Module = s.Module.Info.Path
		}
	}

	s.places = make([]Place, len(locations))
	for i, l := range locations {
		p := &s.places[i]
		*p = common
		p.Function, p.Linkage = l.Function, l.Linkage
		p.File, p.Line, p.Column, p.StartLine = l.File, l.Line, l.Column, l.StartLine
	}
	// No call is one byte long, so for a return address zero means unknown.
	last := len(locations) - 1
	if offset := locations[last].Offset; offset != 0 {
		s.places[last].Offset = offset + toPC
	}
	if t.opts.FunctionAddr != nil && s.HasELFAddr && !s.Named() {
		s.places[last].FunctionAddr = t.opts.FunctionAddr(m.Module, s.ELFAddr-toPC)
	}
	return s
}

// elfAddr converts an offset in the module's file, if that file is at hand.
func (m *Module) elfAddr(offset uint64) (uint64, bool) {
	if m.Err != nil && m.Info.IndexPath == "" && m.Info.DebugPath == "" {
		return 0, false
	}
	addr, err := m.Handle.Addr(offset)
	return addr, err == nil
}

// resolve returns the locations of addr, which are valid until the next call.
func (t *Tracer) resolve(space *module.Space, m module.Mapping, addr uint64) []symbol.Location {
	if t.opts.Symbolizer == nil {
		t.scratch = append(t.scratch[:0], symbol.Location{})
		return t.scratch
	}
	var err error
	t.scratch, err = t.opts.Symbolizer.AppendProcess(t.scratch[:0], space, addr)
	t.sawShortage = t.sawShortage || objfile.IsShortage(err)
	if err != nil && m.Module != nil && !errors.Is(err, symbol.ErrNotFound) {
		t.warn(t.moduleOf(m.Module), err)
	}
	return t.scratch
}

// moduleOf opens a module the first time that it is seen, and warns of what it lacks.
func (t *Tracer) moduleOf(handle *module.Module) *Module {
	m := t.modules[handle]
	if m == nil {
		m = &Module{Handle: handle}
		t.modules[handle] = m
	} else if !objfile.IsShortage(m.Err) {
		return m
	}
	m.Info, m.Err = handle.Info()
	t.sawShortage = t.sawShortage || objfile.IsShortage(m.Err)
	if m.Err != nil {
		consequence := ErrNoModule
		if m.Info.IndexPath != "" {
			consequence = onlyNamesError("an index")
		} else if m.Info.DebugPath != "" {
			consequence = onlyNamesError("a debug file")
		}
		t.warn(m, fmt.Errorf("%w%s; %w", m.Err, m.wantedBuildID(), consequence))
	}
	if t.opts.Symbolizer != nil {
		// A bad debug file costs names without failing any lookup.
		t.warn(m, m.Info.DebugErr)
	}
	return m
}

// wantedBuildID returns the words that tell the user which file to go and find, unless
// the module's error has said so.
func (m *Module) wantedBuildID() string {
	id := string(m.Info.BuildID)
	if strings.Contains(m.Err.Error(), id) {
		return ""
	}
	return " (build ID " + id + ")"
}

// warn reports err, which may be nil, if it is the module's first problem.
func (t *Tracer) warn(m *Module, err error) {
	if err == nil || m.warned || t.opts.Warn == nil {
		return
	}
	m.warned = true
	t.opts.Warn(err)
}
