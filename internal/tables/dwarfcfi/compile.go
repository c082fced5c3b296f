package dwarfcfi

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// Compile sets dst to the rule that the unwinder applies for r. It copies the
// expressions, so dst outlives the section.
func (r *Row) Compile(dst *rule.Rule, a machine.Arch) {
	*dst = rule.Rule{}
	dst.Interrupted = r.Signal
	abi := rule.ABIOf(a)
	ret := r.Cell(r.ReturnReg)
	switch ret.Kind {
	case Undefined:
		// This is how a table marks the end of the stack (DWARF 5, 6.4.4).
		*dst = rule.Rule{Outermost: true}
		return
	case Unspecified, Same:
		// The return address is still in its register, if the column is a real one.
		if int(r.ReturnReg) < abi.NumRegs {
			dst.Return = rule.Loc{Kind: rule.RegPlus, Reg: r.ReturnReg}
		}
	default:
		dst.Return = r.loc(dst, ret)
	}
	dst.CFA = r.loc(dst, r.CFA)
	for _, c := range r.columns {
		switch {
		case int(c.Reg) >= abi.NumRegs:
			// The unwinder follows no other register beyond the general ones.
			if c.Reg == abi.VectorLength {
				dst.VectorLength = r.loc(dst, c.Cell)
			}
		case c.Kind == AtOffset && fitsInt32(c.Offset):
			// Nearly all columns are like this, and are spared the call.
			dst.Regs[c.Reg] = rule.Loc{Kind: rule.AtCFA, Offset: int32(c.Offset)}
		default:
			dst.Regs[c.Reg] = r.loc(dst, c.Cell)
		}
	}
}

var locKinds = [...]rule.Kind{
	Unspecified: rule.Default,
	Undefined:   rule.Lost,
	Same:        rule.Same,
	AtOffset:    rule.AtCFA,
	ValueOffset: rule.CFAPlus,
	ValueReg:    rule.RegPlus,
	AtExpr:      rule.AtExpr,
	ValueExpr:   rule.Expr,
}

// loc translates c. If it has an expression, that is copied into dst.
func (r *Row) loc(dst *rule.Rule, c Cell) rule.Loc {
	switch {
	case c.Kind == AtExpr || c.Kind == ValueExpr:
		return dst.Expression(locKinds[c.Kind], r.Expression(c))
	case !fitsInt32(c.Offset):
		return rule.Loc{Kind: rule.Lost}
	}
	return rule.Loc{Kind: locKinds[c.Kind], Reg: c.Reg, Offset: int32(c.Offset)}
}

func fitsInt32(n int64) bool { return n == int64(int32(n)) }
