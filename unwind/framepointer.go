package unwind

import (
	"errors"
	"fmt"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// recordSize is the size of a frame record, which the frame pointer leads to. It
// holds the caller's frame pointer, and after that the return address.
const recordSize = 2 * wordSize

// recordRule returns the rule that follows a frame record which ends its frame,
// fpToEnd bytes above the frame pointer. A record does not say where the other
// registers are saved, so they are lost.
func recordRule(a machine.Arch, fpToEnd int32) *frameRule {
	abi := rule.ABIOf(a)
	r := &frameRule{method: FramePointer}
	r.CFA = rule.Loc{Kind: rule.RegPlus, Reg: abi.FP, Offset: fpToEnd}
	r.Return = rule.Loc{Kind: rule.AtCFA, Offset: -wordSize}
	for reg := range abi.NumRegs {
		r.Regs[reg].Kind = rule.Lost
	}
	r.Regs[abi.FP] = rule.Loc{Kind: rule.AtCFA, Offset: -recordSize}
	r.Regs[abi.SP].Kind = rule.Default
	return r
}

var errNoRecord = errors.New("the frame pointer does not point to a frame record")

// chooseRecord returns the rule for the record that the frame pointer leads to, or
// nil if there can be no record there.
func chooseRecord(regs *machine.Regs, mem *rule.Memory, minSP uint64, exact bool) *frameRule {
	arch := archOf(regs.Arch())
	fp, known := regs.Get(rule.ABIOf(regs.Arch()).FP)
	if !known {
		return arch.record // Applying it will say which register is missing.
	}
	r := arch.record
	// Only an interrupted function can be a leaf.
	if exact && arch.leafRecord != nil && isLeafRecord(mem, fp) {
		r = arch.leafRecord
	}
	start := fp + uint64(r.CFA.Offset-recordSize)
	isAligned := fp%wordSize == 0
	wrapsAround := start+recordSize < start
	if !isAligned || start < minSP || wrapsAround {
		return nil
	}
	return r
}

// isLeafRecord reports whether the record that ends at fp is a leaf's. Its last slot
// then holds the caller's frame pointer, which is aligned and a little above fp,
// where any other function has a code address.
func isLeafRecord(mem *rule.Memory, fp uint64) bool {
	const (
		stackAlignment = 16
		maxFrameSize   = 1 << 20
	)
	last, ok := mem.Word(fp - wordSize)
	return ok && last%stackAlignment == 0 && last-fp < maxFrameSize
}

// FramePointers is the frame-pointer method alone. It is a module.Stepper.
type FramePointers struct{}

// Step follows the frame record that the frame pointer points to, and takes a
// zero frame pointer or return address for the outermost frame. Only PC, SP and
// the frame pointer are known afterwards, and on arm64 not SP. It is right only
// for code that keeps a frame pointer, and is past its prologue.
func (FramePointers) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	abi := rule.ABIOf(regs.Arch())
	if abi == nil {
		return machine.Declined, fmt.Errorf("unwind: unsupported architecture %v", regs.Arch())
	}
	fp, known := regs.Get(abi.FP)
	if known && fp == 0 {
		return machine.Outermost, nil
	}

	// The fullPath only lends its scratch space, so that a step does not allocate.
	p := borrowFullPath()
	defer p.release()
	p.mem.Rest = mem
	exact := addr == regs.PC()
	r := chooseRecord(regs, &p.mem, regs.SP(), exact)
	if r == nil {
		return machine.Declined, nil
	}
	fault := r.Apply(&p.step, regs, &p.mem, false)
	if fault.Kind != rule.OK {
		return machine.Declined, fmt.Errorf("unwind: %w", fault.Err(regs.Arch()))
	}

	caller := &p.step.Regs
	if caller.PC() == 0 {
		return machine.Outermost, nil
	}
	// Without SP, nothing else would stop a walk at a record that points to itself.
	callerFP, _ := caller.Get(abi.FP)
	if callerFP == fp && r.Regs[abi.SP].Kind == rule.Lost {
		return machine.Declined, nil
	}
	if archOf(regs.Arch()).signing != nil {
		caller.SetPC(caller.PC() &^ rule.DefaultPACMask)
	}
	*regs = *caller
	return machine.Called, nil
}

// stepFramePointer moves p to the caller by the frame record, or ends the stack.
func (p *fullPath) stepFramePointer() {
	fp, known := p.regs.Get(p.abi.FP)
	trusted := p.trustsGuess(p.frame, FramePointer)
	r := chooseRecord(&p.regs, &p.mem, p.minSP, p.frame.Exact)
	pointsBack := p.minSP-fp < maxStackReach // into the part of the stack already walked
	switch {
	case trusted && known && fp == 0:
		p.stop(ZeroLink, 0, nil)
	case trusted && r == nil && pointsBack:
		p.stop(NoProgress, fp, nil)
	case r == nil:
		p.stop(NoRule, p.frame.PC, errNoRecord)
	default:
		p.stepByRule(r)
		// If the step failed, the likelier cause may be that the register held no
		// frame pointer: it was in doubt anyway, or it points nowhere near the stack.
		if p.ended() && (!trusted || p.end.Reason == Unreadable) {
			p.stop(NoRule, p.frame.PC, errNoRecord)
		}
	}
}

// recordCanReplace reports whether the frame record can stand in for r, which has
// failed. The size of a frame that holds scalable vectors depends on their length,
// which few captures have, but on arm64 such a function saves a record as well.
func (p *fullPath) recordCanReplace(r *frameRule, fault rule.Fault) bool {
	lacksVectorLength := fault.Kind == rule.Unknown && fault.Reg == p.abi.VectorLength
	hasRecord := archOf(p.arch).vectorFramesHaveRecords && r.Regs[p.abi.FP].IsRestored()
	return lacksVectorLength && hasRecord && p.u.allows(FramePointer)
}

// recoverSP guesses the stack pointer that the callee's frame record did not give,
// because r needs it.
func (p *fullPath) recoverSP(r *frameRule) {
	// For want of better, the callee's record is taken to have ended its frame, as is
	// usual in clang's and in hand-written code.
	sp := p.minSP

	// If r says where this function saves FP, its own record is there, and that is
	// where FP points. SP then follows from
	//
	//	fp = CFA + savedFP.Offset = sp + r.CFA.Offset + savedFP.Offset
	savedFP := r.Regs[p.abi.FP]
	fp, known := p.regs.Get(p.abi.FP)
	if known && savedFP.Kind == rule.AtCFA && r.CFA.IsOffsetFrom(p.abi.SP) {
		fromRecord := fp - uint64(savedFP.Offset) - uint64(r.CFA.Offset)
		if fromRecord-p.minSP < maxStackReach {
			sp = fromRecord
		}
	}
	p.regs.SetSP(sp)

	// The caller's PC is then a guess too. But an interrupted PC follows no call, so
	// it cannot be checked.
	p.guessed = !r.Interrupted
}
