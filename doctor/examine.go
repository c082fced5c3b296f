package doctor

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"strings"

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

// below reports whether s is less than percent. A share of nothing is not.
func (s Share) below(percent int) bool { return float64(s.Have)*100 < float64(s.Of)*float64(percent) }

// Examine reports what m provides and what it lacks. It reads all of m's unwind
// tables, so it takes far longer than a lookup.
func Examine(m *module.Module) Module { return examine(m, "").report(practice{}) }

// An exam is a Module, with the details that blaming a frame and wording a remedy need.
type exam struct {
	Module
	functions    functionList
	isGo         bool
	toolchain    toolchain
	root         string    // the folder under which its file was looked for, if the user gave one
	hasDebugLink bool      // its debug information was split off, so its build had some
	problems     []Problem // what it lacks
	debugErr     error     // the first error from its symbols or debug information
	tableErr     error     // the first error from its unwind tables
}

func (e *exam) isVDSO() bool { return e.Name == "[vdso]" }

// examine examines m. name is that of its mapping, or "" if it has none.
func examine(m *module.Module, name string) *exam {
	ref := bridge.HandleOf(m).Ref()
	e := &exam{Module: Module{Name: cmp.Or(name, ref.Path, ref.BuildID)}}
	if !strings.HasPrefix(ref.Root, "/proc/") {
		e.root = ref.Root
	}
	if err := e.measure(m); err != nil {
		// Whatever was measured before the error is not to be trusted.
		return &exam{Module: Module{Name: e.Name, Info: e.Info, Err: err}, root: e.root, problems: []Problem{fileProblem(err)}}
	}
	e.findProblems()
	return e
}

// measure sets the four facts of a Module.
func (e *exam) measure(m *module.Module) error {
	var err error
	e.Info, err = m.Info()
	if err != nil {
		return err
	}
	e.debugErr = e.DebugErr

	var probes []span
	err = bridge.HandleOf(m).Use(func(open *objfile.OpenModule) error {
		if open.Main.Type == elf.ET_REL {
			return fmt.Errorf("%s: an object file, not a linked program or library", e.Path)
		}
		probes = e.readTables(open)
		return nil
	})
	if err != nil {
		return err
	}
	e.probeLines(m, probes)
	return nil
}

// readTables measures all but the lines, and returns the functions to probe for those.
func (e *exam) readTables(open *objfile.OpenModule) (probes []span) {
	symbols, symbolsErr := symtab.Of(open)
	if symbolsErr == nil {
		symbolsErr = symbols.Sources().Damage // another table may have stood in for a damaged one
	}
	goTable, goErr := pclntab.Of(open)
	s := newSurvey(open, symbols, goTable)

	e.debugErr = cmp.Or(e.debugErr, symbolsErr)
	e.tableErr = cmp.Or(goErr, s.tableErr)
	e.isGo = goTable != nil
	e.toolchain = goToolchain
	if !e.isGo {
		e.toolchain = toolchainOf(open.Main, symbols)
	}
	e.hasDebugLink = open.Main.Find(".gnu_debuglink") != nil
	e.functions = s.functions
	e.UnwindTables = s.tables
	e.FramePointers = s.functions.framePointers()

	if s.allNamed {
		e.Symbols = AllFunctions
		return s.named
	}
	if len(s.named) > 0 {
		e.Symbols = ExportedFunctions
	}
	// The exported functions alone would be no fair sample.
	probes = s.named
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
		e.Lines.Of += f.size()
		if locations[0].File != "" {
			e.Lines.Have += f.size()
		}
	}
	if n == 0 {
		e.Lines.Of = e.UnwindTables.Of // no function was found, but there is code
	}
}

// report returns the Module, with remedies that suit how its stacks were taken.
func (e *exam) report(how practice) Module {
	m := e.Module
	for _, p := range e.problems {
		m.Findings = append(m.Findings, e.advise(p, how))
	}
	return m
}

func (e *exam) findProblems() {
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
			e.problems = append(e.problems, check.problem)
		}
	}
}
