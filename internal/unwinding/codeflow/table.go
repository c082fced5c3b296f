package codeflow

import (
	"slices"
	"sort"
	"unsafe"

	"example.com/unspool/internal/unwinding/insn"
)

// A table holds a unit's rows.
type table struct {
	rows     []row
	ranges   []rowRange // in order; each lasts until the next
	fallback *table     // for what this one declines; may be nil
}

type rowRange struct {
	offset uint32
	row    int32 // or noRow
}

const noRow = -1

// find returns the row at an offset. Where the function has made a frame record
// that the ABI's reading has lost sight of, the fallback is right.
func (t *table) find(offset uint64) *row {
	r := t.own(offset)
	if t.fallback == nil {
		return r
	}
	other := t.fallback.own(offset)
	if r == nil || other != nil && other.cfa == other.byFP && r.byFP != other.byFP {
		return other
	}
	return r
}

func (t *table) own(offset uint64) *row {
	i := sort.Search(len(t.ranges), func(i int) bool { return uint64(t.ranges[i].offset) > offset })
	if i == 0 || t.ranges[i-1].row == noRow {
		return nil
	}
	return &t.rows[t.ranges[i-1].row]
}

func (t *table) size() int64 {
	const overhead = 128
	if t == nil {
		return 0
	}
	return t.fallback.size() + int64(overhead+cap(t.rows)*int(unsafe.Sizeof(row{}))+cap(t.ranges)*int(unsafe.Sizeof(rowRange{})))
}

// table interprets each block once more, from its final state.
func (u *unit) table() *table {
	t := &table{}
	if u.exhausted() { // a flood was cut short, so states may claim too much
		return t
	}
	ids, byOffset := map[row]int32{}, make([]int32, len(u.nodes)) // each id plus 1
	paint := func(n *node, v int32) {
		for offset := n.pc - u.Start; offset < min(n.next(), u.End)-u.Start; offset++ {
			byOffset[offset] = v
		}
	}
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
		paint(n, id+1)
	})
	// Nops that are first in a function look like padding before it.
	for _, n := range slices.Backward(u.swept) {
		if !n.settled && n.Padding && n.Flow == insn.Next && u.holds(n.next()) {
			paint(n, byOffset[n.next()-u.Start])
		}
	}
	for offset, id := range byOffset {
		if offset == 0 || id != byOffset[offset-1] {
			t.ranges = append(t.ranges, rowRange{uint32(offset), id - 1})
		}
	}
	return t
}

func (u *unit) rowOf(n *node, s *state) (row, bool) {
	if n.Flow == insn.Call && !s.saved[s.link].known() {
		// The rule serves the callee's return too, when the link register is spent.
		calling := *s
		if calling.called(); calling.holds(s.link) {
			s = &calling
		}
	}
	f := u.frames[u.frameKey(s.opened)]
	// On x86-64 a callee that is not C's may pop its arguments.
	r, ok := s.row(f != nil && f.variable || u.src.Generated || u.isa.ReturnSlot != 0)
	if r.guessed && u.src.Generated && u.Whole && s.opened == 0 {
		return row{}, false // with so few registers to lose, it was hardly tested
	}
	if !ok && n.Flow == insn.Return && (n.Via == u.isa.Link || u.isa.ReturnSlot != 0) && !s.guessed {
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
	case insn.Branch:
		u.branch(s, &n.Effect, false, n.next())
	case insn.Call:
		s.called()
	case insn.Millicode:
		return u.millicode(s, &n.Effect, n.next())
	case insn.Syscall:
		return s.syscall()
	}
	return !n.Ends()
}
