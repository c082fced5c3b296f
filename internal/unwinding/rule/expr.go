package rule

import (
	"math"
	"unsafe"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// Limits on one DWARF expression. Real ones take about ten steps.
const (
	maxExprSteps = 1000
	maxExprStack = 64
)

// The DW_OP operations that call frame information may use (DWARF 5, 6.4.2 and 7.7.1).
const (
	opAddr       = 0x03
	opDeref      = 0x06
	opConst1u    = 0x08
	opConst1s    = 0x09
	opConst2u    = 0x0a
	opConst2s    = 0x0b
	opConst4u    = 0x0c
	opConst4s    = 0x0d
	opConst8u    = 0x0e
	opConst8s    = 0x0f
	opConstu     = 0x10
	opConsts     = 0x11
	opDup        = 0x12
	opDrop       = 0x13
	opOver       = 0x14
	opPick       = 0x15
	opSwap       = 0x16
	opRot        = 0x17
	opAbs        = 0x19
	opAnd        = 0x1a
	opDiv        = 0x1b
	opMinus      = 0x1c
	opMod        = 0x1d
	opMul        = 0x1e
	opNeg        = 0x1f
	opNot        = 0x20
	opOr         = 0x21
	opPlus       = 0x22
	opPlusUconst = 0x23
	opShl        = 0x24
	opShr        = 0x25
	opShra       = 0x26
	opXor        = 0x27
	opBra        = 0x28
	opEq         = 0x29
	opGe         = 0x2a
	opGt         = 0x2b
	opLe         = 0x2c
	opLt         = 0x2d
	opNe         = 0x2e
	opSkip       = 0x2f
	opLit0       = 0x30
	opReg0       = 0x50
	opBreg0      = 0x70
	opRegx       = 0x90
	opBregx      = 0x92
	opDerefSize  = 0x94
	opNop        = 0x96
)

// inFamily reports whether op is one of the 32 operations that are numbered from
// first, such as DW_OP_lit0 to DW_OP_lit31.
func inFamily(op, first uint8) bool { return op >= first && op < first+32 }

// An exprMachine runs one expression. Its first fault stops it.
type exprMachine struct {
	evaluator
	code  []byte
	r     binread.Reader
	stack [maxExprStack]uint64
	depth int
	fault Fault
}

// evaluate runs an expression. One that finds a register starts with the CFA on its
// stack, and one that finds the CFA starts with nothing.
func (e *evaluator) evaluate(expr string, pushCFA bool) (uint64, Fault) {
	code := unsafe.Slice(unsafe.StringData(expr), len(expr)) // It is only read, so it need not be copied.
	m := exprMachine{evaluator: *e, code: code, r: binread.New(code)}
	if pushCFA {
		m.push(e.cfa)
	}
	for steps := 0; m.r.Len() > 0 && m.fault.Kind == OK; steps++ {
		if steps == maxExprSteps {
			return 0, malformed("a DWARF expression ran past the limit of 1000 steps")
		}
		m.execute(m.r.U8())
	}
	if m.r.Failed() {
		m.fail(malformed("a DWARF expression is cut short, or branches out of itself"))
	}
	v := m.pop()
	return v, m.fault
}

// fail records f, unless there has been a fault already. f may be of the kind OK.
func (m *exprMachine) fail(f Fault) {
	if m.fault.Kind == OK {
		m.fault = f
	}
}

func (m *exprMachine) push(v uint64) {
	if m.depth == maxExprStack {
		m.fail(malformed("a DWARF expression passed the limit of 64 values on its stack"))
		return
	}
	m.stack[m.depth] = v
	m.depth++
}

// peek returns the value n places below the top.
func (m *exprMachine) peek(n int) uint64 {
	if n >= m.depth {
		m.fail(malformed("a DWARF expression takes a value that is not on its stack"))
		return 0
	}
	return m.stack[m.depth-1-n]
}

func (m *exprMachine) pop() uint64 {
	v := m.peek(0)
	m.depth = max(m.depth-1, 0)
	return v
}

func (m *exprMachine) pushRegister(number uint64, offset int64) {
	// A number that is too large must not wrap round to that of a real register.
	v, fault := m.register(machine.Reg(min(number, math.MaxUint16)))
	m.fail(fault)
	m.push(v + uint64(offset))
}

func (m *exprMachine) deref(size uint8) {
	addr := m.pop()
	if size == 0 || size > 8 {
		m.fail(malformed("DW_OP_deref_size has a size that is not 1 to 8"))
		return
	}
	v, ok := m.mem.sized(addr, size)
	if !ok {
		m.fail(Fault{Kind: Unreadable, Addr: addr})
	}
	m.push(v)
}

// execute runs one operation, whose operands are next in m.r.
func (m *exprMachine) execute(op uint8) {
	if v, ok := constant(op, &m.r); ok {
		m.push(v)
		return
	}
	switch {
	case inFamily(op, opReg0):
		// DWARF does not allow this here, but libgcc takes it for the register's value.
		m.pushRegister(uint64(op-opReg0), 0)
		return
	case inFamily(op, opBreg0):
		m.pushRegister(uint64(op-opBreg0), m.r.SLEB())
		return
	}
	switch op {
	case opNop:
	case opRegx:
		m.pushRegister(m.r.ULEB(), 0)
	case opBregx:
		m.pushRegister(m.r.ULEB(), m.r.SLEB())
	case opDeref:
		m.deref(8)
	case opDerefSize:
		m.deref(m.r.U8())
	case opDup:
		m.push(m.peek(0))
	case opOver:
		m.push(m.peek(1))
	case opPick:
		m.push(m.peek(int(m.r.U8())))
	case opDrop:
		m.pop()
	case opSwap:
		a, b := m.pop(), m.pop()
		m.push(a)
		m.push(b)
	case opRot:
		a, b, c := m.pop(), m.pop(), m.pop()
		m.push(a)
		m.push(c)
		m.push(b)
	case opAbs:
		v := int64(m.pop())
		m.push(uint64(max(v, -v)))
	case opNeg:
		m.push(-m.pop())
	case opNot:
		m.push(^m.pop())
	case opPlusUconst:
		m.push(m.pop() + m.r.ULEB())
	case opSkip, opBra:
		m.branch(op)
	default:
		m.binary(op)
	}
}

// branch runs DW_OP_skip, or DW_OP_bra, which is taken unless it pops a zero.
func (m *exprMachine) branch(op uint8) {
	offset := int16(m.r.U16())
	if m.r.Failed() {
		return // A new reader would forget the failure.
	}
	if op == opBra {
		condition := m.pop()
		if condition == 0 {
			return
		}
	}
	m.r = binread.At(m.code, uint64(m.r.Pos()+int(offset)))
}

// constant returns the constant that op pushes, and reports whether it pushes one.
func constant(op uint8, r *binread.Reader) (uint64, bool) {
	switch op {
	case opConst1u:
		return uint64(r.U8()), true
	case opConst1s:
		return uint64(int8(r.U8())), true
	case opConst2u:
		return uint64(r.U16()), true
	case opConst2s:
		return uint64(int16(r.U16())), true
	case opConst4u:
		return uint64(r.U32()), true
	case opConst4s:
		return uint64(int32(r.U32())), true
	case opAddr, opConst8u, opConst8s:
		return r.U64(), true
	case opConstu:
		return r.ULEB(), true
	case opConsts:
		return uint64(r.SLEB()), true
	}
	return uint64(op - opLit0), inFamily(op, opLit0)
}

// binary replaces the top two values with the result of op. Division and
// comparison are signed (DWARF 5, 2.5.1.4 and 2.5.1.5).
func (m *exprMachine) binary(op uint8) {
	// The other operations in this range have been dealt with by execute.
	if op < opAnd || op > opNe {
		m.fail(malformed("a DWARF expression has an operation that call frame information may not use"))
		return
	}
	b, a := m.pop(), m.pop()
	if b == 0 && (op == opDiv || op == opMod) {
		m.fail(malformed("a DWARF expression divides by zero"))
		return
	}
	switch op {
	case opAnd:
		a &= b
	case opOr:
		a |= b
	case opXor:
		a ^= b
	case opPlus:
		a += b
	case opMinus:
		a -= b
	case opMul:
		a *= b
	case opDiv:
		a = uint64(int64(a) / int64(b))
	case opMod:
		a %= b
	case opShl:
		a <<= b
	case opShr:
		a >>= b
	case opShra:
		a = uint64(int64(a) >> b)
	default:
		a = compare(op, int64(a), int64(b))
	}
	m.push(a)
}

// compare returns 1 if the relation op holds between a and b, and else 0.
func compare(op uint8, a, b int64) uint64 {
	var holds bool
	switch op {
	case opEq:
		holds = a == b
	case opNe:
		holds = a != b
	case opLt:
		holds = a < b
	case opLe:
		holds = a <= b
	case opGt:
		holds = a > b
	case opGe:
		holds = a >= b
	}
	if holds {
		return 1
	}
	return 0
}
