package dwarfcfi

import (
	"cmp"
	"math"
	"slices"

	"example.com/unspool/internal/unwinding/rule"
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
func (r *Row) Compile(frameRule *rule.Rule, a machine.Arch) {
	*frameRule = rule.Rule{Interrupted: r.Signal}
	abi := rule.ABIOf(a)
	ret := r.Cell(r.ReturnReg)
	switch ret.Kind {
	case Undefined:
		*frameRule = rule.Rule{Outermost: true}
		return
	case Unspecified, Same: // it is still in the register, unless the column is no register
		if int(r.ReturnReg) < abi.NumRegs {
			frameRule.Return = rule.Loc{Kind: rule.RegPlus, Reg: r.ReturnReg}
		}
	default:
		frameRule.Return = r.loc(frameRule, ret)
	}
	frameRule.CFA = r.loc(frameRule, r.CFA)
	for _, c := range r.columns {
		switch {
		case int(c.Reg) >= abi.NumRegs:
		case c.Kind == AtOffset && c.Offset == int64(int32(c.Offset)): // nearly all
			frameRule.Regs[c.Reg] = rule.Loc{Kind: rule.AtCFA, Offset: int32(c.Offset)}
		default:
			frameRule.Regs[c.Reg] = r.loc(frameRule, c.Cell)
		}
	}
}

var locKinds = [...]rule.Kind{
	Unspecified: rule.Default, Undefined: rule.Lost, Same: rule.Same, AtOffset: rule.AtCFA,
	ValueOffset: rule.CFAPlus, ValueReg: rule.RegPlus, AtExpr: rule.AtExpr, ValueExpr: rule.Expr,
}

func (r *Row) loc(frameRule *rule.Rule, c Cell) rule.Loc {
	switch {
	case c.Kind == AtExpr || c.Kind == ValueExpr:
		return frameRule.Expression(locKinds[c.Kind], r.Expression(c))
	case c.Offset < math.MinInt32 || c.Offset > math.MaxInt32:
		return rule.Loc{Kind: rule.Lost}
	}
	return rule.Loc{Kind: locKinds[c.Kind], Reg: c.Reg, Offset: int32(c.Offset)}
}
