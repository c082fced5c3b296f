package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// Limits on a glance, in instructions.
const (
	maxLookahead = 96
	// Where compilers describe their epilogues, only this many are read that leave
	// the stack alone. Compilers put few among x86-64's pops, which are costly to
	// decode, and more among the loads of other architectures.
	x86Patience, otherPatience = 2, 8
)

// A Lookahead reads a few instructions without allocating. The zero value is ready,
// for one goroutine.
type Lookahead struct {
	effect insn.Effect // here because a local one would escape
	isa    *insn.ISA
	// The CFA is sp+spOffset and fp+fpOffset, where known.
	spOffset, fpOffset int64
	spKnown, fpKnown   bool
	linkSaved          bool
	unsaved            rule.RegSet // preserved registers that neither the rule nor the path has saved
	popped             bool
	doubt              bool
}

// Contradicts reports whether the instructions just ahead of addr seem to go against
// a table's rule for it. code returns the bytes from an address on.
func (g *Lookahead) Contradicts(arch machine.Arch, frameRule *rule.Rule, addr uint64, code func(addr uint64) []byte) bool {
	if !checkable(arch, frameRule) {
		return false
	}
	isa, e := insn.Of(arch), &g.effect
	g.isa, g.doubt, g.popped = isa, false, false
	g.spOffset, g.fpOffset = int64(frameRule.CFA.Offset), int64(frameRule.CFA.Offset)
	g.spKnown = frameRule.CFA.Reg == machine.Reg(isa.SP)
	g.fpKnown, g.linkSaved = !g.spKnown, frameRule.Return.Kind != rule.RegPlus
	g.unsaved = 0
	for _, r := range isa.Preserved {
		if kind := frameRule.Regs[r].Kind; kind == rule.Default || kind == rule.Same {
			g.unsaved |= 1 << r
		}
	}
	patience := otherPatience
	if isa.OmitsEpilogues {
		patience = maxLookahead
	} else if arch == machine.AMD64 {
		patience = x86Patience
	}
	ahead := code(addr)
	for steps := 0; steps < maxLookahead && patience > 0; steps++ {
		isa.Skim(e, ahead, addr)
		if !g.step(e) {
			patience--
		}
		switch {
		case g.doubt || !g.spKnown && !g.fpKnown || e.Flow == insn.Invalid:
			return g.doubt
		case e.Flow == insn.Jump && e.Via == insn.Zero:
			addr, ahead = e.Target, code(e.Target)
		case e.Flow == insn.Next || e.Flow == insn.Branch || e.Flow == insn.Syscall:
			addr, ahead = addr+uint64(e.Size), ahead[min(int(e.Size), len(ahead)):]
		default:
			return g.doubtsTransfer(e)
		}
	}
	return isa.OmitsEpilogues
}

// step applies e, and reports whether it concerns the stack.
func (g *Lookahead) step(e *insn.Effect) (relevant bool) {
	for _, op := range e.Ops() {
		offset, known := g.spOffset, g.spKnown && op.A == g.isa.SP
		if op.A == g.isa.FP {
			offset, known = g.fpOffset, g.fpKnown
		}
		switch {
		case op.Dst == g.isa.SP:
			g.popped = op.Imm > 0
			// A frame that is realigned needs a frame pointer, so the table is behind.
			g.doubt = g.doubt || op.Kind == insn.Align && !g.fpKnown && g.isa.ReturnSlot == 0
			g.spOffset, g.spKnown, relevant = offset-op.Imm, known && op.Kind == insn.Add, true
			g.doubt = g.doubt || g.spKnown && g.spOffset < 0 || op.A == g.isa.FP && !known && g.isa.OmitsEpilogues
		case op.Dst == g.isa.FP:
			g.fpOffset, g.fpKnown = offset-op.Imm, known && op.Kind == insn.Add
			g.doubt = g.doubt || g.fpKnown && !g.linkSaved // a frame record that the table has not seen
		case op.Kind == insn.Store && op.B == g.isa.Link:
			g.doubt = g.doubt || g.linkSaved || known && op.Imm >= offset
			g.linkSaved = true
		}
		if op.Kind == insn.Store {
			g.unsaved &^= 1 << op.B
		}
		g.doubt = g.doubt || g.unsaved.Has(machine.Reg(op.Dst))
		// Without push and pop, these are what prologues and epilogues are made of.
		accesses := op.Kind == insn.Load || op.Kind == insn.Store
		relevant = relevant || accesses && op.A == g.isa.SP && g.isa.ReturnSlot == 0
	}
	g.spKnown = g.spKnown && !e.Clobbers.Has(machine.Reg(g.isa.SP))
	g.fpKnown = g.fpKnown && !e.Clobbers.Has(machine.Reg(g.isa.FP))
	return relevant
}

func (g *Lookahead) doubtsTransfer(e *insn.Effect) bool {
	balanced := g.spKnown && g.spOffset == 0
	switch e.Flow {
	case insn.Return:
		return !balanced
	case insn.Call:
		return !g.linkSaved
	case insn.Jump: // a switch, or a tail call
		if e.Via == g.isa.AltLink {
			return true // or a return from millicode, which the table takes for a function
		}
		ops := e.Ops()
		// x86-64's switches are too many to doubt them all.
		tailCall := g.popped || g.isa.ReturnSlot == 0 || len(ops) == 1 && ops[0].Kind == insn.Load
		return tailCall && (!g.spKnown || g.spOffset != g.isa.ReturnSlot)
	}
	return false
}

// OpensFrame reports whether a function moves the stack pointer as it begins.
// If its table has only one rule, that was written without the code in mind.
func (g *Lookahead) OpensFrame(arch machine.Arch, code []byte, start uint64) bool {
	const reach = 3 // instructions
	isa, e := insn.Of(arch), &g.effect
	for range reach {
		if isa.Skim(e, code, start); e.Flow != insn.Next {
			return false
		}
		if slices.ContainsFunc(e.Ops(), func(op insn.Op) bool { return op.Dst == isa.SP }) {
			return true
		}
		code, start = code[e.Size:], start+uint64(e.Size)
	}
	return false
}

// MaxCallSize is the length of the longest call instruction, without the
// prefixes that it is still a call without.
const MaxCallSize = 7

// EndsInCall reports whether code, which ends at the address end, may end with a
// call. x86-64 code cannot be read backwards, so there each length is tried.
func (g *Lookahead) EndsInCall(arch machine.Arch, code []byte, end uint64) bool {
	isa, e := insn.Of(arch), &g.effect
	for size := isa.MinSize; size <= len(code); size += isa.MinSize {
		isa.Skim(e, code[len(code)-size:], end-uint64(size))
		if int(e.Size) == size && (e.Flow == insn.Call || e.Flow == insn.Millicode) {
			return true
		}
	}
	return false
}
