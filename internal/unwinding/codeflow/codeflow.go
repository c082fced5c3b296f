package codeflow

import (
	"cmp"
	"slices"
	"sync"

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

// An Analyzer derives rules for one Source. It is safe for concurrent use, and
// its answers do not depend on the order in which they are asked for.
type Analyzer struct {
	arch *architecture
	src  Source

	mu      sync.Mutex // guards what follows, all of which is filled on first use
	tables  map[Bounds]*table
	exits   map[Bounds]*exits
	startUp *table
	index   *index
	// neighbourhoods holds the indexes of parts of the code. See nearby.go.
	neighbourhoods map[Bounds]*index
}

// New returns an Analyzer, having read no code. It returns nil if the
// architecture is not supported.
func New(src Source) *Analyzer {
	arch := architectureOf(src.Arch)
	if arch == nil {
		return nil
	}
	src.Texts = disjoint(src.Texts)
	if src.Charge == nil {
		src.Charge = func(int64) {}
	}
	return &Analyzer{arch: arch, src: src, tables: map[Bounds]*table{}, exits: map[Bounds]*exits{}, neighbourhoods: map[Bounds]*index{}}
}

// disjoint returns texts in order, less any that overlaps an earlier one or
// wraps around.
func disjoint(texts []Text) []Text {
	byAddr := func(a, b Text) int { return cmp.Compare(a.Addr, b.Addr) }
	var kept []Text
	var end uint64
	for _, t := range slices.SortedFunc(slices.Values(texts), byAddr) {
		if t.Addr >= end && t.end() > t.Addr {
			kept = append(kept, t)
			end = t.end()
		}
	}
	return kept
}

// Rule fills out for the instruction that holds addr, as things stand before it
// runs. It reports false where the code does not settle the matter.
func (a *Analyzer) Rule(out *rule.Rule, addr uint64) bool {
	r := a.rowAt(addr, Bounds{})
	if r == nil {
		return false
	}
	r.fill(out, a.arch)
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
	return a.tableOf(b).find(addr - b.Start)
}

// tableOf returns the rows of a unit, which it analyses the first time.
func (a *Analyzer) tableOf(b Bounds) *table {
	if t := a.tables[b]; t != nil {
		return t
	}
	u := a.analyse(b, newBudget(maxWork), forRules)
	t := u.table()
	if u.mayBeForeign() {
		t.foreign = a.foreignTable(b)
	}
	a.tables[b] = t
	a.src.Charge(t.size())
	return t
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
