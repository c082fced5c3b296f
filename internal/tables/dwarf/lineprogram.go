package dwarf

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"example.com/unspool/internal/base/binread"
)

// A lineMachine is the state machine of 6.2.2, less the registers that only a
// debugger needs.
type lineMachine struct {
	table *lineTable
	r     binread.Reader

	// These come from the header.
	minLength  uint64 // minimum_instruction_length
	lineBase   int8
	lineRange  uint8
	opcodeBase uint8
	operands   []byte // standard_opcode_lengths

	// These are the registers.
	addr      uint64
	row       row
	discarded bool // the address was set to code that the linker discarded

	// These are the output.
	rows  []packedRow
	start uint64 // the address of the sequence under way
	first int    // its first row; len(rows) if none is under way
}

// readHeader reads the header of 6.2.4 and leaves m.r at the program.
func (m *lineMachine) readHeader(offset uint64) error {
	l := m.table
	data, r, offsetSize, err := l.unit.file.line.contribution(offset)
	if err != nil {
		return err
	}
	if err := l.unit.file.table.countWork(8 * len(data)); err != nil {
		return err
	}
	l.data = data
	l.format = format{version: r.U16(), offsetSize: offsetSize, addrSize: l.unit.addrSize}
	if l.version < 2 || l.version > 5 {
		return fmt.Errorf("its version is %d, not 2 to 5", l.version)
	}
	if l.version == 5 {
		r.Skip(2) // address_size and segment_selector_size
	}
	headerLength := readUint(&r, offsetSize)
	m.r = r
	m.r.Skip(headerLength)
	m.minLength = uint64(r.U8())
	if l.version >= 4 {
		r.Skip(1) // maximum_operations_per_instruction, which is 1 on every target
	}
	r.Skip(1) // default_is_stmt
	m.lineBase = int8(r.U8())
	m.lineRange = r.U8()
	m.opcodeBase = r.U8()
	if m.lineRange == 0 || m.opcodeBase == 0 {
		return errors.New("its line range or opcode base is 0")
	}
	m.operands = r.Bytes(uint64(m.opcodeBase - 1))
	if err := l.readLists(&r); err != nil {
		return err
	}
	if r.Failed() || m.r.Failed() {
		return errTruncated
	}
	return nil
}

// runInto runs the program and returns its rows. Those of a large one are not
// grown and copied, since fresh memory costs as much as the running.
func (m *lineMachine) runInto(s *scratch) ([]packedRow, error) {
	const (
		large       = 64 << 10
		bytesPerRow = 5 // an estimate, for the first capacity
	)
	if m.r.Len() >= large {
		m.rows = make([]packedRow, 0, m.r.Len()/bytesPerRow)
		err := m.run()
		return m.rows, err
	}
	m.rows = slices.Grow(s.rows[:0], m.r.Len()/bytesPerRow)
	err := m.run()
	s.rows = m.rows
	return slices.Clone(m.rows), err
}

func (m *lineMachine) run() error {
	m.reset()
	for m.r.Len() > 0 {
		m.r.Skip(uint64(m.runFast(m.r.Rest())))
		if m.r.Len() > 0 {
			m.step()
		}
	}
	unfinishedSequence := m.first < len(m.rows)
	if m.r.Failed() || unfinishedSequence {
		return errTruncated
	}
	return nil
}

// These limits keep the 32-bit offset in runFast from overflowing.
const (
	maxFastBytes  = 1 << 12
	maxFastOffset = 1 << 31
)

// canRunFast reports whether the machine is in the middle of an ordinary
// sequence, where emit would have none of its special cases to handle.
func (m *lineMachine) canRunFast() bool {
	last := len(m.rows) - 1
	if m.discarded || last < m.first || !m.row.fitsPacked() {
		return false
	}
	offset := m.addr - m.start
	return uint64(m.rows[last].offset) <= offset && offset <= maxFastOffset
}

// runFast does what step does for the usual opcodes with one-byte operands. They
// are most of any program, and run much faster with the registers packed and in
// locals. It stops at any other opcode, and returns how many bytes it has run.
func (m *lineMachine) runFast(program []byte) int {
	if !m.canRunFast() {
		return 0
	}
	last := len(m.rows) - 1
	rows := m.rows[:cap(m.rows)]
	// A byte adds at most one row, so this also keeps the rows within their capacity.
	program = program[:min(len(program), maxFastBytes, len(rows)-last)]
	offset := uint32(m.addr - m.start)
	line := m.row.line
	rest := m.row.packed()
	pos := 0
run:
	for pos < len(program)-1 {
		op, operand := program[pos], program[pos+1]
		switch {
		case op >= m.opcodeBase: // a special opcode
			op -= m.opcodeBase
			offset += uint32(m.minLength) * uint32(op/m.lineRange)
			line += uint32(int32(m.lineBase) + int32(op%m.lineRange))
		case op == lnsSetColumn && operand < lebMore:
			rest = rest&^columnMask | uint32(operand)<<columnShift
			pos += 2
			continue
		case op == lnsNegateStmt:
			pos++
			continue
		case op == lnsAdvanceLine && operand < lebMore:
			line += uint32(int8(operand<<1) >> 1) // extends the sign of seven bits
			pos += 2
			continue
		case op == lnsCopy:
			// It only adds a row.
		case op == lnsConstAddPC:
			offset += uint32(m.minLength) * uint32((math.MaxUint8-m.opcodeBase)/m.lineRange)
			pos++
			continue
		case op == lnsSetFile && operand < lebMore:
			rest = rest&^fileMask | uint32(operand)
			pos += 2
			continue
		case op == extendedOpcode && setsSmallDiscriminator(program[pos:]):
			rest = rest&(fileMask|columnMask) | uint32(program[pos+3])<<discriminatorShift
			pos += 4
			continue
		default:
			break run
		}

		// A special opcode and DW_LNS_copy add a row, or replace the last if the
		// address is the same. Written so, it compiles without a branch.
		moved := 0
		if offset != rows[last].offset {
			moved = 1
		}
		last += moved
		rows[last] = packedRow{offset, line, rest}
		rest &= fileMask | columnMask // the discriminator ends with its row
		pos++
	}
	m.rows = rows[:last+1]
	m.addr = m.start + uint64(offset)
	m.row = m.table.unpack(packedRow{line: line, rest: rest})
	return pos
}

