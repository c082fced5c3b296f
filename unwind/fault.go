package unwind

import (
	"errors"
	"io"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// maxStackReach is how far past the end of the copy an address may lie and
// still be taken for part of the same stack.
const maxStackReach = 64 << 20

// fail ends the stack because r could not be applied.
func (w *walker) fail(fault rule.Fault, r *frameRule) bool {
	if w.region.mapping == nil && !r.trampoline { // r was only a guess at a bad call
		return w.stop(Unmapped, w.frame.PC, nil)
	}
	return w.stopAtFault(fault)
}

func (w *walker) stopAtFault(fault rule.Fault) bool {
	switch fault.Kind {
	case rule.Unreadable:
		return w.stopUnreadable(fault.Addr)
	case rule.Unknown:
		if w.unread.Has(fault.Reg) {
			// The copy may have ended inside the very frame that led to another stack.
			w.moved = w.moved && w.unreadAt-w.mem.Stack.Addr > uint64(len(w.mem.Stack.Data))+maxSignalFrame
			return w.stopUnreadable(w.unreadAt)
		}
		if int(fault.Reg) < len(unknownRegister[0]) {
			return w.stop(UnknownRegister, w.frame.PC, &unknownRegister[w.arch][fault.Reg])
		}
		return w.stop(UnknownRegister, w.frame.PC, fault.Err(w.arch))
	}
	return w.stop(BadRule, w.frame.PC, fault.Err(w.arch))
}

// unknownRegister holds the errors ready, as samples with few registers are
// common and must not allocate.
var unknownRegister = func() (errs [machine.RISCV64 + 1][48]rule.Error) {
	for a := range errs {
		for reg := range errs[a] {
			errs[a][reg] = rule.Error{Arch: machine.Arch(a), Fault: rule.Fault{Kind: rule.Unknown, Reg: machine.Reg(reg)}}
		}
	}
	return errs
}()

// stopUnreadable ends the stack for want of the memory at addr, and tells a copy
// that was too short from a stack that was never copied.
func (w *walker) stopUnreadable(addr uint64) bool {
	err := w.mem.Err
	if errors.Is(err, io.EOF) {
		err = nil
	}
	stack := &w.mem.Stack
	start, size := stack.Addr, uint64(len(stack.Data))
	if size == 0 {
		start = w.floor
	}
	switch {
	case w.moved && (size == 0 || w.floor-start > size):
		return w.stop(OtherStack, addr, err)
	case addr-start < size+maxStackReach && (size > 0 || w.mem.Rest == nil || stack.Addr != 0):
		return w.stop(Truncated, addr, err)
	}
	return w.stop(Unreadable, addr, err)
}
