package callframe

import (
	"cmp"
	"math"
	"slices"

	"example.com/unspool/internal/frame"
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

const columnSize = 24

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
	state

	section []byte
	// The stack of remembered states. Most differ only in the CFA, so the columns
	// are not copied: undo has the old value of each that has changed since.
	saved []savedState
	undo  []Column
}

type savedState struct {
	cfa       Cell
	signed    bool
	cfaOffset int64
	undoFrom  int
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

// search is linear because rows have about six columns.
func (s *state) search(reg machine.Reg) (i int, found bool) {
	if s.seen>>(reg%64)&1 != 0 {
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

// Compile turns r into the rule that the unwinder applies. It copies the expressions.
func (r *Row) Compile(rule *frame.Rule, a machine.Arch) {
	*rule = frame.Rule{Interrupted: r.Signal}
	abi := frame.ABIOf(a)
	ret := r.Cell(r.ReturnReg)
	switch ret.Kind {
	case Undefined:
		*rule = frame.Rule{Outermost: true}
		return
	case Unspecified, Same: // it is still in the register, unless the column is no register
		if int(r.ReturnReg) < abi.NumRegs {
			rule.Return = frame.Loc{Kind: frame.RegPlus, Reg: r.ReturnReg}
		}
	default:
		rule.Return = r.loc(rule, ret)
	}
	rule.CFA = r.loc(rule, r.CFA)
	for _, c := range r.columns {
		switch {
		case int(c.Reg) >= abi.NumRegs:
		case c.Kind == AtOffset && c.Offset == int64(int32(c.Offset)): // nearly all
			rule.Regs[c.Reg] = frame.Loc{Kind: frame.AtCFA, Offset: int32(c.Offset)}
		default:
			rule.Regs[c.Reg] = r.loc(rule, c.Cell)
		}
	}
}

var locKinds = [...]frame.Kind{
	Unspecified: frame.Default, Undefined: frame.Lost, Same: frame.Same, AtOffset: frame.AtCFA,
	ValueOffset: frame.CFAPlus, ValueReg: frame.RegPlus, AtExpr: frame.AtExpr, ValueExpr: frame.Expr,
}

func (r *Row) loc(rule *frame.Rule, c Cell) frame.Loc {
	switch {
	case c.Kind == AtExpr || c.Kind == ValueExpr:
		return rule.Expression(locKinds[c.Kind], r.Expression(c))
	case c.Offset < math.MinInt32 || c.Offset > math.MaxInt32:
		return frame.Loc{Kind: frame.Lost}
	}
	return frame.Loc{Kind: locKinds[c.Kind], Reg: c.Reg, Offset: int32(c.Offset)}
}
