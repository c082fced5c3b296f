package jit

import (
	"slices"
	"strings"

	"example.com/unspool/internal/tables/textsyms"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// Under "python -X perf", each Python function is entered through a copy of its own
// of a few instructions, which the perf map calls py::NAME:FILE. A recording lacks
// the bytes, and some versions make no frame record. But the code is always that of
// CPython's Python/asm_trampoline.S, and its size tells which.

const (
	trampolinePrefix = "py::"
	// trampolineFrame is the distance from SP to the CFA while the frame is open.
	trampolineFrame = 16
	wordSize        = 8
)

// A trampoline is one version of that code. The last three fields are the offsets
// of the first instructions at which that is so.
type trampoline struct {
	arch   machine.Arch
	size   uint64
	opened uint64 // SP has been lowered
	saved  uint64 // the return address is in the frame's last word
	closed uint64 // SP is as it was on entry
}

// trampolines leaves out the versions that make a frame record, as they need no help.
var trampolines = []trampoline{
	// sub $8, %rsp; call *%rcx; add $8, %rsp; ret
	{arch: machine.AMD64, size: 11, opened: 4, saved: 4, closed: 10},
	// The same, after endbr64.
	{arch: machine.AMD64, size: 15, opened: 8, saved: 8, closed: 14},
	// addi sp, sp, -16; sd ra, 8(sp); jalr a3; ld ra, 8(sp); addi sp, sp, 16; jr ra
	{arch: machine.RISCV64, size: 24, opened: 4, saved: 8, closed: 20},
	// The same, compressed.
	{arch: machine.RISCV64, size: 12, opened: 2, saved: 4, closed: 10},
}

func (t trampoline) matches(s textsyms.Symbol) bool {
	return s.End-s.Start == t.size && strings.HasPrefix(s.Name, trampolinePrefix)
}

// isTrampoline reports whether s may be one of trampolines.
func isTrampoline(s textsyms.Symbol) bool {
	return slices.ContainsFunc(trampolines, func(t trampoline) bool { return t.matches(s) })
}

// A trampolineStepper is the module.Stepper for the trampolines that perf maps list.
type trampolineStepper struct{ names lineage }

func (ts trampolineStepper) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	s, _, _ := ts.names.find(addr) // damage is reported with the names
	for _, t := range trampolines {
		if t.arch == regs.Arch() && t.matches(s) && regs.SP() != 0 {
			return t.step(regs, mem, addr-s.Start)
		}
	}
	return machine.Declined, nil
}

// step turns regs, which are those at an offset in t, into the caller's.
func (t trampoline) step(regs *machine.Regs, mem machine.Memory, offset uint64) (machine.Outcome, error) {
	abi := rule.ABIOf(t.arch)
	cfa := regs.SP()
	switch {
	case t.opened <= offset && offset < t.closed:
		cfa += trampolineFrame
	case !abi.HasLinkRegister():
		cfa += wordSize
	}

	isSaved := t.saved <= offset && offset < t.closed
	pc, known := regs.Get(abi.Link)
	fault := rule.Fault{Kind: rule.Unknown, Reg: abi.Link}
	if isSaved || !abi.HasLinkRegister() {
		pc, known = wordAt(mem, cfa-wordSize)
		fault = rule.Fault{Kind: rule.Unreadable, Addr: cfa - wordSize}
	}
	if !known {
		return machine.Declined, fault.Err(t.arch)
	}
	(abi.General() &^ abi.CalleeSaved).ForgetIn(regs)
	regs.SetPC(pc)
	regs.SetSP(cfa)
	return machine.Called, nil
}

// wordAt reads eight bytes. From the unwinder's own memory it allocates nothing.
func wordAt(mem machine.Memory, addr uint64) (uint64, bool) {
	words, ok := mem.(*rule.Memory)
	if !ok {
		words = &rule.Memory{Rest: mem}
	}
	return words.Word(addr)
}
