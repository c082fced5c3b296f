package doctor

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// A module has a Finding if a share is below these percentages. A full build
// falls short of 100 by its assembly and the objects that it links in.
const (
	enoughLines         = 50
	enoughUnwindTables  = 90
	enoughFramePointers = 80
)

func (s Share) below(percent int) bool { return float64(s.Have)*100 < float64(s.Of)*float64(percent) }

// Examine reports what m ships and what it lacks. It reads all of m's unwind
// tables, so it takes far longer than a lookup.
func Examine(m *module.Module) Module { return examine(m, "").Module }

// An exam is a Module with what it takes to blame and advise.
type exam struct {
	Module
	functions          functionList
	isGo               bool
	debugErr, tableErr error
}

func (e *exam) isVDSO() bool { return e.Name == "[vdso]" }

// examine takes the name of m's mapping, if it has one.
func examine(m *module.Module, name string) *exam {
	ref := bridge.HandleOf(m).Ref()
	e := &exam{Module: Module{Name: cmp.Or(name, ref.Path, ref.BuildID)}}
	var probes []span
	if e.Info, e.Err = m.Info(); e.Err == nil {
		e.debugErr = e.DebugErr
		e.Err = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
			if o.Main.Type == elf.ET_REL {
				return fmt.Errorf("%s: an object file, not a linked program or library", e.Path)
			}
			probes = e.read(o)
			return nil
		})
	}
	if e.Err != nil {
		e = &exam{Module: Module{Name: e.Name, Info: e.Info, Err: e.Err}}
		e.Findings = []Finding{e.advise(fileProblem(e.Err))}
		return e
	}
	e.probeLines(m, probes)
	e.judge()
	return e
}

// read measures all but the lines, and returns the functions to probe for those.
func (e *exam) read(o *objfile.OpenModule) (probes []span) {
	symbols, err := symtab.Of(o)
	if err == nil {
		err = symbols.Sources().Damage // another table stood in
	}
	e.debugErr = cmp.Or(e.debugErr, err)
	goTable, err := pclntab.Of(o)
	e.tableErr = err
	e.isGo = goTable != nil

	s := newSurvey(o, symbols, goTable)
	e.functions, e.tableErr = s.functions, cmp.Or(e.tableErr, s.err)
	e.UnwindTables, e.FramePointers = s.tables, s.functions.framePointers()

	probes = s.named
	switch {
	case s.allNamed:
		e.Symbols = AllFunctions
		return probes
	case len(s.named) > 0:
		e.Symbols = ExportedFunctions
	}
	for _, f := range s.functions {
		probes = append(probes, f.span)
	}
	return probes
}

// probeLines asks for the lines of some functions. The presence of DWARF would
// prove little: it may describe only a runtime library that was linked in.
func (e *exam) probeLines(m *module.Module, functions []span) {
	const maxProbes = 200
	symbolizer := symbol.New(&symbol.Options{Names: symbol.Mangled})
	n := min(len(functions), maxProbes)
	var locations []symbol.Location
	for i := range n {
		f := functions[i*len(functions)/n]
		var err error
		locations, err = symbolizer.AppendELF(locations[:0], m, f.start)
		if err != nil && !errors.Is(err, symbol.ErrNotFound) {
			e.debugErr = cmp.Or(e.debugErr, err)
		}
		if e.Lines.Of += f.size(); locations[0].File != "" {
			e.Lines.Have += f.size()
		}
	}
	if n == 0 {
		e.Lines.Of = e.UnwindTables.Of // no function was found, but there is code
	}
}

func (e *exam) judge() {
	if e.isVDSO() {
		return // it comes with the kernel, and there is nothing to rebuild
	}
	for _, check := range []struct {
		problem Problem
		found   bool
	}{
		{BadDebugFile, e.debugErr != nil},
		{NoSymbols, e.Symbols != AllFunctions},
		{NoLines, e.Lines.below(enoughLines)},
		{BadUnwindTables, e.tableErr != nil},
		{NoUnwindTables, e.UnwindTables.below(enoughUnwindTables)},
		{NoFramePointers, e.FramePointers.below(enoughFramePointers)},
	} {
		if check.found {
			e.Findings = append(e.Findings, e.advise(check.problem))
		}
	}
}
