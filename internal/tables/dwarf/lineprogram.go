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

	minLength  uint64 // of an instruction
	lineBase   int8
	lineRange  uint8
	opcodeBase uint8
	operands   []byte // how many each standard opcode has

	addr uint64
	row  row
	dead bool // the address was set to discarded code

	start uint64 // of the sequence under way
	first int    // its first row; len(rows) if none is under way
	rows  []packedRow
}

// readHeader reads the header of 6.2.4 and leaves m.r at the program.
func (m *lineMachine) readHeader(offset uint64) error {
	l := m.table
	data, r, offsetSize, err := l.unit.file.line.contribution(offset)
	if err != nil {
		return err
	}
	if err := l.unit.file.table.spend(8 * len(data)); err != nil {
		return err
	}
	l.data, l.format = data, format{r.U16(), offsetSize, l.unit.addrSize}
	if l.version < 2 || l.version > 5 {
		return fmt.Errorf("its version is %d, not 2 to 5", l.version)
	}
	if l.version == 5 {
		r.Skip(2) // the sizes of an address and a segment selector
	}
	headerLength := sized(&r, offsetSize)
	m.r = r
	m.r.Skip(headerLength)
	m.minLength = uint64(r.U8())
	if l.version >= 4 {
		r.Skip(1) // operations in an instruction: 1 on every target
	}
	r.Skip(1) // default_is_stmt
	m.lineBase, m.lineRange, m.opcodeBase = int8(r.U8()), r.U8(), r.U8()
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
	const large, bytesPerRow = 64 << 10, 5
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
		m.r.Skip(uint64(m.runShort(m.r.Rest())))
		if m.r.Len() > 0 {
			m.step()
		}
	}
	if m.r.Failed() || m.first < len(m.rows) {
		return errTruncated
	}
	return nil
}

// runShort is step for the usual opcodes with one-byte operands, in the middle
// of a sequence whose rows pack. That is most of any program, and it is much
// faster with the registers in locals. It returns the bytes it has run.
func (m *lineMachine) runShort(program []byte) int {
	const maxRun, maxOffset = 1 << 12, 1 << 31 // so that the offset cannot overflow
	last, r := len(m.rows)-1, &m.row
	if m.dead || last < m.first || !r.packs() || m.addr-m.start > maxOffset || m.addr-m.start < uint64(m.rows[last].offset) {
		return 0
	}
	rows := m.rows[:cap(m.rows)]
	program = program[:min(len(program), maxRun, len(rows)-last)] // and that the rows fit
	offset, line, rest := uint32(m.addr-m.start), r.line, r.packed()
	pos := 0
	for pos < len(program)-1 {
		op, operand := program[pos], program[pos+1]
		if op >= m.opcodeBase {
			op -= m.opcodeBase
			offset += uint32(m.minLength) * uint32(op/m.lineRange)
			line += uint32(int32(m.lineBase) + int32(op%m.lineRange))
		} else if op == lnsSetColumn && operand < 0x80 {
			rest = rest&^((1<<columnBits-1)<<fileBits) | uint32(operand)<<fileBits
			pos += 2
			continue
		} else if op == lnsNegateStmt {
			pos++
			continue
		} else if op == lnsAdvanceLine && operand < 0x80 {
			line += uint32(int8(operand<<1) >> 1)
			pos += 2
			continue
		} else if op != lnsCopy {
			break
		}
		moved := 0
		if offset != rows[last].offset {
			moved = 1
		}
		last += moved
		rows[last] = packedRow{offset, line, rest}
		rest &= 1<<(fileBits+columnBits) - 1 // the discriminator ends with its row
		pos++
	}
	m.rows, m.addr, m.row = rows[:last+1], m.start+uint64(offset), m.table.unpack(packedRow{0, line, rest})
	return pos
}

// step runs any one opcode (6.2.5.2).
func (m *lineMachine) step() {
	r := &m.r
	op := r.U8()
	if op >= m.opcodeBase {
		op -= m.opcodeBase // 6.2.5.1
		m.addr += m.minLength * uint64(op/m.lineRange)
		m.row.line += uint32(int32(m.lineBase) + int32(op%m.lineRange))
		m.emit()
		return
	}
	switch op {
	case 0:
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
		m.addr = sized(&r, uint8(min(r.Len(), 8)))
		m.dead = !m.table.unit.file.table.isLive(m.addr, m.table.addrSize)
	case lneDefineFile:
		if m.table.version < 5 {
			m.table.files = append(m.table.files, fileEntry{offset: uint32(at + 1)})
		}
	case lneSetDiscriminator:
		m.row.discriminator = uint32(r.ULEB())
	}
}

func (m *lineMachine) reset() {
	m.addr, m.row = 0, row{file: 1, line: 1}
	m.dead = !m.table.unit.file.table.isLive(0, m.table.addrSize)
}

// emit adds a row. Of several at one address the last describes the instruction.
func (m *lineMachine) emit() {
	r := m.row
	m.row.discriminator = 0
	if m.dead {
		return
	}
	n := len(m.rows)
	if n > m.first {
		last, offset := uint64(m.rows[n-1].offset), m.addr-m.start
		if offset < last || offset > math.MaxUint32 {
			// The standard forbids going back. Nothing says where the last row ends.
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

func (m *lineMachine) endSequence(end uint64) {
	n := len(m.rows)
	if n == m.first {
		return
	}
	if m.dead || end-m.start > math.MaxUint32 {
		end = m.start + uint64(m.rows[n-1].offset) + 1
	}
	if end > m.start {
		m.table.sequences = append(m.table.sequences, sequence{rowRange{m.start, uint32(m.first), uint32(n - m.first)}, end})
	}
	m.first = n
}