// setsSmallDiscriminator reports whether the extended opcode at the start of program
// is DW_LNE_set_discriminator with an operand of one byte.
func setsSmallDiscriminator(program []byte) bool {
	return len(program) >= 4 && program[1] == 2 && program[2] == lneSetDiscriminator && program[3] < lebMore
}

// step runs any one opcode (6.2.5.2).
func (m *lineMachine) step() {
	r := &m.r
	op := r.U8()
	if op >= m.opcodeBase {
		// A special opcode advances both the address and the line (6.2.5.1).
		op -= m.opcodeBase
		m.addr += m.minLength * uint64(op/m.lineRange)
		m.row.line += uint32(int32(m.lineBase) + int32(op%m.lineRange))
		m.emit()
		return
	}
	switch op {
	case extendedOpcode:
		m.extended()
	case lnsCopy:
		m.emit()
	case lnsAdvancePC:
		m.addr += m.minLength * r.ULEB()
	case lnsAdvanceLine:
		m.row.line += uint32(r.SLEB())
	case lnsSetFile:
		m.row.file = uint32(r.ULEB())
	case lnsSetColumn:
		m.row.column = uint32(r.ULEB())
	case lnsConstAddPC:
		m.addr += m.minLength * uint64((math.MaxUint8-m.opcodeBase)/m.lineRange)
	case lnsFixedAdvancePC:
		m.addr += uint64(r.U16())
	default:
		// The other opcodes set registers that are not kept here.
		for range m.operands[op-1] {
			r.ULEB()
		}
	}
}

// extended runs one opcode of 6.2.5.3.
func (m *lineMachine) extended() {
	length := m.r.ULEB()
	at := m.r.Pos()
	r := binread.New(m.r.Bytes(length))
	switch r.U8() {
	case lneEndSequence:
		m.endSequence(m.addr)
		m.reset()
	case lneSetAddress:
		m.addr = readUint(&r, uint8(min(r.Len(), 8)))
		m.discarded = !m.table.unit.file.table.isLive(m.addr, m.table.addrSize)
	case lneDefineFile:
		if m.table.version < 5 {
			m.table.files = append(m.table.files, fileEntry{offset: uint32(at + 1)})
		}
	case lneSetDiscriminator:
		m.row.discriminator = uint32(r.ULEB())
	}
}

// reset gives the registers the values with which a sequence starts (6.2.2).
func (m *lineMachine) reset() {
	m.addr = 0
	m.row = row{file: 1, line: 1}
	m.discarded = !m.table.unit.file.table.isLive(0, m.table.addrSize)
}

// emit adds a row. Of several at one address the last describes the instruction.
func (m *lineMachine) emit() {
	r := m.row
	m.row.discriminator = 0
	if m.discarded {
		return
	}
	n := len(m.rows)
	if n > m.first {
		last, offset := uint64(m.rows[n-1].offset), m.addr-m.start
		if offset < last || offset > math.MaxUint32 {
			// The standard forbids going back, and a packedRow cannot reach so far ahead.
			// A new sequence starts here, and the last row of the old one gets one byte.
			m.endSequence(m.start + last + 1)
		}
		if offset == last {
			n--
		}
	}
	if n == m.first {
		m.start = m.addr
	}
	m.rows = append(m.rows[:n], packedRow{uint32(m.addr - m.start), r.line, m.table.pack(r)})
}

// endSequence records the sequence under way, if there is one. Where end cannot
// be believed, its last row gets one byte.
func (m *lineMachine) endSequence(end uint64) {
	n := len(m.rows)
	if n == m.first {
		return
	}
	if m.discarded || end-m.start > math.MaxUint32 {
		end = m.start + uint64(m.rows[n-1].offset) + 1
	}
	if end > m.start {
		rows := rowRange{base: m.start, first: uint32(m.first), count: uint32(n - m.first), high: m.rows[n-1].offset}
		m.table.sequences = append(m.table.sequences, sequence{rows, end})
	}
	m.first = n
}
