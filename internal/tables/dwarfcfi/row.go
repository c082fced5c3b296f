package dwarfcfi

import (
	"cmp"
	"slices"
	"unsafe"

	"example.com/unspool/machine"
)

// Kind is the kind of a Cell. The values are those of cfi.Kind.
type Kind uint8

// The register rules of DWARF 5, 6.4.1.
const (
	Unspecified Kind = iota
	Undefined
	Same
	AtOffset
	ValueOffset
	ValueReg
	AtExpr
	ValueExpr
)

// A Cell is the rule for one value. It holds no pointers, so rows copy fast.
type Cell struct {
	Kind   Kind
	Reg    machine.Reg
	length uint32 // of the expression
	Offset int64  // for an expression, where it is in the section
}

// A Column is a register with its Cell.
type Column struct {
	Reg machine.Reg
	Cell
}

const columnSize = int(unsafe.Sizeof(Column{}))

// state is what DW_CFA_remember_state saves.
type state struct {
	CFA     Cell
	Signed  bool     // arm64: the return address is authenticated
	columns []Column // in no order
	seen    uint64   // bit reg%64 is set if reg may be in columns
	// cfaOffset outlives a CFA expression, for a later DW_CFA_def_cfa_register.
	cfaOffset int64
}

// A Row says how to find the caller from addresses in [Start, End).
type Row struct {
	Start, End         uint64
	FuncStart, FuncEnd uint64
	ReturnReg          machine.Reg
	Signal             bool
	Resumed            bool // a DW_CFA_restore_state has run on the way to this row
	Overlapped         bool // a lookup may find another FDE for some of this one's addresses
	state

	section []byte
	// The stack of remembered states. Most differ only in the CFA, so the columns
	// are not copied: undo has the old value of each that has changed since.
	saved []savedState
	undo  []Column
}

// A savedState is one entry in the stack of remembered states.
type savedState struct {
	cfa       Cell
	signed    bool
	cfaOffset int64
	undoFrom  int // the length of Row.undo when it was remembered
}

// Columns puts the registers that have a rule in order of number, and returns them.
func (r *Row) Columns() []Column {
	byNumber := func(a, b Column) int { return cmp.Compare(a.Reg, b.Reg) }
	if !slices.IsSortedFunc(r.columns, byNumber) {
		slices.SortFunc(r.columns, byNumber)
	}
	return r.columns
}

// Cell returns the rule for reg.
func (s *state) Cell(reg machine.Reg) Cell {
	if i, found := s.search(reg); found {
		return s.columns[i].Cell
	}
	return Cell{}
}

// search returns the position of reg's column. It is linear because rows have
// about six columns, and seen answers most searches for a new register.
func (s *state) search(reg machine.Reg) (i int, found bool) {
	if (s.seen>>(reg%64))&1 != 0 {
		for i = range s.columns {
			if s.columns[i].Reg == reg {
				return i, true
			}
		}
	}
	return 0, false
}

// Expression returns the code of an AtExpr or ValueExpr cell, which aliases the section.
func (r *Row) Expression(c Cell) []byte {
	return r.section[c.Offset:][:c.length:c.length]
}
