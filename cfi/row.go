package cfi

import (
	"iter"
	"strconv"

	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/machine"
)

// A Row says how to find the caller from addresses in [Start, End). A copy
// shares its register rules with the original, until that is filled again.
type Row struct {
	Start, End         uint64
	FuncStart, FuncEnd uint64      // the range of the enclosing FDE
	CFA                Rule        // ValueReg or ValueExpr
	ReturnReg          machine.Reg // the column that holds the return address
	Signal             bool        // the caller was interrupted rather than calling
	Signed             bool        // arm64: the return address is authenticated

	row dwarfcfi.Row
}

// publish sets the exported fields from r.row.
func (r *Row) publish() {
	s := &r.row
	s.Columns() // sorts now, so that reading the Row never writes to it
	r.Start, r.End = s.Start, s.End
	r.FuncStart, r.FuncEnd = s.FuncStart, s.FuncEnd
	r.CFA = r.rule(s.CFA)
	r.ReturnReg = s.ReturnReg
	r.Signal = s.Signal
	r.Signed = s.Signed
}

func (r *Row) rule(c dwarfcfi.Cell) Rule {
	if c.Kind == dwarfcfi.AtExpr || c.Kind == dwarfcfi.ValueExpr {
		return Rule{Kind: Kind(c.Kind), Expr: r.row.Expression(c)}
	}
	return Rule{Kind: Kind(c.Kind), Reg: c.Reg, Offset: c.Offset}
}

// Rule returns the rule for reg, which is Unspecified if the row has none.
func (r *Row) Rule(reg machine.Reg) Rule { return r.rule(r.row.Cell(reg)) }

// Rules yields the registers that have a rule, in order of number.
func (r *Row) Rules() iter.Seq2[machine.Reg, Rule] {
	return func(yield func(machine.Reg, Rule) bool) {
		for _, c := range r.row.Columns() {
			if !yield(c.Reg, r.rule(c.Cell)) {
				return
			}
		}
	}
}

// A Rule says where one value is.
type Rule struct {
	Kind   Kind
	Reg    machine.Reg
	Offset int64
	Expr   []byte // a DWARF expression; aliases Section.Data
}

// Kind is the way in which a Rule finds its value.
type Kind uint8

// The kinds of Rule.
const (
	Unspecified Kind = iota // the ABI decides
	Undefined               // cannot be recovered
	Same                    // unchanged
	AtOffset                // stored at CFA+Offset
	ValueOffset             // is CFA+Offset
	ValueReg                // is Reg+Offset
	AtExpr                  // stored at the address that Expr gives
	ValueExpr               // is what Expr gives
)

var kindNames = [...]string{"unspecified", "undefined", "same", "at-offset", "value-offset", "value-reg", "at-expr", "value-expr"}

// String returns a stable name, such as "at-offset".
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}
