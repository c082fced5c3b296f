package record

import (
	"errors"
	"fmt"
)

// This file takes the stepper through the kernel. It always runs to a
// breakpoint there: asked to step into a handler or over an arm64 system call,
// qemu executes one instruction too many.

// Dispositions that are not handler addresses.
const (
	sigDefault = 0
	sigIgnore  = 1
)

// syscall executes the system call instruction that ends at next.
func (s *stepper) syscall(next Word) error {
	switch s.arch.syscalls[s.regs[s.arch.syscallNumber]] {
	case sysExit:
		return errExiting
	case sysSpawn:
		return errors.New("threads, fork and exec are not supported")
	case sysSigreturn:
		return s.leaveSignal()
	case sysSigaction:
		if err := s.noteHandler(); err != nil {
			return err
		}
	}
	return s.stopped(s.tracee.runTo(next, noSignal))
}

func (s *stepper) noteHandler() (err error) {
	number, action := s.regs[s.arch.syscallArgs[0]], s.regs[s.arch.syscallArgs[1]]
	if action != 0 {
		s.handlers[signal(number)], err = readWord(s.tracee, action)
	}
	return err
}

// deliverSignal enters the pending signal's handler. That pushes two frames:
// the interrupted code, and the trampoline to which the handler returns.
func (s *stepper) deliverSignal() error {
	handler, interrupted := s.handlers[s.pending], s.pc()
	switch handler {
	case sigDefault:
		return fmt.Errorf("signal %d has no handler", s.pending)
	case sigIgnore:
		s.pending = noSignal
		return nil
	}
	if err := s.arriveAt(handler, s.pending); err != nil {
		return err
	}
	s.shadow.push(signalFrame, interrupted, s.sp(), s.steps)
	return s.called(callFrame, s.arch.link)
}

func (s *stepper) leaveSignal() error {
	top := s.shadow.top()
	if top == nil || top.kind != signalFrame {
		return errors.New("rt_sigreturn outside a signal trampoline")
	}
	defer s.shadow.pop()
	return s.arriveAt(top.resume, noSignal)
}

func (s *stepper) arriveAt(address Word, deliver signal) error {
	if err := s.stopped(s.tracee.runTo(address, deliver)); err != nil {
		return err
	}
	if s.pc() != address {
		return fmt.Errorf("expected to arrive at %v", address)
	}
	return nil
}
