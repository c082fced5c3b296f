package dwarfcfi

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A program is the instructions of an FDE, being run into a Row.
type program struct {
	table  *Table
	cie    *cie
	row    *Row
	r      binread.Reader
	loc    uint64 // where the next instructions take effect
	reason string // why the last instruction was refused
}

// start sets row to the initial one of f's CIE, reusing its storage, and makes p,
// which is zero, the program that goes on from there.
func (p *program) start(t *Table, row *Row, f *fde) {
	c := f.cie
	columns := append(row.columns[:0], c.initial.columns...)
	row.state = c.initial
	row.columns = columns // the CIE's own are shared, and must not change
	row.saved, row.undo = row.saved[:0], row.undo[:0]
	row.FuncStart, row.FuncEnd = f.start, f.end
	row.ReturnReg = c.returnReg
	row.Signal = c.signal
	row.Resumed = false
	row.Overlapped = f.overlapped
	row.section = t.section.Data
	p.table, p.cie, p.row = t, c, row
	p.r = f.body
	p.loc = f.start
}

// runTo runs on until the Row is the one for addr. It stops after the advance
// that passes addr, since that tells where the row ends.
func (p *program) runTo(addr uint64) error {
	row, r := p.row, &p.r
	for {
		p.runFast(addr)
		row.Start = p.loc
		if r.Len() == 0 { // the last row runs to the end
			row.End = row.FuncEnd
			return nil
		}
		at := r.Pos()
		p.execute(r.U8())
		if r.Failed() {
			return malformed(at, cmp.Or(p.reason, "an instruction is cut short, or has an operand out of range"))
		}
		if p.loc > addr {
			row.End = min(p.loc, row.FuncEnd)
			return nil
		}
	}
}

// maxFastCodeAlign is the largest code alignment factor of a supported target. Up
// to it, runFast can multiply without a check for overflow.
const maxFastCodeAlign = 4

// runFast does what execute does for the instructions that make up most of every
// program, in their short forms. It stops before any other instruction, before
// one that would be refused, and before an advance past addr.
func (p *program) runFast(addr uint64) {
	code := p.r.Rest()
	loc := p.loc
	codeAlign := p.cie.codeAlign
	for len(code) >= 2 && codeAlign <= maxFastCodeAlign {
		op, operand := code[0], code[1]
		size := 2
		if op&primaryOpcodeMask == cfaAdvanceLoc {
			delta := op & primaryOperandMask
			step := uint64(delta) * codeAlign
			// Each push and pop gives DW_CFA_advance_loc and then
			// DW_CFA_def_cfa_offset, so the pair is taken at once.
			if startsWithShortCFAOffset(code[1:]) && step <= addr-loc {
				p.setCFAOffset(int64(code[2]))
				loc += step
				code = code[3:]
				continue
			}
			// Alone, it is DW_CFA_advance_loc1 in one byte.
			op, operand = cfaAdvanceLoc1, delta
			size = 1
		}
		step := uint64(operand) * codeAlign
		switch {
		case op == cfaAdvanceLoc1 && step <= addr-loc:
			loc += step
		case op == cfaDefCFAOffset && operand < lebMore:
			p.setCFAOffset(int64(operand))
		case op&primaryOpcodeMask == cfaOffset && operand < lebMore && len(p.row.columns) < maxColumns:
			p.set(machine.Reg(op&primaryOperandMask), Cell{Kind: AtOffset, Offset: int64(operand) * p.cie.dataAlign})
		case op == cfaRememberState && len(p.row.saved) < maxSavedRows:
			size = 1
			p.rememberState()
		case op == cfaRestoreState && len(p.row.saved) > 0:
			size = 1
			p.restoreState()
		default:
			size = 0
		}
		if size == 0 {
			break
		}
		code = code[size:]
	}
	p.r.Skip(uint64(p.r.Len() - len(code)))
	p.loc = loc
}

// startsWithShortCFAOffset reports whether code, which is not empty, starts with
// a DW_CFA_def_cfa_offset whose operand is one byte.
func startsWithShortCFAOffset(code []byte) bool {
	return code[0] == cfaDefCFAOffset && len(code) > 1 && code[1] < lebMore
}

// refuse ends the program with an error.
func (p *program) refuse(reason string) {
	p.reason = reason
	p.r.Fail()
}

