package dwarf

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// A lineModel writes a random line program, and keeps the rows that it means.
type lineModel struct {
	rng     *rand.Rand
	header  lineHeader
	program []byte
	addr    uint64
	row     row
	rows    []modelRow
}

type modelRow struct {
	addr uint64
	row
	end bool
}

func (m *lineModel) emit() {
	m.rows = append(m.rows, modelRow{addr: m.addr, row: m.row})
	m.row.discriminator = 0
}

func (m *lineModel) write(parts ...[]byte) { m.program = append(m.program, cat(parts...)...) }

// number is small more often than not.
func (m *lineModel) number(bits int) uint64 { return m.rng.Uint64N(2 << m.rng.IntN(bits)) }

func (m *lineModel) step() {
	h := &m.header
	unit := uint64(h.minLength)
	switch m.rng.IntN(14) {
	case 0:
		m.write(u8(1))
		m.emit()
	case 1:
		n := m.number(8)
		m.write(u8(2), uleb(n))
		m.addr += n * unit
	case 2:
		line := uint32(m.number(20))
		m.write(u8(3), sleb(int64(int32(line-m.row.line))))
		m.row.line = line
	case 3:
		m.row.file = 1 + uint32(m.rng.IntN(len(h.files)-1))
		m.write(u8(4), uleb(uint64(m.row.file)))
	case 4:
		m.row.column = uint32(m.number(16))
		m.write(u8(5), uleb(uint64(m.row.column)))
	case 5:
		m.write(u8(8))
		m.addr += unit * uint64((255-h.opcodeBase)/h.lineRange)
	case 6:
		n := m.number(8)
		m.write(u8(9), u16(uint16(n)))
		m.addr += n
	case 7:
		m.row.discriminator = uint32(m.number(31))
		n := uleb(uint64(m.row.discriminator))
		m.write(u8(0, byte(1+len(n)), 4), n)
	case 8: // opcodes that change nothing here
		ignored := [][]byte{u8(6), u8(7), u8(0, 3, 0x80, 1, 2), u8(10), u8(11), u8(12, 3), u8(13, 0x81, 1, 5)}
		m.write(ignored[m.rng.IntN(int(h.opcodeBase)-7)])
	case 9:
		m.addr += m.number(6)
		m.write(setAddress(m.addr))
	default:
		n := m.rng.IntN(256 - int(h.opcodeBase))
		m.write(u8(h.opcodeBase + byte(n)))
		m.addr += unit * uint64(n/int(h.lineRange))
		m.row.line += uint32(int(h.lineBase) + n%int(h.lineRange))
		m.emit()
	}
}

func (m *lineModel) sequence(start uint64) {
	m.addr, m.row = start, row{file: 1, line: 1}
	m.write(setAddress(start))
	for range m.rng.IntN(60) {
		m.step()
	}
	m.write(endSequence)
	m.rows = append(m.rows, modelRow{addr: m.addr, end: true})
}

// at is the definition of a lookup: the row that the next one follows past addr.
func (m *lineModel) at(addr uint64) (row, bool) {
	for i, r := range m.rows {
		if !r.end && r.addr <= addr && addr < m.rows[i+1].addr {
			return r.row, true
		}
	}
	return row{}, false
}

func TestLineProgramsAgainstModel(t *testing.T) {
	const spacing = 1 << 20
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		m := lineModel{rng: rng, header: lineHeader{
			version: uint16(2 + rng.IntN(4)), minLength: 1 << rng.IntN(3), lineBase: int8(-rng.IntN(8)),
			lineRange: byte(1 + rng.IntN(20)), opcodeBase: []byte{10, 13, 14}[rng.IntN(3)], dirs: []string{"/"},
		}}
		files := 2 + rng.IntN(6)
		if seed%100 == 0 {
			files = 2 << fileBits
		}
		for i := range files {
			m.header.files = append(m.header.files, lineFile{name: fmt.Sprint("/", i)})
		}
		var functions []*die
		for _, i := range rng.Perm(1 + rng.IntN(20)) {
			start := uint64(1+i) * spacing
			m.sequence(start)
			functions = append(functions, function(code(start+m.number(6), m.number(10), name("f"))))
		}
		s := sections{}
		s.addUnit(4, compileUnit(code(spacing, 20*spacing, linesAt(s.addLines(m.header, m.program))), functions...))
		table := newTable(s)
		for _, r := range m.rows {
			for _, addr := range []uint64{r.addr - 1, r.addr, r.addr + 1} {
				var got, want Frame
				if r, ok := m.at(addr); ok {
					want = Frame{File: fmt.Sprint("/", r.file), Line: r.line, Column: r.column, Discriminator: r.discriminator}
				}
				err := table.Lookup(addr, func(f Frame) { got = f })
				got.Function, got.Start = nil, 0
				if got != want || err != nil {
					t.Fatalf("seed %d, %#x: got %+v, %v; want %+v", seed, addr, got, err, want)
				}
			}
		}
	}
}

func TestPaths(t *testing.T) {
	compDir := attr{name: 0x1b, form: 0x08, value: str("./build")}
	for _, version := range []uint16{3, 5} {
		for file, want := range map[lineFile]string{
			{"a.c", 0}:      "./build/a.c",
			{"a.c", 1}:      "./build/../src/a.c",
			{"sys/a.h", 2}:  "/usr/include/sys/a.h",
			{"/abs/a.c", 1}: "/abs/a.c",
			{`C:\a.c`, 1}:   `C:\a.c`,
		} {
			h := plainHeader("")
			h.version, h.dirs, h.files[1] = version, []string{"./build", "../src", "/usr/include/"}, file
			s := sections{}
			s.addUnit(4, compileUnit(code(0x1000, 4, compDir, linesAt(s.addLines(h, oneRow(0x1000, 4, 7))))))
			wantChains(t, newTable(s), map[uint64]string{0x1000: "? " + want + ":7"})
		}
	}
}

func TestFileDefinedInTheProgram(t *testing.T) {
	s := sections{}
	program := cat(u8(0, 8, 3), str("b.y"), u8(0, 0, 0), u8(4, 2), oneRow(0x1000, 4, 7))
	s.addUnit(4, compileUnit(code(0x1000, 4, linesAt(s.addLines(plainHeader("a.c"), program)))))
	wantChains(t, newTable(s), map[uint64]string{0x1000: "? b.y:7"})
}
