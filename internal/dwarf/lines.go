package dwarf

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"example.com/unspool/internal/binread"
)

// A row is a place in the source. Line 0 means that the code has none.
type row struct{ file, line, column, discriminator uint32 }

// A sequence is contiguous code. Its rows are those from first to last.
type sequence struct {
	start, end  uint64
	first, last uint32
}

// A lineTable is the result of running a line program (6.2).
type lineTable struct {
	fileTable
	sequences []sequence
	index     index    // of sequences
	offsets   []uint32 // of each row's first address, from its sequence's start
	rows      []row
}

// find returns the row that covers addr, or nil.
func (l *lineTable) find(addr uint64) *row {
	if l == nil {
		return nil
	}
	id := l.index.find(addr)
	if id == none {
		return nil
	}
	s := &l.sequences[id]
	return &l.rows[int(s.first)+lastAtOrBelow(l.offsets[s.first:s.last+1], uint32(addr-s.start))]
}

// readLines returns nil if the unit has no line program or a damaged one.
func (u *unit) readLines(root *entry) (*lineTable, error) {
	if !root.has(atStmtList) {
		return nil, nil
	}
	t := u.file.table
	l := &lineTable{fileTable: fileTable{unit: u}}
	if root.has(atCompDir) {
		l.compDir = root.values[atCompDir]
	}
	m := lineMachine{table: l}
	offset := root.number(atStmtList)
	err := m.readHeader(offset)
	if err == nil {
		m.offsets, m.rows = t.scratch.offsets[:0], t.scratch.rows[:0]
		err = m.run()
		t.scratch.offsets, t.scratch.rows = m.offsets, m.rows
	}
	if err != nil {
		return nil, fmt.Errorf("line table at %#x: %w", offset, err)
	}
	l.offsets, l.rows = slices.Clone(m.offsets), slices.Clone(m.rows)
	spans := t.scratch.spans[:0]
	for i, s := range l.sequences {
		spans = append(spans, span{s.start, s.end, int32(i)})
	}
	l.index, t.scratch.spans = t.newIndex(spans, narrowest), spans
	t.keep(int(unsafe.Sizeof(*l)) + sizeOf(l.sequences) + sizeOf(l.offsets) + sizeOf(l.rows) + sizeOf(l.dirs) + sizeOf(l.files))
	return l, nil
}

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

	start   uint64 // of the sequence under way
	first   int    // its first row; len(rows) if none is under way
	offsets []uint32
	rows    []row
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

func (m *lineMachine) run() error {
	m.reset()
	r := &m.r
	for r.Len() > 0 && !r.Failed() {
		op := r.U8()
		if op >= m.opcodeBase { // 6.2.5.1
			op -= m.opcodeBase
			m.addr += m.minLength * uint64(op/m.lineRange)
			m.row.line += uint32(int32(m.lineBase) + int32(op%m.lineRange))
			m.emit()
			continue
		}
		switch op { // 6.2.5.2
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
		case lnsNegateStmt:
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
	if r.Failed() || m.first < len(m.rows) {
		return errTruncated
	}
	return nil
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
	if last := len(m.rows) - 1; last >= m.first {
		switch previous := m.start + uint64(m.offsets[last]); {
		case m.addr == previous:
			m.rows[last] = r
			return
		case m.addr < previous || m.addr-m.start > math.MaxUint32:
			// The standard forbids going back. Nothing says where the last row ends.
			m.endSequence(previous + 1)
		}
	}
	if m.first == len(m.rows) {
		m.start = m.addr
	}
	m.offsets, m.rows = append(m.offsets, uint32(m.addr-m.start)), append(m.rows, r)
}

func (m *lineMachine) endSequence(end uint64) {
	if m.first == len(m.rows) {
		return
	}
	if m.dead || end-m.start > math.MaxUint32 {
		end = m.start + uint64(m.offsets[len(m.offsets)-1]) + 1
	}
	if end > m.start {
		m.table.sequences = append(m.table.sequences, sequence{m.start, end, uint32(m.first), uint32(len(m.rows) - 1)})
	}
	m.first = len(m.rows)
}
