package unwind

import (
	"errors"
	"fmt"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// stepper returns the Stepper of the frame's mapping, or nil.
func (w *walker) stepper() module.Stepper {
	if w.region.mapping == nil || !w.u.allows(Custom) {
		return nil
	}
	return w.region.mapping.Stepper
}

// stepCustom asks a Stepper. If it answered, ok is the result for leave.
func (w *walker) stepCustom(stepper module.Stepper) (ok, answered bool) {
	regs := &w.step.Regs
	*regs, w.mem.Failed = w.regs, false
	rule.DropScratch(regs, w.scratch)
	outcome, err := stepper.Step(regs, &w.mem, w.frame.Addr())
	switch {
	case err != nil:
		return w.stepperFailed(err), true
	case outcome == machine.Declined:
		return false, false
	case outcome == machine.Outermost:
		if _, byRecord := stepper.(FramePointers); byRecord {
			return w.stop(ZeroLink, 0, nil), true
		}
		return w.stop(Complete, 0, nil), true
	case outcome > machine.Outermost || regs.Arch() != w.arch:
		return w.stop(BadRule, w.frame.PC, fmt.Errorf("the Stepper of %q gave outcome %d and registers for %v", w.region.mapping.Name, outcome, regs.Arch())), true
	}
	exact, floor := outcome == machine.Interrupted, regs.SP()
	if !exact {
		regs.SetPC(regs.PC() & w.mask)
	}
	if w.cfa, w.scratch = floor, 0; floor == 0 {
		floor = w.floor
	}
	if regs.PC() == w.frame.PC && *regs == w.regs {
		return w.stop(NoProgress, w.frame.PC, nil), true
	}
	return w.enter(regs, floor, Custom, exact, true), true
}

func (w *walker) stepperFailed(err error) bool {
	if ours, ok := errors.AsType[*rule.Error](err); ok {
		return w.stopAtFault(ours.Fault)
	}
	if !w.mem.Failed {
		return w.stop(BadRule, w.frame.PC, err)
	}
	w.stopUnreadable(w.mem.FailedAt)
	w.end.Err = err
	return false
}
