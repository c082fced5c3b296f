// Package rule holds the one rule into which every unwinding method compiles
// its answer for an address, and applies it to a thread's registers.
//
// A [Rule] has the form of a row of DWARF's call frame information. It first gives
// the canonical frame address (CFA), which is the stack pointer as it was before
// the call, and then says where the return address and each saved register are.
// After "push %rbx" at the start of an x86-64 function it is:
//
//	CFA    = rsp + 16
//	Return = *(CFA - 8)
//	rbx    = *(CFA - 16)
package rule

import (
	"encoding/binary"

	"example.com/unspool/machine"
)

// Kind is the way in which a Loc finds a value.
// It is as wide as Loc.Reg, so that a Loc has no padding and hashes as plain bytes.
type Kind uint16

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

// IsOffsetFrom reports whether the value is that of reg plus a constant.
func (l Loc) IsOffsetFrom(reg machine.Reg) bool { return l.Kind == RegPlus && l.Reg == reg }

// IsRestored reports whether l says how to work out a register's value, and does
// not merely keep it or give it up.
func (l Loc) IsRestored() bool { return l.Kind > Same }

// inMemory reports whether l gives the address of the value, and not the value.
func (l Loc) inMemory() bool { return l.Kind == AtCFA || l.Kind == AtReg || l.Kind == AtExpr }

// A Rule says how to find the caller from one address. It is comparable and
// points into no file.
type Rule struct {
	// CFA is of the kind RegPlus, AtReg or Expr. It is also the caller's stack
	// pointer, unless Regs has a Loc for that.
	CFA Loc
	// Return is the caller's program counter. In a leaf it is RegPlus of the
	// link register.
	Return Loc
	// Regs holds the caller's general registers, by DWARF number.
	Regs [32]Loc
	// VectorLength is the caller's ABI.VectorLength. An arm64 function that enters
	// or leaves streaming mode changes it, and so saves its caller's.
	VectorLength Loc

	Outermost   bool // there is no caller, and the other fields mean nothing
	Interrupted bool // Return is the interrupted instruction, not a return address

	// expressions holds each DWARF expression after its length, of 16 bits. A Loc
	// has its offset here. Unlike a slice, a string leaves the Rule comparable.
	expressions string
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

// expression returns the code for which Expression returned loc.
func (r *Rule) expression(loc Loc) string {
	s := r.expressions[loc.Offset:]
	length := int(s[0]) | int(s[1])<<8
	return s[2:][:length]
}

// Entry returns the rule at a function's first instruction.
func Entry(a machine.Arch) Rule {
	abi := ABIOf(a)
	if abi.HasLinkRegister() {
		return Rule{CFA: Loc{Kind: RegPlus, Reg: abi.SP}, Return: Loc{Kind: RegPlus, Reg: abi.Link}}
	}
	// The call has pushed the return address.
	return Rule{CFA: Loc{Kind: RegPlus, Reg: abi.SP, Offset: 8}, Return: Loc{Kind: AtCFA, Offset: -8}}
}
