package cfi

import (
	"errors"
	"fmt"
	"sync"

	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// scratch is what one Step works in. It is pooled so that Step allocates nothing.
type scratch struct {
	row    dwarfcfi.Row
	rule   rule.Rule
	memory rule.Memory
	step   rule.Step
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// Step turns regs into the caller's registers; see module.Stepper. It declines,
// with no error, an address that is not covered. Registers that the rules do not
// recover become unknown. A signed return address loses the bits above the 48th.
func (t *Table) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	arch := t.table().Arch()
	if regs.Arch() != arch {
		return machine.Declined, fmt.Errorf("cfi: the registers are for %v, but the table is for %v", regs.Arch(), arch)
	}
	s := scratchPool.Get().(*scratch)
	defer func() {
		s.memory = rule.Memory{} // the pool must not keep the caller's memory alive
		scratchPool.Put(s)
	}()
	err := t.table().Row(&s.row, addr)
	if errors.Is(err, ErrNotCovered) {
		return machine.Declined, nil
	}
	if err != nil {
		return machine.Declined, publicError(err)
	}
	s.row.Compile(&s.rule, arch)
	if s.rule.Outermost {
		return machine.Outermost, nil
	}
	s.memory.Rest = mem
	// For a frame that made a call, addr lies before the return address in PC.
	exact := addr == regs.PC()
	fault := s.rule.Apply(&s.step, regs, &s.memory, exact)
	if err := fault.Err(arch); err != nil {
		return machine.Declined, fmt.Errorf("cfi: %w", err)
	}
	*regs = s.step.Regs
	s.step.Scratch.ForgetIn(regs)
	if s.row.Signed {
		regs.SetPC(regs.PC() &^ rule.DefaultPACMask)
	}
	if s.rule.Interrupted {
		return machine.Interrupted, nil
	}
	return machine.Called, nil
}
