package codeflow

import (
	"slices"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// maxLookahead is the most instructions that a Lookahead reads.
const maxLookahead = 96

// A Lookahead reads a few instructions without allocating. The zero value is ready,
// for one goroutine.
type Lookahead struct {
	effect insn.Effect // a local one would escape to the heap
	arch   *architecture

	// What holds on the path so far, if the table's rule is right.
	sp, fp    distance
	linkSaved bool
	unsaved   rule.RegSet // preserved registers that neither the rule nor the path has saved
	popped    bool        // the stack pointer's last move was up

	contradicted bool
}

// A distance is how far the CFA lies above what a register points at.
type distance struct {
	bytes int64
	known bool
}

// Contradicts reports whether the instructions just ahead of addr seem to go against
// a table's rule for it. code returns the bytes from an address on. A true result
// is a reason to call Correct, and no proof.
func (l *Lookahead) Contradicts(arch machine.Arch, tableRule *rule.Rule, addr uint64, code func(addr uint64) []byte) bool {
	if !isPlain(arch, tableRule) {
		return false
	}
	l.assume(architectureOf(arch), tableRule)
	e := &l.effect
	ahead := code(addr)
	patience := l.arch.patience
	for steps := 0; steps < maxLookahead && patience > 0; steps++ {
		l.arch.Skim(e, ahead, addr)
		concernsStack := l.step(e)
		if !concernsStack {
			patience--
		}
		switch {
		case l.contradicted:
			return true
		case !l.sp.known && !l.fp.known:
			return false
		case e.Flow == insn.Jump && e.Via == insn.Zero:
			addr = e.Target
			ahead = code(addr)
		case e.Flow == insn.Next, e.Flow == insn.Branch, e.Flow == insn.Syscall:
			addr += uint64(e.Size)
			ahead = ahead[min(int(e.Size), len(ahead)):]
		default:
			return l.transferContradicts(e)
		}
	}
	// Nothing has borne the rule out, and an epilogue that the table omits may lie behind.
	return l.arch.OmitsEpilogues
}

// assume starts a path on which a table's rule holds.
func (l *Lookahead) assume(arch *architecture, tableRule *rule.Rule) {
	bySP := tableRule.CFA.Reg == machine.Reg(arch.SP)
	l.arch = arch
	l.sp = distance{int64(tableRule.CFA.Offset), bySP}
	l.fp = distance{int64(tableRule.CFA.Offset), !bySP}
	l.linkSaved = tableRule.Return.Kind != rule.RegPlus
	l.popped = false
	l.contradicted = false
	l.unsaved = 0
	for _, r := range arch.Preserved {
		if kind := tableRule.Regs[r].Kind; kind == rule.Default || kind == rule.Same {
			l.unsaved |= 1 << r
		}
	}
}

// step applies e, and reports whether it could be part of a prologue or an epilogue.
func (l *Lookahead) step(e *insn.Effect) (concernsStack bool) {
	arch := l.arch
	for _, op := range e.Ops() {
		switch {
		case op.Dst == arch.SP:
			l.setSP(op)
			concernsStack = true
		case op.Dst == arch.FP:
			l.setFP(op)
		case op.Kind == insn.Store && op.B == arch.Link:
			l.saveLink(op)
		}
		if op.Kind == insn.Store {
			l.unsaved &^= 1 << op.B
		}
		// The code overwrites a register that by the table still holds the caller's value.
		if l.unsaved.Has(machine.Reg(op.Dst)) {
			l.contradicted = true
		}
		if !arch.hasPush && op.A == arch.SP && (op.Kind == insn.Load || op.Kind == insn.Store) {
			concernsStack = true
		}
	}
	if e.Clobbers.Has(machine.Reg(arch.SP)) {
		l.sp.known = false
	}
	if e.Clobbers.Has(machine.Reg(arch.FP)) {
		l.fp.known = false
	}
	return concernsStack
}

func (l *Lookahead) distanceOf(r insn.Reg) distance {
	switch r {
	case l.arch.SP:
		return l.sp
	case l.arch.FP:
		return l.fp
	}
	return distance{}
}

// distanceAfter returns the distance of op's result.
func (l *Lookahead) distanceAfter(op insn.Op) distance {
	d := l.distanceOf(op.A)
	return distance{d.bytes - op.Imm, d.known && op.Kind == insn.Add}
}

func (l *Lookahead) setSP(op insn.Op) {
	l.sp = l.distanceAfter(op)
	l.popped = op.Imm > 0
	switch {
	case l.sp.known && l.sp.bytes < 0:
		// The code pops more than the table says there is.
		l.contradicted = true
	case op.Kind == insn.Align && !l.fp.known && !l.arch.realignsWithoutFP:
		// and sp, x9, #-64 needs a frame pointer, so the table is behind the code.
		l.contradicted = true
	case op.A == l.arch.FP && !l.fp.known && l.arch.OmitsEpilogues:
		// addi sp, s0, -32 begins an epilogue that the table's rule cannot follow.
		l.contradicted = true
	}
}

func (l *Lookahead) setFP(op insn.Op) {
	l.fp = l.distanceAfter(op)
	// mov x29, sp links a frame record, of which the table knows nothing.
	if l.fp.known && !l.linkSaved {
		l.contradicted = true
	}
}

// saveLink applies a store of the link register. A function makes one, into its own frame.
func (l *Lookahead) saveLink(op insn.Op) {
	base := l.distanceOf(op.A)
	inCallersFrame := base.known && op.Imm >= base.bytes
	if l.linkSaved || inCallersFrame {
		l.contradicted = true
	}
	l.linkSaved = true
}

// transferContradicts judges the instruction that ends the path.
func (l *Lookahead) transferContradicts(e *insn.Effect) bool {
	switch e.Flow {
	case insn.Return:
		return l.sp != distance{0, true}
	case insn.Call:
		return !l.linkSaved
	case insn.Jump:
		// A table takes millicode for a function, and its return for a jump.
		if e.Via == l.arch.AltLink {
			return true
		}
		return l.mayBeTailCall(e) && l.sp != distance{l.arch.ReturnSlot, true}
	}
	return false
}

// mayBeTailCall reports whether an indirect jump should find the frame gone. A
// switch keeps it, and neither follows a pop nor reads one slot, as jmp *8(%rdi) does.
func (l *Lookahead) mayBeTailCall(jump *insn.Effect) bool {
	ops := jump.Ops()
	readsOneSlot := len(ops) == 1 && ops[0].Kind == insn.Load
	return l.arch.doubtsIndirectJumps || l.popped || readsOneSlot
}

// OpensFrame reports whether a function moves the stack pointer as it begins.
// If its table has only one rule, that was written without the code in mind.
func (l *Lookahead) OpensFrame(arch machine.Arch, code []byte, start uint64) bool {
	const maxInstructions = 3
	isa, e := insn.Of(arch), &l.effect
	for range maxInstructions {
		isa.Skim(e, code, start)
		if e.Flow != insn.Next {
			return false
		}
		if slices.ContainsFunc(e.Ops(), func(op insn.Op) bool { return op.Dst == isa.SP }) {
			return true
		}
		code = code[e.Size:]
		start += uint64(e.Size)
	}
	return false
}

// MaxCallSize is the length of the longest call instruction, not counting prefixes
// without which it is still a call.
const MaxCallSize = 7

// EndsInCall reports whether code, which ends at the address end, may end with a
// call. x86-64 code cannot be read backwards, so each length is tried.
func (l *Lookahead) EndsInCall(arch machine.Arch, code []byte, end uint64) bool {
	isa, e := insn.Of(arch), &l.effect
	for size := isa.MinSize; size <= len(code); size += isa.MinSize {
		isa.Skim(e, code[len(code)-size:], end-uint64(size))
		isCall := e.Flow == insn.Call || e.Flow == insn.Millicode
		if isCall && int(e.Size) == size {
			return true
		}
	}
	return false
}
