package dwarfcfi

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// Limits on a CFA program. Real rows have up to 70 columns, saved two deep.
const (
	maxColumns   = 256
	maxSavedRows = 1024
)

// The DW_CFA instructions (DWARF 5, 7.24). The first three keep an operand in
// their low six bits.
const (
	cfaAdvanceLoc = 0x40
	cfaOffset     = 0x80
	cfaRestore    = 0xc0

	cfaNop              = 0x00
	cfaSetLoc           = 0x01
	cfaAdvanceLoc1      = 0x02
	cfaAdvanceLoc2      = 0x03
	cfaAdvanceLoc4      = 0x04
	cfaOffsetExtended   = 0x05
	cfaRestoreExtended  = 0x06
	cfaUndefined        = 0x07
	cfaSameValue        = 0x08
	cfaRegister         = 0x09
	cfaRememberState    = 0x0a
	cfaRestoreState     = 0x0b
	cfaDefCFA           = 0x0c
	cfaDefCFARegister   = 0x0d
	cfaDefCFAOffset     = 0x0e
	cfaDefCFAExpression = 0x0f
	cfaExpression       = 0x10
	cfaOffsetExtendedSF = 0x11
	cfaDefCFASF         = 0x12
	cfaDefCFAOffsetSF   = 0x13
	cfaValOffset        = 0x14
	cfaValOffsetSF      = 0x15
	cfaValExpression    = 0x16

	cfaAArch64NegateRAStateWithPC = 0x2c
	cfaAArch64NegateRAState       = 0x2d
	cfaGNUArgsSize                = 0x2e
	cfaGNUNegativeOffsetExtended  = 0x2f
)

// raSignState is arm64's pseudo-register for whether the return address is signed.
const raSignState = 34

// A program is the instructions of an FDE, being run into a Row.
type program struct {
	table  *Table
	cie    *cie
	row    *Row
	r      binread.Reader
	loc    uint64 // where the next instructions take effect
	reason string // why the last instruction was refused
}

func (t *Table) start(row *Row, f *fde) program {
	c := f.cie
	columns := append(row.columns[:0], c.initial.columns...)
	row.state = c.initial
	row.columns, row.saved, row.undo = columns, row.saved[:0], row.undo[:0]
	row.FuncStart, row.FuncEnd, row.ReturnReg, row.Signal = f.start, f.end, c.returnReg, c.signal
	row.section = t.section.Data
	return program{table: t, cie: c, row: row, r: f.program, loc: f.start}
}

// runPast runs on until the Row is the one for addr.
func (p *program) runPast(addr uint64) error {
	row, r := p.row, &p.r
	for {
		p.skim(addr)
		row.Start = p.loc
		if r.Len() == 0 { // the last row runs to the end
			row.End = row.FuncEnd
			return nil
		}
		at := r.Pos()
		if p.execute(r.U8()); r.Failed() {
			return malformed(at, cmp.Or(p.reason, "an instruction is cut short, or has an operand out of range"))
		}
		if p.loc > addr {
			row.End = min(p.loc, row.FuncEnd)
			return nil
		}
	}
}

// skim is a fast path for the instructions that make up most of every program, in
// their short forms. It stops before any other, and before an advance past addr.
func (p *program) skim(addr uint64) {
	code, loc, codeAlign := p.r.Rest(), p.loc, p.cie.codeAlign
	for len(code) >= 2 && codeAlign <= 4 {
		op, operand, size := code[0], code[1], 2
		// Each push and pop gives this pair.
		if step := uint64(op&0x3f) * codeAlign; op&^0x3f == cfaAdvanceLoc && operand == cfaDefCFAOffset && len(code) > 2 && code[2] < 0x80 && step <= addr-loc {
			p.offsetCFA(int64(code[2]))
			code, loc = code[3:], loc+step
			continue
		}
		if op&^0x3f == cfaAdvanceLoc {
			op, operand, size = cfaAdvanceLoc1, op&0x3f, 1
		}
		switch step := uint64(operand) * codeAlign; {
		case op == cfaAdvanceLoc1 && step <= addr-loc:
			loc += step
		case op == cfaDefCFAOffset && operand < 0x80:
			p.offsetCFA(int64(operand))
		case op&^0x3f == cfaOffset && operand < 0x80 && len(p.row.columns) < maxColumns:
			p.set(machine.Reg(op&0x3f), Cell{Kind: AtOffset, Offset: int64(operand) * p.cie.dataAlign})
		case op == cfaRememberState && len(p.row.saved) < maxSavedRows:
			size = 1
			p.remember()
		case op == cfaRestoreState && len(p.row.saved) > 0:
			size = 1
			p.recall()
		default:
			size = 0
		}
		if code = code[size:]; size == 0 {
			break
		}
	}
	p.r.Skip(uint64(p.r.Len() - len(code)))
	p.loc = loc
}

