package doctor

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/tables/sframe"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/machine"
)

// A frameKind is what a function does about the frame pointer.
type frameKind uint8

const (
	noFrame frameKind = iota // it needs none, or we cannot tell
	withoutPointer
	withPointer
)

type function struct {
	span
	frame frameKind
}

// A functionList is in order of address.
type functionList []function

// at returns the function that holds addr, or a zero one.
func (l functionList) at(addr uint64) function {
	i := sort.Search(len(l), func(i int) bool { return l[i].start > addr })
	if i > 0 && l[i-1].has(addr) {
		return l[i-1]
	}
	return function{}
}

func (l functionList) framePointers() (s Share) {
	for _, f := range l {
		if f.frame != noFrame {
			s.Of++
		}
		if f.frame == withPointer {
			s.Have++
		}
	}
	return s
}

// A survey finds a module's functions, and how each can be unwound. Start-up
// code is left out: every program has it, and no compiler flag changes it.
type survey struct {
	o    *objfile.OpenModule
	code []span
	err  error // the first from an unwind table

	named     []span // the functions that have a symbol
	allNamed  bool   // and those are all there are
	functions functionList
	tables    Share
	covered   []span // by the tables read so far, merged
}

// newSurvey takes nil for either table.
func newSurvey(o *objfile.OpenModule, symbols *symtab.Table, goTable *pclntab.Table) *survey {
	s := &survey{o: o, code: codeSpans(o.Main)}
	if goTable != nil {
		s.readGo(goTable)
	}
	if symbols != nil {
		s.readSymbols(symbols)
	}
	if o.Main.DebugOnly {
		return s // it has neither the code nor .eh_frame
	}
	s.readCFI(elfcfi.EHFrame(o))
	s.readCFI(elfcfi.DebugFrame(o))
	classified := slices.Clone(s.covered)
	s.readSFrame()
	s.measureTables()
	s.readCode(classified)
	slices.SortFunc(s.functions, func(a, b function) int { return cmp.Compare(a.start, b.start) })
	return s
}

func (s *survey) readGo(table *pclntab.Table) {
	// The Go compiler has no choice in this, so the code need not be read.
	kind := withPointer
	if s.o.Main.Arch == machine.RISCV64 {
		kind = withoutPointer
	}
	for f := range table.Functions() {
		s.named = append(s.named, span{f.Start, f.End})
		s.functions = append(s.functions, function{span{f.Start, f.End}, kind})
	}
	s.covered, s.allNamed = merge(slices.Clone(s.named), 0), true
}

func (s *survey) readSymbols(table *symtab.Table) {
	for sym := range table.All() {
		if !sym.Stub && sym.Start != s.o.Main.Entry && !isStartUpHelper(sym.Name) &&
			covers(s.code, sym.Start) && !covers(s.covered, sym.Start) {
			s.named = append(s.named, span{sym.Start, sym.End})
		}
	}
	// strip --keep-symbol and the like leave a .symtab without functions.
	from := table.Sources()
	s.allNamed = s.allNamed || (from.Symtab || from.Debug || from.Mini) && len(s.named) > 0
}

// isStartUpHelper knows the functions of crt1.o, crti.o and crtbegin.o.
func isStartUpHelper(name string) bool {
	switch name {
	case "_init", "_fini", "_start", "_start_c", "call_weak_fn", "load_gp", "_dl_relocate_static_pie", "__wrap_main",
		"deregister_tm_clones", "register_tm_clones", "__do_global_dtors_aux", "frame_dummy", "__do_init", "__do_fini":
		return true
	}
	return false
}

// readCFI adds the functions that no earlier table had.
func (s *survey) readCFI(table *dwarfcfi.Table, err error) {
	if s.err = cmp.Or(s.err, err); table == nil {
		return
	}
	var found []span
	var judge frameJudge
	finish := func() {
		if f := judge.span; covers(s.code, f.start) && !covers(s.covered, f.start) {
			found = append(found, f)
			s.functions = append(s.functions, function{f, judge.verdict(s.o.Main)})
		}
	}
	for row, err := range table.Rows() {
		if err != nil {
			s.err = cmp.Or(s.err, err)
			continue
		}
		if f := (span{row.FuncStart, row.FuncEnd}); f != judge.span {
			finish()
			judge = frameJudge{span: f}
		}
		judge.see(row, s.o.Main.Arch)
	}
	finish()
	s.covered = merge(append(s.covered, found...), 0)
}

func (s *survey) readSFrame() {
	table, err := sframe.Of(s.o)
	if s.err = cmp.Or(s.err, err); table == nil {
		return
	}
	for f := range table.Functions() {
		s.covered = append(s.covered, span{f.Start, f.End})
	}
	s.covered = merge(s.covered, 0)
}

func (s *survey) measureTables() {
	// What lies between two functions and is shorter than their alignment is
	// padding. A function that small is a leaf, which needs no table.
	const padding = 15
	// startUpBytes is the most that crtbegin.o and crti.o add without tables.
	const startUpBytes = 256

	entry := s.functionAt(s.o.Main.Entry)
	own := slices.ContainsFunc(s.covered, func(c span) bool { return c != entry && covers(s.code, c.start) })
	s.tables = coverage(s.code, merge(slices.Clone(s.covered), padding))
	switch {
	case !own:
		s.tables.Have = 0 // _start has its table however the rest was compiled
	case s.o.Main.Find(".fini_array") != nil || len(s.o.Main.Sections) == 0:
		s.tables.Of -= min(s.tables.Of-s.tables.Have, startUpBytes)
	}
}

func (s *survey) functionAt(addr uint64) span {
	if i := slices.IndexFunc(s.functions, func(f function) bool { return f.has(addr) }); i >= 0 {
		return s.functions[i].span
	}
	return span{}
}

// readCode classifies, by their instructions, the functions outside classified.
func (s *survey) readCode(classified []span) {
	code, err := codeflow.Of(s.o)
	if err != nil || code == nil {
		return
	}
	candidates := s.named
	if !s.allNamed && coverage(s.code, classified).below(enoughUnwindTables) {
		candidates = s.withCallTargets(code.Starts())
	}
	for _, f := range candidates {
		if covers(classified, f.start) {
			continue
		}
		kind := noFrame
		if p := code.Prologue(f.start); p.FramePointer {
			kind = withPointer
		} else if p.Calls {
			kind = withoutPointer
		}
		s.functions = append(s.functions, function{f, kind})
	}
}

// withCallTargets returns the named functions and those at starts, each taken
// to end where the next begins.
func (s *survey) withCallTargets(starts iter.Seq[uint64]) (found []span) {
	all := slices.Collect(starts)
	for _, f := range s.named {
		all = append(all, f.start)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	for i, start := range all {
		if !covers(s.code, start) || start == s.o.Main.Entry {
			continue
		}
		f := span{start, s.code[find(s.code, start)].end}
		if i+1 < len(all) {
			f.end = min(f.end, all[i+1])
		}
		found = append(found, f)
	}
	return found
}
