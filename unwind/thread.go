package unwind

import (
	"math/bits"

	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A Thread is everything one unwind reads.
type Thread struct {
	Regs     machine.Regs // the zero value if there are only Recorded frames
	Space    *module.Space
	Stack    machine.Bytes  // a copy of the stack, which is read first
	Memory   machine.Memory // everything else; may be nil
	PACMask  uint64         // arm64 bits to clear from return addresses; 0 infers them
	Recorded []Frame        // frames already walked (the kernel's); they come first

	// Executed says that the instruction at the PC has already run, and the other
	// registers are from after it. So it is in a sample of x86-64 user code that
	// perf marks with PERF_RECORD_MISC_EXACT_IP.
	Executed bool
	// InCall says that the PC is a return address, as it is in the registers that a
	// goroutine or a fiber has saved. The first Frame is then not Exact.
	InCall bool
}

// hasRegisters reports whether there is anything to unwind from.
func (t *Thread) hasRegisters() bool { return rule.ABIOf(t.Regs.Arch()) != nil }

// startsExact reports whether the PC is that of an instruction that was interrupted.
func (t *Thread) startsExact() bool { return t.Executed || !t.InCall }

// endWithoutRegisters says how the stack ends if there is nothing to unwind from.
func (t *Thread) endWithoutRegisters() End {
	if len(t.Recorded) > 0 {
		return End{Reason: RecordedOnly}
	}
	return End{Reason: UnknownRegister}
}

// addressMask returns the bits of a return address that are the address, and not
// a pointer authentication code.
func (t *Thread) addressMask() uint64 {
	const allBits = ^uint64(0)
	signing := archOf(t.Regs.Arch()).signing
	if signing == nil {
		return allBits
	}
	// A kernel address has its high bits set, so clearing them would spoil it.
	if t.Regs.SP()&signing.kernelBit != 0 {
		return allBits
	}
	if t.PACMask != 0 {
		return ^t.PACMask
	}

	// The capture does not say, so addresses are taken to be as wide as the
	// highest one in use.
	highest := t.Regs.SP() & (signing.kernelBit - 1)
	if last := bridge.RangesOf(t.Space).Below(signing.kernelBit); last != nil {
		highest = max(highest, last.End-1)
	}
	width := max(bits.Len64(highest), signing.minAddressBits)
	return allBits >> (64 - width)
}
