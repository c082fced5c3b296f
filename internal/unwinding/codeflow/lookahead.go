package codeflow

import (
	"bytes"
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
	slots     [32]rule.Loc // where the rule has the saved registers
	unsaved   rule.RegSet  // preserved registers that neither the rule nor the path has saved
	popped    bool         // the stack pointer's last move was up

	contradicted bool
}

// A distance is how far the CFA lies above what a register points at.
type distance struct {
	bytes int64
	known bool
}

// Doubts reports whether the code at addr gives cause to doubt a table's rule for it.
// code returns the bytes from an address on. A true result is a reason to call
// Correct, and no proof.
//
// The burden of proof depends on the table's grain. One that follows the code closely
// is believed unless the next instructions go against it. One that does not is doubted
// unless the code bears it out, by coming to a call or a return in the state that it says.
func (l *Lookahead) Doubts(arch machine.Arch, tableRule *rule.Rule, c *Coverage, addr uint64, code func(addr uint64) []byte) bool {
	if !isPlain(rule.ABIOf(arch), tableRule) {
		return false
	}
	l.arch = architectureOf(arch)
	hasFrame := l.arch.hasFrame(tableRule)
	// Some of glibc's assembly opens a frame, but has an entry with nothing in it.
	if c.isOnlyRow() && !hasFrame && l.opensFrame(code(c.FuncStart), c.FuncStart) {
		return true
	}
	if l.arch.hasPush && c.hasRow() && l.popsWithinRow(tableRule, c, addr, code) {
		return true
	}
	if c.IsExact(arch) {
		return false
	}
	l.assume(tableRule)
	return l.follow(c.grain(hasFrame), c, addr, code)
}

// DoubtsCall is Doubts for a call that has not yet returned. Only an entry with nothing
// in it is doubted, if the stack pointer is moved anywhere before the call.
func (l *Lookahead) DoubtsCall(arch machine.Arch, tableRule *rule.Rule, c *Coverage, addr uint64, code func(addr uint64) []byte) bool {
	l.arch = architectureOf(arch)
	if !isPlain(rule.ABIOf(arch), tableRule) || !c.isOnlyRow() || l.arch.hasFrame(tableRule) {
		return false
	}
	e := &l.effect
	ahead := code(c.FuncStart)
	for pc, steps := c.FuncStart, 0; pc < addr && steps < maxLookahead; steps++ {
		l.arch.Skim(e, ahead, pc)
		if e.Flow == insn.Next && l.writesSP(e) {
			return true
		}
		pc += uint64(e.Size)
		ahead = ahead[min(int(e.Size), len(ahead)):]
	}
	return false
}

// RestoresLink reports whether code, which follows a call, starts by copying a register
// into the link register. LLVM's outliner keeps the return address so, and tells no table:
//
//	mov x5, x30
//	bl  OUTLINED_FUNCTION_1
//	mov x30, x5
func (l *Lookahead) RestoresLink(arch machine.Arch, code []byte, addr uint64) bool {
	isa, e := insn.Of(arch), &l.effect
	isa.Skim(e, code, addr)
	ops := e.Ops()
	return e.Flow == insn.Next && len(ops) == 1 && ops[0].Kind == insn.Add && ops[0].Dst == isa.Link && ops[0].A != insn.Zero
}

func (l *Lookahead) writesSP(e *insn.Effect) bool {
	return slices.ContainsFunc(e.Ops(), func(op insn.Op) bool { return op.Dst == l.arch.SP })
}

// popsWithinRow reports whether the code from addr on pops something that it has not
// pushed, and the table takes no notice. Inline assembly does so, and GCC's -Oz to load
// a constant:
//
//	push $3
//	mov  %rbx, %rdi
//	pop  %rsi
//
// It decodes just one instruction, unless
// a byte shortly before addr could be such a push.
func (l *Lookahead) popsWithinRow(tableRule *rule.Rule, c *Coverage, addr uint64, code func(addr uint64) []byte) bool {
	const maxBehind = 128
	if tableRule.CFA.Reg != machine.Reg(l.arch.SP) {
		return false
	}
	behind := min(addr-c.FuncStart, maxBehind)
	ahead := code(addr - behind)
	if uint64(len(ahead)) <= behind {
		return false
	}
	steps := 1
	if bytes.IndexByte(ahead[:behind], l.arch.pushConstant) >= 0 {
		steps = maxLookahead
	}
	ahead = ahead[behind:]
	e := &l.effect
	for range steps {
		l.arch.Skim(e, ahead, addr)
		addr += uint64(e.Size)
		if e.Flow != insn.Next || !c.inRow(addr) {
			return false
		}
		for _, op := range e.Ops() {
			if op.Dst == l.arch.SP {
				return op.Kind == insn.Add && op.Imm > 0
			}
		}
		ahead = ahead[e.Size:]
	}
	return false
}

