package analysis

import (
	"math"
	"sort"
	"unsafe"

	"example.com/unspool/internal/effect"
	"example.com/unspool/internal/frame"
	"example.com/unspool/machine"
)

// A row is what is kept of a state: a rule, and enough to check a table's by.
type row struct {
	cfa, ret  frame.Loc
	link      frame.Loc     // the link register, in millicode
	preserved [12]frame.Loc // in the order of ISA.Preserved

	// Other ways to the CFA. Each is Lost if its register is known to be no way.
	bySP, byFP, byOther frame.Loc

	outermost, guessed bool
}

func (r *row) fill(rule *frame.Rule, isa *effect.ISA) {
	*rule = frame.Rule{CFA: r.cfa, Return: r.ret, Outermost: r.outermost}
	if isa.ReturnSlot == 0 {
		rule.Regs[isa.Link] = r.link
	}
	for i, reg := range isa.Preserved {
		rule.Regs[reg] = r.preserved[i]
	}
}

func loc(kind frame.Kind, r effect.Reg, offset int64) frame.Loc {
	if offset < math.MinInt32 || offset > math.MaxInt32 {
		return frame.Loc{Kind: frame.Lost}
	}
	return frame.Loc{Kind: kind, Reg: machine.Reg(r), Offset: int32(offset)}
}

// row returns false if s has lost track of the caller. variable says that the
// frame's size may differ from what s has seen.
func (s *state) row(variable bool) (row, bool) {
	if s.outermost {
		return row{outermost: true, guessed: s.guessed}, !s.guessed
	}
	r := row{bySP: s.cfaBy(s.isa.SP), byFP: s.cfaBy(s.isa.FP), ret: s.find(s.link), guessed: s.guessed}
	for _, set := range []frame.RegSet{s.kept &^ (1 << s.isa.FP), s.isa.Scratch} {
		for reg := range members(set) {
			if r.byOther.Kind != frame.RegPlus && s.fromCFA(s.regs[reg]) && !s.fromCFA(s.sp()) {
				r.byOther = s.cfaBy(reg)
			}
		}
	}
	fp, anchor := s.regs[s.isa.FP], s.anchorSlot.address()
	switch {
	case r.bySP.Kind == frame.RegPlus && !(variable && s.framed()):
		r.cfa = r.bySP
	case r.byFP.Kind == frame.RegPlus:
		r.cfa = r.byFP
	case anchor.known() && anchor.sameBase(fp) && s.anchor.off == 0:
		r.cfa = loc(frame.AtReg, s.isa.FP, anchor.off-fp.off)
	default:
		r.cfa = r.byOther
	}
	for i, reg := range s.isa.Preserved {
		if at := s.find(reg); at != loc(frame.RegPlus, reg, 0) {
			r.preserved[i] = at
		}
	}
	if s.link != s.isa.Link {
		r.link = s.find(s.isa.Link)
	}
	return r, r.cfa.Kind > frame.Lost && r.ret.Kind > frame.Lost && (r.bySP.Kind != frame.RegPlus || r.bySP.Offset >= 0)
}

func (s *state) cfaBy(r effect.Reg) frame.Loc {
	switch v := s.regs[r]; {
	case s.fromCFA(v):
		return loc(frame.RegPlus, r, -v.off)
	case v == original(r):
		return frame.Loc{Kind: frame.Lost}
	}
	return frame.Loc{}
}

// find says where the value that r had on entry is. A slot is preferred, as it
// outlives a call and needs no register that a sample may lack.
func (s *state) find(r effect.Reg) frame.Loc {
	at, sp := s.saved[r].address(), s.sp()
	holder, held := s.holder(r)
	switch {
	case held && at.sameBase(sp) && at.off < sp.off:
	case s.fromCFA(at):
		return loc(frame.AtCFA, 0, at.off)
	case at.known() && at.sameBase(s.regs[s.isa.FP]):
		return loc(frame.AtReg, s.isa.FP, at.off-s.regs[s.isa.FP].off)
	case at.known() && at.sameBase(sp):
		return loc(frame.AtReg, s.isa.SP, at.off-sp.off)
	}
	if held {
		return loc(frame.RegPlus, holder, 0)
	}
	return frame.Loc{Kind: frame.Lost}
}

// A table holds a unit's rows.
type table struct {
	rows   []row
	ranges []rowRange // in order; each lasts until the next
}

type rowRange struct {
	offset uint32
	row    int32 // or noRow
}

const noRow = -1

func (t *table) find(offset uint64) *row {
	i := sort.Search(len(t.ranges), func(i int) bool { return uint64(t.ranges[i].offset) > offset })
	if i == 0 || t.ranges[i-1].row == noRow {
		return nil
	}
	return &t.rows[t.ranges[i-1].row]
}

func (t *table) size() int64 {
	const overhead = 128
	return int64(overhead + cap(t.rows)*int(unsafe.Sizeof(row{})) + cap(t.ranges)*int(unsafe.Sizeof(rowRange{})))
}

// table interprets each block once more, from its final state.
func (u *unit) table() *table {
	t := &table{}
	if u.exhausted() { // a flood was cut short, so states may claim too much
		return t
	}
	ids, byOffset := map[row]int32{}, make([]int32, len(u.nodes)) // each id plus 1
	var last row
	id := int32(noRow)
	u.replay(func(n *node, s *state) {
		r, ok := u.rowOf(n, s)
		if !ok {
			return
		}
		if r != last || id == noRow {
			if id, ok = ids[r]; !ok {
				id = int32(len(t.rows))
				ids[r], t.rows = id, append(t.rows, r)
			}
			last = r
		}
		for offset := n.pc - u.Start; offset < min(n.next(), u.End)-u.Start; offset++ {
			byOffset[offset] = id + 1
		}
	})
	for offset, id := range byOffset {
		if offset == 0 || id != byOffset[offset-1] {
			t.ranges = append(t.ranges, rowRange{uint32(offset), id - 1})
		}
	}
	return t
}

func (u *unit) rowOf(n *node, s *state) (row, bool) {
	f := u.frames[u.frameKey(s.opened)]
	r, ok := s.row(f != nil && f.variable || u.src.Generated)
	ok = ok && !(r.guessed && u.src.Generated)
	if !ok && n.Flow == effect.Return && (n.Via == u.isa.Link || u.isa.ReturnSlot != 0) && !s.guessed {
		entry := entryState(u.isa) // however it got here, it is about to return
		return entry.row(false)
	}
	return r, ok
}

// replay visits each settled instruction with the state before it.
func (u *unit) replay(visit func(*node, *state)) {
	for _, n := range u.nodes {
		if n == nil || n.in == nil {
			continue
		}
		for s := *n.in; ; {
			visit(n, &s)
			if s.step(&n.Effect, n.pc); !u.passes(n, &s) || !u.holds(n.next()) {
				break
			}
			if n = u.nodeAt(n.next()); n.in != nil || !n.settled {
				break
			}
		}
	}
}

// passes is the part of transfer that concerns the next instruction.
func (u *unit) passes(n *node, s *state) bool {
	switch n.Flow {
	case effect.Branch:
		u.branch(s, &n.Effect, false, n.next())
	case effect.Call:
		s.called()
	case effect.Millicode:
		return u.millicode(s, &n.Effect, n.next())
	case effect.Syscall:
		return s.syscall()
	}
	return !n.Ends()
}