func (p *program) refuse(reason string) {
	p.reason = reason
	p.r.Fail()
}

func (p *program) execute(op byte) {
	r, operand := &p.r, op&0x3f
	switch op &^ 0x3f {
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
	case cfaGNUArgsSize: // matters only to one who resumes at a landing pad
		r.ULEB()

	case cfaAdvanceLoc1:
		p.advance(uint64(r.U8()))
	case cfaAdvanceLoc2:
		p.advance(uint64(r.U16()))
	case cfaAdvanceLoc4:
		p.advance(uint64(r.U32()))
	case cfaSetLoc:
		if loc := p.table.readAddress(r, p.cie.encoding, p.row.FuncStart); loc >= p.loc {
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
		p.offsetCFA(int64(r.ULEB()))
	case cfaDefCFAOffsetSF:
		p.offsetCFA(p.signedFactored())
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
		p.remember()
	case cfaRestoreState:
		p.recall()

	case cfaAArch64NegateRAState, cfaAArch64NegateRAStateWithPC:
		if p.table.section.Arch == machine.ARM64 {
			p.row.Signed = !p.row.Signed
			break
		}
		fallthrough
	default:
		p.refuse(fmt.Sprintf("unknown instruction %#x", op))
	}
}

func (p *program) factored() int64       { return int64(p.r.ULEB()) * p.cie.dataAlign }
func (p *program) signedFactored() int64 { return p.r.SLEB() * p.cie.dataAlign }

// advance moves the location, stopping at the end of the address space.
func (p *program) advance(delta uint64) {
	high, step := bits.Mul64(delta, p.cie.codeAlign)
	if p.loc += step; high != 0 || p.loc < step {
		p.loc = math.MaxUint64
	}
}

func (p *program) defineCFA(reg machine.Reg, offset int64) {
	p.row.CFA, p.row.cfaOffset = Cell{Kind: ValueReg, Reg: reg, Offset: offset}, offset
}

// offsetCFA leaves a CFA expression in force, as libgcc does.
func (p *program) offsetCFA(offset int64) {
	if p.row.cfaOffset = offset; p.row.CFA.Kind == ValueReg {
		p.row.CFA.Offset = offset
	}
}

func (p *program) expression(kind Kind) Cell {
	length := p.r.ULEB()
	if length > rule.MaxExpression {
		p.refuse(fmt.Sprintf("an expression is longer than the limit of %d bytes", rule.MaxExpression))
	}
	c := Cell{Kind: kind, Offset: int64(p.r.Pos()), length: uint32(length)}
	if p.r.Skip(length); p.r.Failed() {
		return Cell{}
	}
	return c
}

// valueExpression also knows the other way to say that a return address is
// signed: an expression that is DW_OP_lit0 or DW_OP_lit1.
func (p *program) valueExpression(reg machine.Reg, c Cell) {
	if reg == raSignState && p.table.section.Arch == machine.ARM64 && c.length == 1 {
		p.row.Signed = p.row.Expression(c)[0]&1 != 0
	}
	p.set(reg, c)
}

func (p *program) restore(reg machine.Reg) { p.set(reg, p.cie.initial.Cell(reg)) }

func (p *program) set(reg machine.Reg, c Cell) {
	if row := p.row; len(row.saved) > 0 {
		row.undo = append(row.undo, Column{reg, row.Cell(reg)})
	}
	p.store(reg, c)
}

func (p *program) store(reg machine.Reg, c Cell) {
	s := &p.row.state
	switch i, found := s.search(reg); {
	case found && c.Kind == Unspecified:
		s.columns = slices.Delete(s.columns, i, i+1)
	case found:
		s.columns[i].Cell = c
	case c.Kind == Unspecified:
	case len(s.columns) == maxColumns:
		p.refuse(fmt.Sprintf("a row has rules for more than the limit of %d registers", maxColumns))
	default:
		s.columns, s.seen = append(s.columns, Column{reg, c}), s.seen|1<<(reg%64)
	}
}

func (p *program) remember() {
	row := p.row
	if len(row.saved) == maxSavedRows {
		p.refuse(fmt.Sprintf("more than the limit of %d rows are remembered", maxSavedRows))
		return
	}
	row.saved = append(row.saved, savedState{row.CFA, row.Signed, row.cfaOffset, len(row.undo)})
}

// recall brings back the CFA too, but not the location.
func (p *program) recall() {
	row := p.row
	if len(row.saved) == 0 {
		p.refuse("DW_CFA_restore_state has no remembered row")
		return
	}
	s := row.saved[len(row.saved)-1]
	row.CFA, row.Signed, row.cfaOffset = s.cfa, s.signed, s.cfaOffset
	for _, old := range slices.Backward(row.undo[s.undoFrom:]) {
		p.store(old.Reg, old.Cell)
	}
	row.saved, row.undo = row.saved[:len(row.saved)-1], row.undo[:s.undoFrom]
}