// follow reads along one path from addr, and reports whether that leaves the rule in doubt.
func (l *Lookahead) follow(g grain, c *Coverage, addr uint64, code func(addr uint64) []byte) bool {
	needsProof := g == blanket || (g == openEnded && !l.arch.exactTables)
	patience := l.arch.patience
	if needsProof {
		patience = maxLookahead
	}
	e := &l.effect
	ahead := code(addr)
	spByRule := l.sp
	// The rule is the same all through its row, so the stack pointer must be too.
	movedWithinRow := func() bool { return spByRule.known && l.sp != spByRule && c.inRow(addr) }
	// LLVM may describe a prologue or an epilogue anywhere in the block that holds it, so
	// the first block is read to its end.
	inFirstBlock := !l.arch.exactTables
	for steps := 0; steps < maxLookahead && (patience > 0 || inFirstBlock); steps++ {
		l.arch.Skim(e, ahead, addr)
		inFirstBlock = inFirstBlock && e.Flow == insn.Next
		concernsStack := l.step(e)
		if !concernsStack {
			patience--
		}
		switch {
		case l.contradicted:
			return true
		case !l.sp.known && !l.fp.known:
			return false
		case e.Flow == insn.Jump && e.Via == insn.Zero && g == fine && e.Target == c.FuncEnd && c.inRow(addr):
			// GCC sends what cannot happen to the function's end. The next function begins there.
			return movedWithinRow()
		case e.Flow == insn.Jump && e.Via == insn.Zero:
			if g >= openEnded && !c.inFunction(e.Target) {
				// This is a tail call, unless it is a cold part's way back.
				if g == openEnded || movedWithinRow() {
					return !l.isFrameGone()
				}
				needsProof = false
			}
			addr = e.Target
			ahead = code(addr)
		case e.Flow == insn.Next, e.Flow == insn.Branch, e.Flow == insn.Syscall:
			addr += uint64(e.Size)
			ahead = ahead[min(int(e.Size), len(ahead)):]
		case e.Flow == insn.Return:
			return l.sp != distance{0, true}
		case e.Flow == insn.Call:
			return !l.linkSaved || movedWithinRow()
		case e.Flow == insn.Jump && g == fine && c.inRow(addr) && e.Via != l.arch.AltLink:
			// This is a switch. Before a tail call, the table would have taken down the frame.
			return movedWithinRow()
		case e.Flow == insn.Jump:
			return l.jumpContradicts(e) || (movedWithinRow() && !l.isFrameGone())
		default:
			return needsProof
		}
	}
	// Nothing has borne the rule out, and an epilogue that the table omits may lie behind.
	return needsProof || (inFirstBlock && g == fine) || movedWithinRow() || (g == plain && l.arch.OmitsEpilogues)
}

// isFrameGone reports whether the stack pointer is as a tail call needs it.
func (l *Lookahead) isFrameGone() bool { return l.sp == distance{l.arch.ReturnSlot, true} }

// assume starts a path on which a table's rule holds.
func (l *Lookahead) assume(tableRule *rule.Rule) {
	arch := l.arch
	bySP := tableRule.CFA.Reg == machine.Reg(arch.SP)
	l.sp = distance{int64(tableRule.CFA.Offset), bySP}
	l.fp = distance{int64(tableRule.CFA.Offset), !bySP}
	l.slots = tableRule.Regs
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
		if op.Kind == insn.Store && op.B < insn.Temp {
			l.save(op)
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
	// The rule rests on a frame pointer that is only now being set.
	if op.Kind == insn.Add && op.A == l.arch.SP && !l.sp.known {
		l.contradicted = true
	}
	l.fp = l.distanceAfter(op)
	// mov x29, sp links a frame record, of which the table knows nothing.
	if l.fp.known && !l.linkSaved {
		l.contradicted = true
	}
}

// saveLink applies a store of the link register. A function makes one, into its own frame.
func (l *Lookahead) saveLink(op insn.Op) {
	if l.linkSaved || l.isInCallersFrame(op) {
		l.contradicted = true
	}
	l.linkSaved = true
}

// save applies a store of a general register. A preserved one is saved once, in the
// function's own frame.
func (l *Lookahead) save(op insn.Op) {
	base := l.distanceOf(op.A)
	slot := loc(rule.AtCFA, 0, op.Imm-base.bytes)
	savedOnlyNow := base.known && l.slots[op.B] == slot
	if savedOnlyNow || (l.unsaved.Has(machine.Reg(op.B)) && l.isInCallersFrame(op)) {
		l.contradicted = true
	}
	l.unsaved &^= 1 << op.B
}

// isInCallersFrame reports whether a store goes to the CFA or above.
func (l *Lookahead) isInCallersFrame(store insn.Op) bool {
	base := l.distanceOf(store.A)
	return base.known && store.Imm >= base.bytes
}

// jumpContradicts judges an indirect jump.
func (l *Lookahead) jumpContradicts(e *insn.Effect) bool {
	// A table takes millicode for a function, and its return for a jump.
	return e.Via == l.arch.AltLink || (l.mayBeTailCall(e) && !l.isFrameGone())
}

// mayBeTailCall reports whether an indirect jump should find the frame gone. A
// switch keeps it, and neither follows a pop nor reads one slot, as jmp *8(%rdi) does.
func (l *Lookahead) mayBeTailCall(jump *insn.Effect) bool {
	ops := jump.Ops()
	readsOneSlot := len(ops) == 1 && ops[0].Kind == insn.Load
	return l.arch.doubtsIndirectJumps || l.popped || readsOneSlot
}

// opensFrame reports whether a function moves the stack pointer as it begins.
// If its table has only one rule, that was written without the code in mind.
func (l *Lookahead) opensFrame(code []byte, start uint64) bool {
	const maxInstructions = 3
	isa, e := l.arch, &l.effect
	for range maxInstructions {
		isa.Skim(e, code, start)
		if e.Flow != insn.Next {
			return false
		}
		if l.writesSP(e) {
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
