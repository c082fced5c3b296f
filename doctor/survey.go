package doctor

import (
	"cmp"
	"debug/elf"
	"iter"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/tables/sframe"
	"example.com/unspool/internal/unwinding/codeflow"
)

// A survey finds a module's functions, and how each can be unwound. It leaves out
// start-up code.
type survey struct {
	module *objfile.OpenModule
	code   []span // merged

	named    []span // the functions that have a symbol
	allNamed bool   // the module has a full symbol table, so named holds all its functions

	functions functionList
	covered   []span // what the unwind tables read so far describe, merged
	tables    Share  // the result for Module.UnwindTables
	tableErr  error  // the first error from an unwind table
}

// newSurvey surveys a module. Either table may be nil.
func newSurvey(m *objfile.OpenModule, symbols *symtab.Table, goTable *pclntab.Table) *survey {
	s := &survey{module: m, code: codeSpans(m.Main)}
	if goTable != nil {
		s.readGoTable(goTable)
	}
	if symbols != nil {
		s.readSymbols(symbols)
	}
	if m.Main.DebugOnly {
		return s // it has neither the code nor .eh_frame
	}
	s.readCFI(elfcfi.EHFrame(m))
	s.readCFI(elfcfi.DebugFrame(m))
	// The tables so far gave each of their functions a frameKind. SFrame only adds coverage.
	classified := slices.Clone(s.covered)
	s.readSFrame()
	s.measureTables()
	s.classifyByInstructions(classified)
	slices.SortFunc(s.functions, func(a, b function) int { return cmp.Compare(a.start, b.start) })
	return s
}

// codeSpans returns the code that a compiler wrote, merged. Without section headers
// that takes in the linker's stubs too.
func codeSpans(f *objfile.ELF) []span {
	var code []span
	for _, s := range f.Sections {
		isCode := s.Flags&elf.SHF_EXECINSTR != 0 && s.Flags&elf.SHF_ALLOC != 0
		if isCode && !isStubSection(s.Name) {
			code = append(code, span{s.Addr, s.Addr + s.Size})
		}
	}
	if len(f.Sections) == 0 {
		for _, p := range f.Segments {
			if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
				code = append(code, span{p.Vaddr, p.Vaddr + p.Filesz})
			}
		}
	}
	return merge(code, 0)
}

func isStubSection(name string) bool {
	return strings.HasPrefix(name, ".plt") || name == ".iplt" || name == ".init" || name == ".fini"
}

// isUncoveredCode reports whether addr is code that no table read so far describes.
func (s *survey) isUncoveredCode(addr uint64) bool {
	return covers(s.code, addr) && !covers(s.covered, addr)
}

func (s *survey) noteTableError(err error) { s.tableErr = cmp.Or(s.tableErr, err) }

func (s *survey) readGoTable(table *pclntab.Table) {
	kind := withoutFramePointer
	if goKeepsFramePointers(s.module.Main.Arch) {
		kind = withFramePointer
	}
	for f := range table.Functions() {
		s.named = append(s.named, span{f.Start, f.End})
		s.functions = append(s.functions, function{span{f.Start, f.End}, kind})
	}
	s.covered = merge(slices.Clone(s.named), 0)
	s.allNamed = true
}

// readSymbols adds the functions that Go's table did not name.
func (s *survey) readSymbols(table *symtab.Table) {
	for sym := range table.All() {
		isStartUp := sym.Start == s.module.Main.Entry || isStartUpHelper(sym.Name)
		if !sym.Stub && !isStartUp && s.isUncoveredCode(sym.Start) {
			s.named = append(s.named, span{sym.Start, sym.End})
		}
	}
	sources := table.Sources()
	hasFullTable := sources.Symtab || sources.Debug || sources.Mini
	// strip --keep-symbol and the like leave a .symtab without functions.
	if hasFullTable && len(s.named) > 0 {
		s.allNamed = true
	}
}

