package record

import (
	"errors"
	"fmt"
)

// errExiting reports that the next instruction would end the program.
var errExiting = errors.New("the program is exiting")

// A stepper advances a tracee one instruction at a time and keeps the shadow
// stack in step with it.
type stepper struct {
	arch   *arch
	tracee tracee
	regs   registers
	shadow shadowStack
	steps  int

	// switchBegan is nonzero just after a stack switch: the step at which it began.
	switchBegan int

	decoded     map[Word]instruction
	handlers    map[signal]Word // as installed by rt_sigaction
	pending     signal          // arrived, and not yet delivered
	failedStore failedStore
}

func newStepper(t tracee, a *arch) (*stepper, error) {
	regs, err := t.registers()
	return &stepper{
		arch:     a,
		tracee:   t,
		regs:     regs,
		shadow:   shadowStack{returnSlot: a.returnSlot},
		decoded:  map[Word]instruction{},
		handlers: map[signal]Word{},
	}, err
}

func (s *stepper) pc() Word { return s.regs[s.arch.pc] }
func (s *stepper) sp() Word { return s.regs[s.arch.sp] }

// advance executes one instruction or delivers one signal.
func (s *stepper) advance() error {
	s.steps++
	s.switchBegan = 0
	if s.pending != noSignal {
		return s.deliverSignal()
	}
	pc := s.pc()
	inst, err := s.instructionAt(pc)
	if err != nil {
		return err
	}
	if inst.op == opSyscall {
		return s.syscall(pc + inst.size)
	}
	if inst.op == opLoadExclusive && s.failedStore.retriedBy(pc, s.steps) {
		next := s.failedStore.next
		s.failedStore = failedStore{}
		return s.arriveAt(next, noSignal)
	}
	if err := s.stopped(s.tracee.step()); err != nil {
		return err
	}
	if s.pending != noSignal && s.pc() == pc {
		return nil // the signal came first
	}
	switch inst.op {
	case opCall:
		return s.called(callFrame, inst.link)
	case opMillicodeCall:
		return s.called(millicodeFrame, inst.link)
	case opReturn, opIndirectJump:
		s.switchBegan = s.shadow.jump(inst.op, s.pc(), s.sp())
	case opStoreExclusive:
		s.failedStore = failedStore{pc + inst.size, s.steps}
	}
	return nil
}

// stopped takes in the outcome of resuming the tracee.
func (s *stepper) stopped(by signal, err error) error {
	if err == nil {
		s.pending = by
		s.regs, err = s.tracee.registers()
	}
	return err
}

// called pushes a frame for the function that has just been entered.
func (s *stepper) called(kind frameKind, link int) error {
	if link != linkOnStack {
		s.shadow.push(kind, s.regs[link], s.sp(), s.steps)
		return nil
	}
	resume, err := readWord(s.tracee, s.sp())
	s.shadow.push(kind, resume, s.sp(), s.steps)
	return err
}

func (s *stepper) instructionAt(pc Word) (instruction, error) {
	if inst, ok := s.decoded[pc]; ok {
		return inst, nil
	}
	size := s.arch.maxInstructionSize
	code, err := s.tracee.read(pc, size)
	if err != nil { // perhaps a short instruction at the end of a mapping
		restOfPage := int(pageEnd(pc+1) - pc)
		code, err = s.tracee.read(pc, min(size, restOfPage))
		if err != nil {
			return instruction{}, fmt.Errorf("fetch instruction: %w", err)
		}
		code = append(code, make([]byte, size-len(code))...)
	}
	s.decoded[pc] = s.arch.decode(code)
	return s.decoded[pc], nil
}
