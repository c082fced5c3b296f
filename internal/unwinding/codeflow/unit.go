package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
)

// A node is one instruction of a unit.
type node struct {
	insn.Effect
	pc uint64

	jumped   bool // to, from within the unit
	far      bool // jumped to from outside it
	entry    bool // has been taken for a function's first instruction
	inferred bool // a state has been, or could not be
	marks
}

// marks is what floods write on a node, and a failed one takes back.
type marks struct {
	settled bool
	opened  uint64 // the frame, as in state
	in      *state // before a leader
	out     *state // after a call, an indirect jump or a jump out of the unit
}

func (n *node) next() uint64 { return n.pc + uint64(n.Size) }

// A unit is a stretch of code under analysis.
type unit struct {
	reader
	Bounds
	code   []byte
	nodes  []*node // by offset
	swept  []*node // the instructions met in decoding from end to end
	unused []node

	// shallow marks a unit analysed only for the states in which it jumps out. It
	// asks nothing of other units in turn.
	shallow   bool
	breaksABI bool // a function, once entered, does what none should
	unproven  bool // a function, once entered, is not seen to return
	linked    bool // nodes are marked far

	verdicts  map[uint64]verdict
	frames    map[uint64]*frameSites
	waiting   []*node         // calls after which control may or may not go on
	postponed []*node         // until a later round
	asked     map[Bounds]bool // for the state of a jump
	flood     flood
}

func (a *Analyzer) newUnit(b Bounds, work *int, shallow bool) *unit {
	u := &unit{
		Bounds:   b,
		code:     a.codeAt(b.Start),
		nodes:    make([]*node, b.End-b.Start),
		shallow:  shallow,
		verdicts: map[uint64]verdict{},
		asked:    map[Bounds]bool{},
		frames:   map[uint64]*frameSites{},
	}
	u.reader = reader{Analyzer: a, work: work, unit: u}
	u.sweep()
	u.placeStartUp()
	return u
}

// analyse settles as much of a unit as it can. The index takes long to build, so
// it is left out where the unit makes sense alone.
func (a *Analyzer) analyse(b Bounds, work *int, shallow bool) *unit {
	u := a.newUnit(b, work, shallow)
	switch {
	case b.Closed, b.Whole && b.Named && (u.swept[0].settled || u.verdictAt(b.Start) >= likelyEntry):
	case b.Whole && b.Named && a.foreign().reader().probe(b.Start) == isEntry:
	case b.small() && u.place(provenOnly) && !u.unproven:
		return u
	default:
		if b.small() {
			u = a.newUnit(b, work, shallow)
		}
		u.link()
	}
	for r := provenOnly; r < numRounds && !u.place(r); r++ {
	}
	return u
}

func (u *unit) holds(pc uint64) bool { return pc-u.Start < u.End-u.Start }

func (u *unit) exhausted() bool { return *u.work <= 0 }

// nodeAt decodes an instruction of the unit, once.
func (u *unit) nodeAt(pc uint64) *node {
	offset := pc - u.Start
	if u.nodes[offset] == nil {
		if len(u.unused) == 0 {
			u.unused = make([]node, min(len(u.nodes)/4+1, 256))
		}
		n := &u.unused[0]
		u.isa.Decode(&n.Effect, u.code[offset:], pc)
		n.pc, u.nodes[offset], u.unused = pc, n, u.unused[1:]
	}
	return u.nodes[offset]
}

func (u *unit) sweep() {
	for pc := u.Start; u.holds(pc); *u.work-- {
		n := u.nodeAt(pc)
		u.swept = append(u.swept, n)
		if n.JumpsDirectly() && u.holds(n.Target) {
			target := u.nodeAt(n.Target)
			target.jumped = true
		}
		pc = n.next()
	}
}

// link marks the nodes that other units jump to.
func (u *unit) link() {
	u.linked = true
	for _, j := range u.indexed().jumpsInto(u.Start, u.End) {
		if !u.holds(j.from) {
			u.nodeAt(j.to).far = true
		}
	}
}

func (u *unit) verdictAt(pc uint64) verdict {
	v, ok := u.verdicts[pc]
	if !ok {
		v = u.probe(pc)
		u.verdicts[pc] = v
	}
	return v
}

// skipPadding returns the first instruction from pc on that is not mere padding,
// or nil at the end of the unit.
func (u *unit) skipPadding(pc uint64) *node {
	for ; u.holds(pc); *u.work-- {
		n := u.nodeAt(pc)
		if !n.Padding || n.jumped || n.far {
			return n
		}
		pc = n.next()
	}
	return nil
}

// A likelihood is whether control goes on after a call.
type likelihood uint8

const (
	never   likelihood = iota // what follows is another function
	perhaps                   // what follows has some other reason to be there
	surely
)

// sequel judges whether a call returns to pc. The callee need not be known: the
// code that follows tells.
func (u *unit) sequel(pc uint64) likelihood {
	n := u.skipPadding(pc)
	if n == nil {
		return never
	}
	switch v := u.verdictAt(n.pc); {
	case v == isEntry, v == likelyEntry && !u.Whole:
		return never
	case n.pc != pc, n.jumped, n.far, v == likelyEntry:
		return perhaps
	}
	return surely
}
