package codeflow

import (
	"cmp"
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// Assembly often keeps its constants in the text, right before a function. They are
// decoded as instructions, which run on into the function, and on x86-64 out of step
// with it:
//
//	    .long 0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6
//	f:  vzeroupper
//
// If f has no symbol and is called through a pointer, nothing says where it begins.

// findHiddenEntries tries, in code that no state has reached, the aligned addresses
// and those shortly before a prologue. By then the decoding is in step again.
func (u *unit) findHiddenEntries() {
	const maxLead = 24 // bytes of a function before it first moves the stack pointer
	if u.Whole {
		return
	}
	found := false
	untried := u.Start
	for _, n := range u.listing {
		// The text may hold large tables, which must not use up the budget.
		if n.settled || u.work.left < maxWork/2 {
			continue
		}
		mayBePrologue := u.lowersSP(n)
		from := n.pc
		if mayBePrologue {
			from = max(untried, n.pc-min(n.pc, maxLead))
			untried = n.next()
		}
		for pc := from; pc < min(n.next(), u.End) && !n.settled; pc += uint64(u.arch.MinSize) {
			isCandidate := mayBePrologue || pc%u.arch.functionAlignment == 0
			if isCandidate && !u.isCovered(pc) && u.proveHiddenEntry(u.nodeAt(pc)) {
				found = true
			}
		}
	}
	if found {
		u.relist()
	}
}

// lowersSP reports whether n takes a constant from the stack pointer.
func (u *unit) lowersSP(n *node) bool {
	return slices.ContainsFunc(n.Ops(), func(op insn.Op) bool {
		return op.Kind == insn.Add && op.Dst == u.arch.SP && op.A == u.arch.SP && op.Imm < 0
	})
}

// isCovered reports whether a settled instruction holds the byte at pc.
func (u *unit) isCovered(pc uint64) bool {
	const maxSize = 15
	offset := pc - u.Start
	return slices.ContainsFunc(u.byOffset[offset-min(offset, maxSize):offset+1], func(n *node) bool {
		return n != nil && n.settled && pc < n.next()
	})
}

// proveHiddenEntry reports whether a function begins at n. Any bytes may decode as a
// few instructions and a return, so it takes more than that, and a return of its own
// that the listing has too. The last byte of mov %rax,%rbx is one that it has not.
// Long code may instead join a return that is settled already.
func (u *unit) proveHiddenEntry(n *node) bool {
	const minInstructions, manyInstructions = 8, 200
	if n.Padding || u.ownConventionVerdict(n.pc) != surelyEntry {
		return false
	}
	entry := u.entryStateAt(n.pc)
	entry.ownConvention = u.verdictAt(n.pc) == notEntry
	entry.guessed = true
	outcome := u.runTrial(n, &entry)
	count, returns := 0, false
	for _, c := range u.trial.log {
		if !c.was.settled && c.node.settled {
			count++
			returns = returns || (c.node.Flow == insn.Return && u.isListed(c.node))
		}
	}
	n.isEntry = u.endTrial(outcome == confirmed && ((returns && count >= minInstructions) || count >= manyInstructions))
	return n.isEntry
}

func (u *unit) isListed(n *node) bool {
	_, found := slices.BinarySearchFunc(u.listing, n, byAddress)
	return found
}

func byAddress(a, b *node) int { return cmp.Compare(a.pc, b.pc) }

// relist puts the settled instructions in the listing, in place of any that overlap them.
func (u *unit) relist() {
	u.listing = slices.DeleteFunc(u.listing, func(n *node) bool { return n.settled || u.isCovered(n.pc) })
	for _, n := range u.byOffset {
		if n != nil && n.settled {
			u.listing = append(u.listing, n)
		}
	}
	slices.SortFunc(u.listing, byAddress)
}

// wentOutOfStep reports whether the current trial has jumped into the middle of an
// instruction, as text does when it is read as code: many letters are branches.
func (u *unit) wentOutOfStep() bool {
	return slices.ContainsFunc(u.trial.log, func(c change) bool { return !u.isListed(c.node) })
}
