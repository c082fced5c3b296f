package unwind

import (
	"encoding/binary"
	"unsafe"

	"example.com/unspool/machine"
)

// packedCFA returns the CFA of the accepted frame if acceptPackedCaller can step from
// it. Otherwise, or if the stack has ended, it returns 0.
func (p *fullPath) packedCFA() uint64 {
	sp := p.regs.SP()
	spKnown := sp != 0 && sp == p.minSP
	if p.ended() || !spKnown || sp < p.mem.Stack.Addr || p.executed || p.stepper() != nil {
		return 0
	}
	return p.cfaAbove(sp)
}

// cfaAbove returns the CFA of the accepted frame, whose SP is not below the copy of the
// stack. It returns 0 unless the rule is packed and its slots lie above SP and in the
// copy, so that a step cannot fail.
func (p *fullPath) cfaAbove(sp uint64) uint64 {
	base, known := sp, true
	if p.short.has(usesFP) {
		base, known = p.regs.Get(p.abi.FP)
	}
	// The next lookup waits for this sum. The short rule came with the key, whereas
	// the packed one may still be on its way from memory.
	cfa := base + p.short.returnOffset() + p.short.cfaOffset()
	r := &p.rule.packed
	slotsAreAboveSP := cfa > sp && cfa-sp >= uint64(r.depth)
	slotsAreInCopy := cfa-p.mem.Stack.Addr <= uint64(len(p.mem.Stack.Data))
	if !known || !r.goesWith(p.short) || !slotsAreAboveSP || !slotsAreInCopy {
		return 0
	}
	return cfa
}

// acceptPackedCaller is stepToCaller, acceptFrame and packedCFA, for a frame whose
// packedCFA is cfa. If the stack ends, the registers stay those of that frame.
func (p *fullPath) acceptPackedCaller(cfa uint64) (callerCFA uint64) {
	r := &p.rule.packed
	top := frameTop{unsafe.Pointer(unsafe.SliceData(p.mem.Stack.Data)), cfa - p.mem.Stack.Addr}
	pc := top.wordBelow(p.short.cfaOffset()) & p.addressMask
	p.guessed = p.short.wasGuess()
	p.minSP = cfa
	p.callee = p.frame
	p.frame = Frame{PC: pc, SP: cfa, Method: p.short.method()}

	// Most callers lie in the same mapping and have a short rule in the cache. For
	// those acceptFrame would have nothing to judge.
	isOrdinary := false
	if pc > p.region.start && pc < p.region.end && p.accepted < p.u.frameLimit() {
		t := p.u.cache.tables[returnTable].Load()
		i, found := t.probe(keyOf(p.region.codeID(pc), p.arch, false))
		whole, short := t.rules[i].Load(), t.entries[i].shortRule()
		isOrdinary = found && whole != nil && !p.short.forbidsNext(short)
		if isOrdinary {
			p.rule, p.short = whole, short
			p.accepted++
		}
	}
	if !isOrdinary {
		p.acceptFrame() // it reads no register
		if p.ended() {
			return 0
		}
	}

	// This is Regs.Set for each register, without the checks that pack has made.
	regs := slotsOf(&p.regs)
	regs.restore(&r.saves[0], top)
	if r.hasSecondGroup {
		regs.restore(&r.saves[1], top)
	}
	regs.known |= uint64(r.restored)
	regs.general[p.abi.SP%generalSlots] = cfa
	if r.lost != 0 {
		r.lost.ForgetIn(&p.regs)
	}
	p.regs.SetPC(pc)
	p.scratch = (p.scratch &^ r.restored) | r.scratch
	if !isOrdinary {
		return p.packedCFA()
	}
	return p.cfaAbove(cfa)
}

// A frameTop is where a CFA lies in the copy of the stack.
type frameTop struct {
	stack  unsafe.Pointer
	offset uint64
}

// wordBelow reads a slot of the frame. It has no bounds check: cfaAbove has made it.
func (t frameTop) wordBelow(below uint64) uint64 {
	return binary.LittleEndian.Uint64((*[wordSize]byte)(unsafe.Add(t.stack, t.offset-below))[:])
}

// regSlots is how a machine.Regs starts. A test holds it to that layout.
type regSlots struct {
	_       uint64
	known   uint64
	general [generalSlots]uint64 // by DWARF number
}

const generalSlots = 32

func slotsOf(regs *machine.Regs) *regSlots { return (*regSlots)(unsafe.Pointer(regs)) }

// restore loads a group of registers. The compiler does not unroll loops.
func (s *regSlots) restore(g *[groupSize]packedSave, top frameTop) {
	s.general[g[0].reg%generalSlots] = top.wordBelow(uint64(g[0].below))
	s.general[g[1].reg%generalSlots] = top.wordBelow(uint64(g[1].below))
	s.general[g[2].reg%generalSlots] = top.wordBelow(uint64(g[2].below))
	s.general[g[3].reg%generalSlots] = top.wordBelow(uint64(g[3].below))
	s.general[g[4].reg%generalSlots] = top.wordBelow(uint64(g[4].below))
	s.general[g[5].reg%generalSlots] = top.wordBelow(uint64(g[5].below))
}
