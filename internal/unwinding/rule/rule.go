// Package rule holds the one rule into which every unwinding method compiles
// its answer for an address, and applies it to a thread's registers.
package rule

import (
	"encoding/binary"

	"example.com/unspool/machine"
)

// Kind is the way in which a Loc finds a value.
type Kind uint16 // as wide as Loc.Reg: without padding a Rule hashes as plain bytes

// The kinds of Loc. Registers on the right are those of the callee.
const (
	Default Kind = iota // not stated: unchanged, if the ABI makes the callee preserve it
	Lost                // cannot be recovered
	Same                // unchanged, whatever the ABI says
	AtCFA               // *(CFA + Offset)
	CFAPlus             // CFA + Offset
	RegPlus             // Reg + Offset
	AtReg               // *(Reg + Offset)
	AtExpr              // *expression(CFA); see Rule.Expression
	Expr                // expression(CFA)
)

// A Loc says where one value is.
type Loc struct {
	Kind   Kind
	Reg    machine.Reg
	Offset int32
}

// A Rule says how to find the caller from one address. It is comparable and
// points into no file.
type Rule struct {
	// CFA is the caller's stack pointer, unless Regs has a Loc for that:
	// RegPlus, AtReg or Expr.
	CFA Loc
	// Return is the caller's program counter. In a leaf it is RegPlus of the
	// link register.
	Return Loc
	// Regs holds the caller's general registers, by DWARF number.
	Regs [32]Loc

	Outermost   bool // there is no caller, and the other fields mean nothing
	Interrupted bool // Return is the interrupted instruction, not a return address

	expressions string // each a 16-bit length and the bytes
}

// MaxExpression is the limit on the length of a DWARF expression, in bytes.
const MaxExpression = 1<<16 - 1

// Expression copies a DWARF expression into r, and returns a Loc of the given
// kind for it. One that is too long gives a Lost value.
func (r *Rule) Expression(kind Kind, code []byte) Loc {
	if len(code) > MaxExpression {
		return Loc{Kind: Lost}
	}
	loc := Loc{Kind: kind, Offset: int32(len(r.expressions))}
	var length [2]byte
	binary.LittleEndian.PutUint16(length[:], uint16(len(code)))
	r.expressions += string(length[:]) + string(code)
	return loc
}

// ExpressionBytes returns the memory that r's expressions take.
func (r *Rule) ExpressionBytes() int { return len(r.expressions) }

func (r *Rule) expression(loc Loc) string {
	s := r.expressions[loc.Offset:]
	return s[2 : 2+int(s[0])+int(s[1])<<8]
}

// Entry returns the rule at a function's first instruction.
func Entry(a machine.Arch) Rule {
	abi := ABIOf(a)
	if a == machine.AMD64 {
		return Rule{CFA: Loc{RegPlus, abi.SP, 8}, Return: Loc{Kind: AtCFA, Offset: -8}}
	}
	return Rule{CFA: Loc{RegPlus, abi.SP, 0}, Return: Loc{RegPlus, abi.Link, 0}}
}
