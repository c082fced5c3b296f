package codeflow

import "example.com/unspool/internal/unwinding/insn"

// A node is one instruction of a unit.
type node struct {
	insn.Effect
	pc uint64

	localJumpTarget    bool // a direct jump or branch in this unit goes here
	externalJumpTarget bool // one in another unit does; set only if the unit has the jump index
	localCallTarget    bool // a direct call in this unit goes here
	laterJumpTarget    bool // a later function jumps here: one that begins at a localCallTarget
	isEntry            bool // the analysis has taken this for a function's first instruction
	inferTried         bool // infer has run from here, with or without success
	triedAsNoReturn    bool // findNoReturn has tried this call
	noReturn           bool // it has found that a case or a function follows
	excused            bool // it has refuted a state that was kept all the same
	findings
}

// findings is what a trial writes on a node, and takes back if it fails. States
// are large, so only some nodes keep one. The others' are computed again when needed.
type findings struct {
	settled bool    // a state has reached this instruction
	frame   frameID // that state's frame
	in      *state  // the state before the instruction, if it begins a block
	out     *state  // the state after it, if it is a call, an indirect jump or leaves the unit
}

func (n *node) next() uint64 { return n.pc + uint64(n.Size) }

func (n *node) isJumpTarget() bool { return n.localJumpTarget || n.externalJumpTarget }

// isFiller reports whether n is padding that nothing jumps to.
func (n *node) isFiller() bool { return n.Padding && !n.isJumpTarget() }

// A purpose is what a unit is analysed for.
type purpose uint8

const (
	forRules purpose = iota
	// forExits is for the states in which the unit jumps into another. It asks
	// nothing of other units in turn, so that one question cannot spread through a file.
	forExits
)

// A unit is a stretch of code under analysis. It is dropped once its table is made.
type unit struct {
	reader
	Bounds
	purpose purpose

	code     []byte
	byOffset []*node // nil where no instruction has been decoded
	listing  []*node // the instructions met in decoding from end to end
	unused   []node  // nodes are allocated in batches

	index *index // the calls and jumps that may lead here, if hasJumpIndex

	hasJumpIndex bool // the nodes that other units jump to are marked
	breaksABI    bool // the code has refuted a state that was forced on it
	unproven     bool // the code has neither confirmed nor refuted such a state

	firstEntry uint64 // no function begins in the unit before this; see findFirstEntry

	ownVerdicts             map[uint64]verdict      // the answers of ownConventionVerdict
	handlers                map[*node]*handlerGroup // the answer of handlersOf
	verdicts                map[uint64]verdict      // what probe has said of an address
	frames                  map[frameID]*frameShapes
	waiting                 []*node         // calls that may not return, past which no state has gone yet
	postponed               []*node         // those of them that are left for the next round
	consulted               map[Bounds]bool // the other units whose exits have been paid for
	lastFramed, nextSettled search          // for shapesNear and isAmidSwitch
	trial                   trial           // the one in progress, or the last
}

// newUnit decodes a unit, and settles the start-up code if it begins with that.
func (a *Analyzer) newUnit(b Bounds, work *budget, p purpose) *unit {
	u := &unit{
		Bounds:    b,
		purpose:   p,
		code:      a.codeAt(b.Start),
		byOffset:  make([]*node, b.End-b.Start),
		verdicts:  map[uint64]verdict{},
		frames:    map[frameID]*frameShapes{},
		consulted: map[Bounds]bool{},
	}
	u.reader = reader{Analyzer: a, work: work, unit: u}
	u.decodeAll()
	u.firstEntry = u.findFirstEntry()
	u.settleStartUp()
	return u
}

// nodeAt decodes an instruction of the unit, once.
func (u *unit) nodeAt(pc uint64) *node {
	const maxBatch = 256
	offset := pc - u.Start
	if n := u.byOffset[offset]; n != nil {
		return n
	}
	if len(u.unused) == 0 {
		u.unused = make([]node, min(len(u.byOffset)/4+1, maxBatch))
	}
	n := &u.unused[0]
	u.unused = u.unused[1:]
	u.arch.Decode(&n.Effect, u.code[offset:], pc)
	n.pc = pc
	u.byOffset[offset] = n
	return n
}

// decodeAll fills the listing.
func (u *unit) decodeAll() {
	for pc := u.Start; u.holds(pc); {
		u.work.spend(1)
		n := u.nodeAt(pc)
		if u.isLoneZero(n) {
			n.Effect = insn.Effect{Size: 1, Flow: insn.Trap, Via: insn.Zero, Padding: true}
		}
		u.listing = append(u.listing, n)
		if isIndirectJump(n) {
			u.cutUnreachableDefault(len(u.listing) - 1)
		}
		pc = n.next()
	}
	u.markLocalTargets()
}

// markLocalTargets marks the nodes that the unit's own calls and jumps go to.
func (u *unit) markLocalTargets() {
	for _, n := range u.listing {
		if n.CallsDirectly() && u.holds(n.Target) {
			u.nodeAt(n.Target).localCallTarget = true
		}
	}
	function := u.Start // where the latest that is called begins
	for _, n := range u.listing {
		if n.localCallTarget {
			function = n.pc
		}
		if !n.JumpsDirectly() || !u.holds(n.Target) {
			continue
		}
		target := u.nodeAt(n.Target)
		target.localJumpTarget = true
		if target.pc < function {
			target.laterJumpTarget = true
		}
	}
}

// isLoneZero reports whether n, which is next in the listing, is one byte of padding
// before a function. Free Pascal fills with zeros, and the decoder knows only two or more.
func (u *unit) isLoneZero(n *node) bool {
	if u.code[n.pc-u.Start] != 0 || n.Padding || u.arch.MinSize > 1 || len(u.listing) == 0 {
		return false
	}
	return (n.pc+1)%u.arch.functionAlignment == 0 && u.listing[len(u.listing)-1].Ends()
}

// findFirstEntry returns the lowest address at which a function may begin in a piece
// that was cut from longer code, and 0 for any other unit. The piece starts amid a
// function, whose pushes and calls could pass for a prologue.
func (u *unit) findFirstEntry() uint64 {
	if !u.Cut {
		return 0
	}
	for _, n := range u.listing {
		if u.Whole || !n.Ends() || n.Flow == insn.Invalid {
			continue
		}
		if next := u.skipFiller(n.next()); next != nil && !next.isJumpTarget() {
			return next.pc
		}
	}
	return u.End
}

// skipFiller returns the first instruction from pc on that is not mere padding,
// or nil at the end of the unit.
func (u *unit) skipFiller(pc uint64) *node {
	for u.holds(pc) {
		n := u.nodeAt(pc)
		if !n.isFiller() {
			return n
		}
		u.work.spend(1)
		pc = n.next()
	}
	return nil
}

// isCalled reports whether a direct call is known to go to pc.
func (u *unit) isCalled(pc uint64) bool { return u.hasJumpIndex && u.index.isCalled(pc) }

// A budget is the number of instructions that may still be interpreted. Trials
// can take time quadratic in the size of the code, and this cuts them short.
type budget struct{ left int }

func newBudget(instructions int) *budget { return &budget{left: instructions} }

func (b *budget) spend(instructions int) { b.left -= instructions }
func (b *budget) exhausted() bool        { return b.left <= 0 }
