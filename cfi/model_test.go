package cfi_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/cfi"
	"example.com/unspool/machine"
)

// A modelRow is a row as DWARF 5, section 6.4.2, describes it.
type modelRow struct {
	Start, End uint64
	CFA        cfi.Rule
	Rules      map[machine.Reg]cfi.Rule
	offset     int64 // the last one given for the CFA
}

// A model writes a random program and keeps the table that it means.
type model struct {
	*rand.Rand
	program []byte
	rows    []modelRow // finished
	now     modelRow
	saved   []modelRow
}

var initialRules = map[machine.Reg]cfi.Rule{rip: {Kind: cfi.AtOffset, Offset: -8}}

func (r modelRow) clone() modelRow {
	r.Rules = maps.Clone(r.Rules)
	return r
}

func (m *model) emit(code byte, operands ...[]byte) {
	m.program = cat(m.program, op(code, operands...))
}

func (m *model) advance() {
	delta := m.Uint64N(60)
	switch m.IntN(5) {
	case 0:
		m.emit(0x40 | byte(delta))
	case 1:
		m.emit(0x02, []byte{byte(delta)})
	case 2:
		m.emit(0x03, u16(delta*100))
		delta *= 100
	case 3:
		m.emit(0x04, u32(delta))
	case 4:
		m.emit(0x01, u64(m.now.Start+delta))
	}
	if delta > 0 {
		m.now.End = m.now.Start + delta
		m.rows = append(m.rows, m.now.clone())
		m.now.Start = m.now.End
	}
}

func (m *model) defineCFA() {
	reg, n, expr := m.Uint64N(16), m.Int64N(400), []byte{0x77, byte(m.IntN(64))}
	now, byRegister := &m.now, true
	switch m.IntN(6) {
	case 0:
		m.emit(0x0c, uleb(reg), uleb(uint64(n)))
		now.offset = n
	case 1:
		m.emit(0x12, uleb(reg), sleb(-n))
		now.offset = 8 * n
	case 2:
		m.emit(0x0d, uleb(reg))
	case 3:
		m.emit(0x0e, uleb(uint64(n)))
		now.offset, reg, byRegister = n, uint64(now.CFA.Reg), now.CFA.Kind == cfi.ValueReg
	case 4:
		m.emit(0x13, sleb(n))
		now.offset, reg, byRegister = -8*n, uint64(now.CFA.Reg), now.CFA.Kind == cfi.ValueReg
	case 5:
		m.emit(0x0f, block(expr))
		now.CFA, byRegister = cfi.Rule{Kind: cfi.ValueExpr, Expr: expr}, false
	}
	if byRegister {
		now.CFA = cfi.Rule{Kind: cfi.ValueReg, Reg: machine.Reg(reg), Offset: now.offset}
	}
}

func (m *model) defineRegister() {
	reg, n, expr := 10+m.Uint64N(8), m.Int64N(400), []byte{0x30 + byte(m.IntN(32))}
	choice := m.IntN(13)
	if choice > 1 && m.IntN(4) == 0 {
		reg += 200 // only the extended forms reach these
	}
	r, un := uleb(reg), uleb(uint64(n))
	initial := initialRules[machine.Reg(reg)]
	c := []struct {
		code []byte
		rule cfi.Rule
	}{
		{op(0x80|byte(reg), un), cfi.Rule{Kind: cfi.AtOffset, Offset: -8 * n}},
		{op(0xc0 | byte(reg)), initial},
		{op(0x05, r, un), cfi.Rule{Kind: cfi.AtOffset, Offset: -8 * n}},
		{op(0x11, r, sleb(-n)), cfi.Rule{Kind: cfi.AtOffset, Offset: 8 * n}},
		{op(0x2f, r, un), cfi.Rule{Kind: cfi.AtOffset, Offset: 8 * n}},
		{op(0x14, r, un), cfi.Rule{Kind: cfi.ValueOffset, Offset: -8 * n}},
		{op(0x15, r, sleb(-n)), cfi.Rule{Kind: cfi.ValueOffset, Offset: 8 * n}},
		{op(0x06, r), initial},
		{op(0x07, r), cfi.Rule{Kind: cfi.Undefined}},
		{op(0x08, r), cfi.Rule{Kind: cfi.Same}},
		{op(0x09, r, un), cfi.Rule{Kind: cfi.ValueReg, Reg: machine.Reg(n)}},
		{op(0x10, r, block(expr)), cfi.Rule{Kind: cfi.AtExpr, Expr: expr}},
		{op(0x16, r, block(expr)), cfi.Rule{Kind: cfi.ValueExpr, Expr: expr}},
	}[choice]
	m.program = cat(m.program, c.code)
	m.now.Rules[machine.Reg(reg)] = c.rule
	if c.rule.Kind == cfi.Unspecified {
		delete(m.now.Rules, machine.Reg(reg))
	}
}

func (m *model) step() {
	switch n := m.IntN(12); {
	case n < 3:
		m.advance()
	case n < 5:
		m.defineCFA()
	case n < 9:
		m.defineRegister()
	case n == 9:
		m.emit(0x0a)
		m.saved = append(m.saved, m.now.clone())
	case n == 10 && len(m.saved) > 0:
		m.emit(0x0b)
		last, start := len(m.saved)-1, m.now.Start
		m.now, m.saved = m.saved[last], m.saved[:last]
		m.now.Start = start
	default: // DW_CFA_GNU_args_size and DW_CFA_nop
		m.emit(0x2e, uleb(m.Uint64N(300)), op(0x00))
	}
}

func TestProgramsAgainstModel(t *testing.T) {
	observe := func(r *cfi.Row) modelRow {
		return modelRow{Start: r.Start, End: r.End, CFA: r.CFA, Rules: maps.Collect(r.Rules())}
	}
	same := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".offset" }, cmp.Ignore())
	var reused cfi.Row
	for seed := range uint64(100) {
		m := model{Rand: rand.New(rand.NewPCG(seed, 1))}
		m.now = modelRow{Start: funcStart, CFA: cfi.Rule{Kind: cfi.ValueReg, Reg: rsp, Offset: 8}, Rules: maps.Clone(initialRules), offset: 8}
		for range 60 {
			m.step()
		}
		m.now.End = funcStart + funcSize
		want, table := append(m.rows, m.now), function(m.program)

		var got, looked []modelRow
		for row, err := range table.Rows() {
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			got = append(got, observe(row))
		}
		for _, w := range want {
			if err := table.Row(&reused, w.Start+m.Uint64N(w.End-w.Start)); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			looked = append(looked, observe(&reused))
		}
		if diff := cmp.Diff(want, got, same) + cmp.Diff(want, looked, same); diff != "" {
			t.Fatalf("seed %d (-model +table):\n%s", seed, diff)
		}
	}
}
