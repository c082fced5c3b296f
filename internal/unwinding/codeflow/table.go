package codeflow

import (
	"slices"
	"sort"
	"unsafe"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// A table holds a unit's rows, and is all that is kept of its analysis.
type table struct {
	rows    []row
	ranges  []rowRange // in order; each lasts until the next
	foreign *table     // the unit as read without the ABI, or nil; see foreign.go
}

type rowRange struct {
	offset uint32
	row    rowID
}

// A rowID is an index in table.rows, plus 1.
type rowID int32

const noRow rowID = 0

// find returns the row at an offset in the unit, or nil.
func (t *table) find(offset uint64) *row {
	r := t.findOwn(offset)
	if t.foreign == nil {
		return r
	}
	foreign := t.foreign.findOwn(offset)
	if r == nil {
		return foreign
	}
	// Where the function has made a frame record that the ABI's reading has lost
	// sight of, the foreign reading is right.
	if foreign != nil && foreign.cfa == foreign.byFP && r.byFP != foreign.byFP {
		return foreign
	}
	return r
}

func (t *table) findOwn(offset uint64) *row {
	next := sort.Search(len(t.ranges), func(i int) bool { return uint64(t.ranges[i].offset) > offset })
	if next == 0 || t.ranges[next-1].row == noRow {
		return nil
	}
	return &t.rows[t.ranges[next-1].row-1]
}

// size returns about how many bytes t takes.
func (t *table) size() int64 {
	const overhead = 128
	if t == nil {
		return 0
	}
	rows := cap(t.rows) * int(unsafe.Sizeof(row{}))
	ranges := cap(t.ranges) * int(unsafe.Sizeof(rowRange{}))
	return int64(overhead+rows+ranges) + t.foreign.size()
}

// table interprets each block once more, from its final state, and keeps the rows.
func (u *unit) table() *table {
	t := &table{}
	rowOfByte := make([]rowID, len(u.byOffset))
	assign := func(n *node, id rowID) {
		// Where instructions overlap, each keeps at least its first byte.
		for offset := n.pc - u.Start; offset < min(n.next(), u.End)-u.Start; offset++ {
			if other := u.byOffset[offset]; other == n || other == nil || !other.settled {
				rowOfByte[offset] = id
			}
		}
	}

	ids := map[row]rowID{}
	id := noRow // the previous instruction's, which most share
	add := func(n *node, r row) {
		if id == noRow || r != t.rows[id-1] {
			id = ids[r]
		}
		if id == noRow {
			t.rows = append(t.rows, r)
			id = rowID(len(t.rows))
			ids[r] = id
		}
		assign(n, id)
	}
	u.replay(func(n *node, s *state) {
		if r, ok := u.rowOf(n, s); ok {
			add(n, r)
		}
	})

	u.fillLoopEnds(t, rowOfByte, assign)

	// Nops that are first in a function look like padding before it, and so were not
	// settled. Nor were those through which one function falls into the next. They
	// have the rule of what follows.
	for _, n := range slices.Backward(u.listing) {
		isNop := n.Padding && n.Flow == insn.Next
		switch {
		case !isNop || n.settled:
		case u.holds(n.next()):
			assign(n, rowOfByte[n.next()-u.Start])
		case u.isPaddingBeforeFunction():
			entry := entryState(u.arch)
			r, _ := entry.row(false)
			add(n, r)
		}
	}

	for offset, id := range rowOfByte {
		if offset == 0 || id != rowOfByte[offset-1] {
			t.ranges = append(t.ranges, rowRange{uint32(offset), id})
		}
	}
	return t
}

// fillLoopEnds gives a rule to the instructions that have lost the anchor and only
// go back to a loop's head, which has it. See rebasedOn.
func (u *unit) fillLoopEnds(t *table, rowOfByte []rowID, assign func(*node, rowID)) {
	head := noRow
	for _, n := range slices.Backward(u.listing) {
		if !n.settled || rowOfByte[n.pc-u.Start] != noRow {
			head = noRow
			continue
		}
		switch {
		case n.JumpsDirectly() && n.Target <= n.pc && u.holds(n.Target):
			head = rowOfByte[n.Target-u.Start]
		case n.Flow != insn.Next || n.Writes().Has(machine.Reg(u.arch.SP)):
			head = noRow
		}
		if head != noRow && t.rows[head-1].restsOnAnchor(u.arch) {
			assign(n, head)
		}
	}
}

// isPaddingBeforeFunction reports whether u holds only padding, and a function could
// begin at its end. glibc's __memmove_chk runs through such a gap into memmove.
func (u *unit) isPaddingBeforeFunction() bool {
	return u.skipFiller(u.Start) == nil && u.probe(u.End) != notEntry
}

// rowOf returns the row for n, which is reached in state s.
func (u *unit) rowOf(n *node, s *state) (row, bool) {
	// Generated code has so few registers to lose that a guess was hardly tested.
	if s.guessed && u.src.Generated && u.Whole && s.frame == noFrame {
		return row{}, false
	}
	if n.Flow == insn.Call {
		s = u.duringCall(n, s)
	}
	preferFP := u.arch.calleeMayPop || u.src.Generated || u.hasVariableSize(s.frame)
	r, ok := s.row(preferFP)
	// However control got to a return, the return address is where it is on entry.
	if !ok && !s.guessed && u.isPlainReturn(n) {
		entry := entryState(u.arch)
		return entry.row(false)
	}
	return r, ok
}

// duringCall returns the state to make a call's rule from. That rule also serves
// while the callee runs, so it should rest on no register that the callee overwrites.
func (u *unit) duringCall(call *node, s *state) *state {
	if s.saved[s.link].known() && s.fromCFA(s.sp()) {
		return s
	}
	inCallee := *s
	u.call(&inCallee, &call.Effect, call.next())
	if inCallee.saved[s.link].known() || inCallee.inRegister(s.link) {
		return &inCallee
	}
	return s
}

// isPlainReturn reports whether n returns to where a call leaves its return address.
func (u *unit) isPlainReturn(n *node) bool {
	return n.Flow == insn.Return && (!u.arch.hasLinkRegister || n.Via == u.arch.Link)
}

// replay visits each settled instruction with the state before it.
func (u *unit) replay(visit func(*node, *state)) {
	for _, n := range u.byOffset {
		if n != nil && n.in != nil {
			u.replayBlock(n, visit)
		}
	}
}

func (u *unit) replayBlock(n *node, visit func(*node, *state)) {
	s := *n.in
	for {
		visit(n, &s)
		s.step(&n.Effect, n.pc)
		if !u.replayTransfer(n, &s) || !u.holds(n.next()) {
			return
		}
		n = u.nodeAt(n.next())
		if n.in != nil || !n.settled {
			return
		}
	}
}

// replayTransfer is the part of followTransfer that concerns the next instruction.
func (u *unit) replayTransfer(n *node, s *state) bool {
	switch n.Flow {
	case insn.Branch:
		u.branch(s, &n.Effect, false, n.next())
	case insn.Call:
		u.call(s, &n.Effect, n.next())
	case insn.Millicode:
		return u.runMillicode(s, &n.Effect, n.next())
	case insn.Syscall:
		return s.applySyscall()
	}
	return !n.Ends()
}