// readCFI adds the functions that no earlier table had. It takes the results of
// opening the table, which is nil if the module has none.
func (s *survey) readCFI(table *dwarfcfi.Table, openErr error) {
	s.noteTableError(openErr)
	if table == nil {
		return
	}
	var added []span
	var current frameEvidence
	finishFunction := func() {
		if s.isUncoveredCode(current.start) {
			added = append(added, current.span)
			s.functions = append(s.functions, function{current.span, current.frameKind(s.module)})
		}
	}
	for row, err := range table.Rows() {
		if err != nil {
			s.noteTableError(err)
			continue
		}
		if f := (span{row.FuncStart, row.FuncEnd}); f != current.span {
			finishFunction()
			current = frameEvidence{span: f}
		}
		current.addRow(row, s.module.Main.Arch)
	}
	finishFunction()
	s.covered = merge(append(s.covered, added...), 0)
}

func (s *survey) readSFrame() {
	table, err := sframe.Of(s.module)
	s.noteTableError(err)
	if table == nil {
		return
	}
	for f := range table.Functions() {
		s.covered = append(s.covered, span{f.Start, f.End})
	}
	s.covered = merge(s.covered, 0)
}

// startUpBytes is the most that crtbegin.o and crti.o add without tables.
const startUpBytes = 256

func (s *survey) measureTables() {
	// What lies between two functions and is shorter than their alignment is
	// padding. A function that small is a leaf, which needs no table.
	const padding = 15

	file := s.module.Main
	s.tables = coverage(s.code, merge(slices.Clone(s.covered), padding))

	// _start has its table however the rest was compiled, so that one proves nothing.
	entry := s.functionAt(file.Entry)
	isOwnCode := func(c span) bool { return c != entry && covers(s.code, c.start) }
	if !slices.ContainsFunc(s.covered, isOwnCode) {
		s.tables.Have = 0
		return
	}
	// crtbegin.o brings a .fini_array with it.
	mayHaveStartUpCode := file.Find(".fini_array") != nil || len(file.Sections) == 0
	if mayHaveStartUpCode {
		uncovered := s.tables.Of - s.tables.Have
		s.tables.Of -= min(uncovered, startUpBytes)
	}
}

// functionAt is functionList.at for functions that are not yet sorted.
func (s *survey) functionAt(addr uint64) span {
	for _, f := range s.functions {
		if f.has(addr) {
			return f.span
		}
	}
	return span{}
}

// classifyByInstructions adds the functions outside classified, judged by their prologues.
func (s *survey) classifyByInstructions(classified []span) {
	code, err := codeflow.Of(s.module)
	if err != nil || code == nil {
		return
	}
	candidates := s.named
	// With neither symbols nor tables, only the calls show where functions start.
	if !s.allNamed && coverage(s.code, classified).below(enoughUnwindTables) {
		candidates = s.namedAndCalled(code.Starts())
	}
	for _, f := range candidates {
		if covers(classified, f.start) {
			continue
		}
		prologue := code.Prologue(f.start)
		kind := noFrame
		if prologue.FramePointer {
			kind = withFramePointer
		} else if prologue.Calls {
			kind = withoutFramePointer
		}
		s.functions = append(s.functions, function{f, kind})
	}
}

// namedAndCalled returns the named functions and those at callTargets, each taken
// to end where the next begins.
func (s *survey) namedAndCalled(callTargets iter.Seq[uint64]) []span {
	starts := slices.Collect(callTargets)
	for _, f := range s.named {
		starts = append(starts, f.start)
	}
	slices.Sort(starts)
	starts = slices.Compact(starts)

	var functions []span
	for i, start := range starts {
		if !covers(s.code, start) || start == s.module.Main.Entry {
			continue
		}
		end := s.code[firstEndingAfter(s.code, start)].end
		if i+1 < len(starts) {
			end = min(end, starts[i+1])
		}
		functions = append(functions, span{start, end})
	}
	return functions
}
