package unwind

import "example.com/unspool/internal/unwinding/insn"

// A precise sample has the address of one instruction, and the registers from after
// it: see Thread.Executed. The first frame keeps that address, which is the point of
// such a sample, so the step from it must first make the two agree.

// maxInstructionSize is that of x86-64, which has the longest.
const maxInstructionSize = 15

// stepAfterInstruction is stepToCaller for a frame whose instruction has run.
func (p *fullPath) stepAfterInstruction() {
	p.executed = false
	var e insn.Effect
	decoded := false
	// If the code cannot be read, its rule will say so or do without it.
	_ = p.withQuery(p.frame, func(q *ruleQuery) {
		decoded = q.decode(q.pc)
		e = q.effect
	})
	returnSlot := uint64(insn.Of(p.arch).ReturnSlot)
	switch {
	case !decoded:
	case e.Flow == insn.Next:
		// The registers are those of an ordinary sample at the next instruction.
		p.frame.PC += uint64(e.Size)
		p.regs.SetPC(p.frame.PC)
		p.findRule()
	case e.Flow == insn.Call:
		p.moveSP(p.regs.SP() + returnSlot)
	case e.Flow == insn.Return && returnSlot != 0:
		slot := p.regs.SP() - returnSlot
		if _, captured := p.mem.Word(slot); !captured {
			p.stepAfterReturn()
			return
		}
		p.moveSP(slot)
	}
	// A jump changes no register but the PC.
	p.stepToCaller()
}

func (p *fullPath) moveSP(sp uint64) {
	p.regs.SetSP(sp)
	p.minSP = sp
}

// decode reads the instruction at a process address into q.effect, and reports
// whether there is one.
func (q *ruleQuery) decode(addr uint64) bool {
	// The code may end before the longest instruction would.
	for n := maxInstructionSize; n > 0; n-- {
		if code := q.code(addr, n); code != nil {
			insn.Of(q.arch).Skim(&q.effect, code, addr)
			return q.effect.Flow != insn.Invalid
		}
	}
	return false
}
