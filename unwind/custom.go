package unwind

import (
	"errors"
	"fmt"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// stepper returns the Stepper of the frame's mapping, or nil.
func (p *fullPath) stepper() module.Stepper {
	if p.region.mapping == nil || !p.u.allows(Custom) {
		return nil
	}
	return p.region.mapping.Stepper
}

// stepCustom asks a Stepper for the caller, and reports whether it answered. If it
// did, p has moved to the caller or the stack has ended.
func (p *fullPath) stepCustom(stepper module.Stepper) (answered bool) {
	// The Stepper gets a copy, as it may change registers and then decline.
	regs := &p.step.Regs
	*regs = p.regs
	p.scratch.ForgetIn(regs)
	p.mem.Failed = false
	outcome, err := stepper.Step(regs, &p.mem, p.frame.Addr())
	switch {
	case err != nil:
		p.stopAtStepperError(err)
	case outcome == machine.Declined:
		return false
	case outcome == machine.Outermost:
		p.stop(outermostReason(stepper), 0, nil)
	case outcome > machine.Outermost || regs.Arch() != p.arch:
		err = fmt.Errorf("the Stepper of %q gave outcome %d and registers for %v", p.region.mapping.Name, outcome, regs.Arch())
		p.stop(BadRule, p.frame.PC, err)
	default:
		p.enterCustomCaller(regs, outcome == machine.Interrupted)
	}
	return true
}

// outermostReason says how a stack ends when stepper finds no caller.
func outermostReason(stepper module.Stepper) Reason {
	// FramePointers has seen only a zero, which is no proof of the end.
	if _, followsRecords := stepper.(FramePointers); followsRecords {
		return ZeroLink
	}
	return Complete
}

// enterCustomCaller makes the registers that a Stepper gave the next frame.
func (p *fullPath) enterCustomCaller(regs *machine.Regs, exact bool) {
	if !exact {
		regs.SetPC(regs.PC() & p.addressMask)
	}
	p.calleeCFA = regs.SP()
	p.scratch = 0 // The Stepper vouches for every register that it has left known.
	minSP := regs.SP()
	if minSP == 0 {
		minSP = p.minSP
	}
	if regs.PC() == p.frame.PC && *regs == p.regs {
		p.stop(NoProgress, p.frame.PC, nil)
		return
	}
	const mayChangeStacks = true // A Stepper may know of coroutines.
	p.enterCaller(regs, minSP, Custom, exact, mayChangeStacks)
}

// stopAtStepperError ends the stack with the Reason that lies behind err.
func (p *fullPath) stopAtStepperError(err error) {
	// The Steppers of this library say exactly what they lacked.
	if ruleErr, ok := errors.AsType[*rule.Error](err); ok {
		p.stopAtFault(ruleErr.Fault)
		return
	}
	// For any other, a read that failed during the step is taken to be the cause.
	if p.mem.Failed {
		p.stopUnreadable(p.mem.FailedAt)
		p.end.Err = err
		return
	}
	p.stop(BadRule, p.frame.PC, err)
}