// execute runs any one instruction (DWARF 5, 6.4.2), whose first byte is op.
func (p *program) execute(op byte) {
	r := &p.r
	operand := op & primaryOperandMask
	switch op & primaryOpcodeMask {
	case cfaAdvanceLoc:
		p.advance(uint64(operand))
		return
	case cfaOffset:
		p.set(machine.Reg(operand), Cell{Kind: AtOffset, Offset: p.factored()})
		return
	case cfaRestore:
		p.restore(machine.Reg(operand))
		return
	}
	switch op {
	case cfaNop:
	case cfaGNUArgsSize:
		// It matters only for resuming at an exception's landing pad.
		r.ULEB()

	case cfaAdvanceLoc1:
		p.advance(uint64(r.U8()))
	case cfaAdvanceLoc2:
		p.advance(uint64(r.U16()))
	case cfaAdvanceLoc4:
		p.advance(uint64(r.U32()))
	case cfaSetLoc:
		loc := p.table.readAddress(r, p.cie.encoding, p.row.FuncStart)
		if loc >= p.loc {
			p.loc = loc
		} else {
			p.refuse("DW_CFA_set_loc goes backwards")
		}

	case cfaDefCFA:
		p.defineCFA(readReg(r), int64(r.ULEB()))
	case cfaDefCFASF:
		p.defineCFA(readReg(r), p.signedFactored())
	case cfaDefCFARegister:
		p.defineCFA(readReg(r), p.row.cfaOffset)
	case cfaDefCFAOffset:
		p.setCFAOffset(int64(r.ULEB()))
	case cfaDefCFAOffsetSF:
		p.setCFAOffset(p.signedFactored())
	case cfaDefCFAExpression:
		p.row.CFA = p.expression(ValueExpr)

	case cfaUndefined:
		p.set(readReg(r), Cell{Kind: Undefined})
	case cfaSameValue:
		p.set(readReg(r), Cell{Kind: Same})
	case cfaOffsetExtended:
		p.set(readReg(r), Cell{Kind: AtOffset, Offset: p.factored()})
	case cfaOffsetExtendedSF:
		p.set(readReg(r), Cell{Kind: AtOffset, Offset: p.signedFactored()})
	case cfaGNUNegativeOffsetExtended:
		p.set(readReg(r), Cell{Kind: AtOffset, Offset: -p.factored()})
	case cfaValOffset:
		p.set(readReg(r), Cell{Kind: ValueOffset, Offset: p.factored()})
	case cfaValOffsetSF:
		p.set(readReg(r), Cell{Kind: ValueOffset, Offset: p.signedFactored()})
	case cfaRegister:
		p.set(readReg(r), Cell{Kind: ValueReg, Reg: readReg(r)})
	case cfaExpression:
		p.set(readReg(r), p.expression(AtExpr))
	case cfaValExpression:
		p.valueExpression(readReg(r), p.expression(ValueExpr))
	case cfaRestoreExtended:
		p.restore(readReg(r))

	case cfaRememberState:
		p.rememberState()
	case cfaRestoreState:
		p.restoreState()

	case cfaAArch64SetRAState, cfaAArch64NegateRAState, cfaAArch64NegateRAStateWithPC:
		if p.table.section.Arch == machine.ARM64 {
			p.changeSigning(op)
			break
		}
		// Other architectures give these opcodes other meanings, or none.
		fallthrough
	default:
		p.refuse(fmt.Sprintf("unknown instruction %#x", op))
	}
}

// changeSigning runs one of arm64's instructions that say whether the return
// address is signed.
func (p *program) changeSigning(op byte) {
	if op != cfaAArch64SetRAState {
		p.row.Signed = !p.row.Signed
		return
	}
	// The state is 0 for not signed, 1 for signed with SP, and 2 for signed with SP and PC.
	p.row.Signed = p.r.ULEB() != 0
	// This locates the instruction that signed, which matters only for checking a signature.
	p.r.SLEB()
}

// factored and signedFactored read an offset that counts in the CIE's data alignment factor.
func (p *program) factored() int64       { return int64(p.r.ULEB()) * p.cie.dataAlign }
func (p *program) signedFactored() int64 { return p.r.SLEB() * p.cie.dataAlign }

// advance moves the location, stopping at the end of the address space.
func (p *program) advance(delta uint64) {
	high, step := bits.Mul64(delta, p.cie.codeAlign)
	p.loc += step
	overflowed := high != 0 || p.loc < step
	if overflowed {
		p.loc = math.MaxUint64
	}
}

func (p *program) defineCFA(reg machine.Reg, offset int64) {
	p.row.CFA = Cell{Kind: ValueReg, Reg: reg, Offset: offset}
	p.row.cfaOffset = offset
}

// setCFAOffset changes the CFA's offset. It leaves a CFA expression in force, as libgcc does.
func (p *program) setCFAOffset(offset int64) {
	p.row.cfaOffset = offset
	if p.row.CFA.Kind == ValueReg {
		p.row.CFA.Offset = offset
	}
}

// expression passes over a DWARF expression, and returns a Cell that locates it.
func (p *program) expression(kind Kind) Cell {
	length := p.r.ULEB()
	if length > rule.MaxExpression {
		p.refuse(fmt.Sprintf("an expression is longer than the limit of %d bytes", rule.MaxExpression))
	}
	c := Cell{Kind: kind, Offset: int64(p.r.Pos()), length: uint32(length)}
	p.r.Skip(length)
	if p.r.Failed() {
		return Cell{}
	}
	return c
}

// valueExpression runs DW_CFA_val_expression. On arm64 that is also a second way
// to say whether the return address is signed: RA_SIGN_STATE gets the expression
// DW_OP_lit0 (0x30) or DW_OP_lit1 (0x31).
func (p *program) valueExpression(reg machine.Reg, c Cell) {
	if reg == raSignState && p.table.section.Arch == machine.ARM64 && c.length == 1 {
		p.row.Signed = p.row.Expression(c)[0]&1 != 0
	}
	p.set(reg, c)
}
