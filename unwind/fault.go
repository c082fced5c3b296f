package unwind

import (
	"errors"
	"io"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// maxStackReach is how far apart two addresses may lie and still be taken for
// parts of one stack.
const maxStackReach = 64 << 20

// stopAtFailedRule ends the stack because r could not be applied.
func (p *fullPath) stopAtFailedRule(r *frameRule, fault rule.Fault) {
	// Outside every mapping r was only badCallRule's guess, and the PC is the real fault.
	if p.region.mapping == nil && !r.trampoline {
		p.stop(Unmapped, p.frame.PC, nil)
		return
	}
	p.stopAtFault(fault)
	if p.end.Reason == Unreadable && p.leftCallersStack(r) {
		p.end.Reason = OtherStack
	}
}

// stopAtFault ends the stack with the Reason that lies behind fault.
func (p *fullPath) stopAtFault(fault rule.Fault) {
	switch {
	case fault.Kind == rule.Unreadable:
		p.stopUnreadable(fault.Addr)
	case fault.Kind == rule.Unknown && p.unread.Has(fault.Reg):
		p.stopAtUnreadRegister()
	case fault.Kind == rule.Unknown:
		p.stop(UnknownRegister, p.frame.PC, unknownRegisterError(p.arch, fault))
	default:
		p.stop(BadRule, p.frame.PC, fault.Err(p.arch))
	}
}

// stopAtUnreadRegister ends the stack for want of a register whose slot could not
// be read, some frames ago. The missing memory is the cause.
func (p *fullPath) stopAtUnreadRegister() {
	// The copy may have ended inside the very signal frame that led to another
	// stack. Then it is the copy that was too short.
	stack := &p.mem.Stack
	if p.unreadAt-stack.Addr <= uint64(len(stack.Data))+maxSignalFrame {
		p.changedStacks = false
	}
	p.stopUnreadable(p.unreadAt)
}

// stopUnreadable ends the stack for want of the memory at addr. It tells a copy
// that was too short from a stack that was never copied, as the remedies differ.
func (p *fullPath) stopUnreadable(addr uint64) {
	err := p.mem.Err
	if errors.Is(err, io.EOF) {
		err = nil // It would add nothing to the Reason.
	}
	stack := &p.mem.Stack
	start, size := stack.Addr, uint64(len(stack.Data))
	if size == 0 {
		start = p.minSP
	}
	spIsInCopy := size > 0 && p.minSP-start <= size
	isJustPastCopy := addr-start < size+maxStackReach
	// A thread that is read wholly through its Memory has no copy that could run out.
	reliesOnCopy := size > 0 || stack.Addr != 0 || p.mem.Rest == nil
	switch {
	case p.changedStacks && !spIsInCopy:
		p.stop(OtherStack, addr, err)
	case isJustPastCopy && reliesOnCopy:
		p.stop(Truncated, addr, err)
	default:
		p.stop(Unreadable, addr, err)
	}
}

// unknownRegisterError returns fault, whose kind is rule.Unknown, as an error.
func unknownRegisterError(a machine.Arch, fault rule.Fault) error {
	if fault.Reg <= maxUsualRegister {
		return &unknownRegisterErrors[a][fault.Reg]
	}
	return fault.Err(a)
}

// unknownRegisterErrors holds the errors ready, as samples with few registers are
// common and must not allocate.
var unknownRegisterErrors = func() (errs [len(architectures)][maxUsualRegister + 1]rule.Error) {
	for a := range errs {
		for reg := range errs[a] {
			fault := rule.Fault{Kind: rule.Unknown, Reg: machine.Reg(reg)}
			errs[a][reg] = rule.Error{Arch: machine.Arch(a), Fault: fault}
		}
	}
	return errs
}()
