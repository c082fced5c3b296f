// Package codeflow derives unwind rules from machine code.
//
// It interprets a function abstractly. A [state] says which registers hold the
// CFA plus a constant, and where the return address and each preserved register
// have been put. Flooding states along the control flow gives one for every
// instruction, and a state is all but a rule.
//
// What makes it hard is flow that the instructions do not show: a call may never
// return, and jump tables, landing pads and cold parts are entered from nowhere
// in sight. So are functions, when there are no symbols. All of these are settled
// one way: suppose a state, flood it, and see whether the code bears it out by
// returning cleanly or joining settled code, or refutes it by losing a register
// or the stack's balance. See place.go for the order in which states are tried.
// Code for which none stands gets no rule.
//
// Code is analysed a unit at a time, on first use. A unit is one function where
// its bounds are known, and otherwise what lies between two targets of calls.
package codeflow

import (
	"cmp"
	"slices"
	"sync"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// Limits. Past them the analysis declines, or sees less of the code.
const (
	maxUnitSize  = 256 << 10 // bytes; a larger function is analysed in pieces
	maxWork      = 4 << 20   // instructions interpreted for one unit
	maxIndexSize = 256 << 20 // bytes of code searched for calls and jumps
)

// A Text is a stretch of code.
type Text struct {
	Addr  uint64
	Code  []byte
	Stubs bool // it is a PLT, which is entered only by calls and tail calls
}

func (t Text) end() uint64 { return t.Addr + uint64(len(t.Code)) }

// Bounds is what is known of the function at an address: it lies in [Start, End).
type Bounds struct {
	Start, End uint64
	Named      bool // a function, or a part of one, begins at Start
	Whole      bool // and it ends at End
	Closed     bool // no code outside can tell more of it
}

// A Source is code to analyse. Only Arch and Texts are required.
type Source struct {
	Arch  machine.Arch
	Texts []Text // borrowed
	// Entry is where the first thread starts, or 0.
	Entry uint64
	// Library says that Entry may be only a linker's default.
	Library bool
	// Generated says that the code is a JIT's, and need not keep to the ABI: a
	// callee may pop its arguments. Frame pointers are then preferred.
	Generated bool
	// Bounds says what symbols tell of the function at an address.
	Bounds func(addr uint64) Bounds
	// Charge is told of memory that the Analyzer keeps.
	Charge func(bytes int64)
}

// An Analyzer derives rules for one Source. It is safe for concurrent use.
type Analyzer struct {
	isa *insn.ISA
	src Source

	mu      sync.Mutex
	tables  map[Bounds]*table
	exits   map[Bounds]*exits
	startUp *table
	index   *index // nil until needed
}

// New returns an Analyzer, having read no code. It returns nil if the
// architecture is not supported.
func New(src Source) *Analyzer {
	isa := insn.Of(src.Arch)
	if isa == nil {
		return nil
	}
	src.Texts = disjoint(src.Texts)
	if src.Charge == nil {
		src.Charge = func(int64) {}
	}
	return &Analyzer{isa: isa, src: src, tables: map[Bounds]*table{}, exits: map[Bounds]*exits{}}
}

// disjoint returns texts in order, less any that overlaps an earlier one or
// wraps around.
func disjoint(texts []Text) (kept []Text) {
	byAddr := func(a, b Text) int { return cmp.Compare(a.Addr, b.Addr) }
	for _, t := range slices.SortedFunc(slices.Values(texts), byAddr) {
		if t.end() > t.Addr && (kept == nil || t.Addr >= kept[len(kept)-1].end()) {
			kept = append(kept, t)
		}
	}
	return kept
}

// Rule fills rule for the instruction that holds addr, as things stand before it
// runs. It reports false where the code does not settle the matter.
func (a *Analyzer) Rule(rule *rule.Rule, addr uint64) bool {
	r := a.rowAt(addr, Bounds{})
	if r == nil {
		return false
	}
	r.fill(rule, a.isa)
	return true
}

// Holds reports whether addr lies in the code.
func (a *Analyzer) Holds(addr uint64) bool { return a.codeAt(addr) != nil }

// rowAt returns the row for addr, or nil. known may hold its function's bounds.
func (a *Analyzer) rowAt(addr uint64, known Bounds) *row {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.startUpRow(addr); r != nil {
		return r
	}
	b, ok := a.unitBounds(addr, known)
	if !ok {
		return nil
	}
	t := a.tables[b]
	if t == nil {
		work := maxWork
		u := a.analyse(b, &work, false)
		if t = u.table(); u.mayBeForeign() {
			t.fallback = a.foreignTable(b)
		}
		a.tables[b] = t
		a.src.Charge(t.size())
	}
	return t.find(addr - b.Start)
}

// startUpRow answers for the code at the entry point, in which most stacks end,
// without reading symbols or any other code.
func (a *Analyzer) startUpRow(addr uint64) *row {
	const size = 256
	entry := a.src.Entry
	if addr-entry >= size || entry == 0 || !a.Holds(entry) {
		return nil
	}
	if a.startUp == nil {
		work, end := maxWork, entry+uint64(min(size, len(a.codeAt(entry))))
		a.startUp = a.newUnit(Bounds{Start: entry, End: end}, &work, true).table()
	}
	return a.startUp.find(addr - entry)
}

// textAt returns the text that holds addr.
func (a *Analyzer) textAt(addr uint64) (Text, bool) {
	texts := a.src.Texts
	for len(texts) > 1 {
		if half := len(texts) / 2; addr < texts[half].Addr {
			texts = texts[:half]
		} else {
			texts = texts[half:]
		}
	}
	if len(texts) == 0 || addr < texts[0].Addr || addr >= texts[0].end() {
		return Text{}, false
	}
	return texts[0], true
}

// codeAt returns the code from addr to the end of its text.
func (a *Analyzer) codeAt(addr uint64) []byte {
	if t, ok := a.textAt(addr); ok {
		return t.Code[addr-t.Addr:]
	}
	return nil
}
