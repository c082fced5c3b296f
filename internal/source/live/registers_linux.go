package live

import (
	"debug/elf"
	"errors"
	"fmt"

	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/machine"
)

// extraRegisterSets lists what unwinding needs beyond the general registers. It
// is all that is particular to an architecture in this package.
var extraRegisterSets = map[machine.Arch][]uint32{
	// The bits that sign a return address, and the length of an SVE vector.
	machine.ARM64: {corefile.NTARMPACMask, corefile.NTARMSVE, corefile.NTARMSSVE},
	// The size of a vector register.
	machine.RISCV64: {corefile.NTRISCVVector},
}

const (
	generalSetSize = 512 // more than any architecture's
	extraSetSize   = 40  // only the start of each is needed
)

// registers reads a thread's register sets. They have the form of a core's notes,
// which is why package corefile decodes them.
func (c *copier) registers(thread ptrace.Thread) (state corefile.Thread, err error) {
	if !thread.Stopped {
		// It is in an uninterruptible sleep, where /proc shows two of its registers.
		pc, sp, ok := ptrace.Asleep(c.pid, thread.TID)
		if !ok {
			return state, errors.New("it did not stop")
		}
		state.Regs = machine.NewRegs(c.arch, pc, sp)
		return state, nil
	}
	general, err := thread.RegisterSet(uint32(elf.NT_PRSTATUS), generalSetSize)
	if err != nil {
		return state, err
	}
	state.Regs, err = machine.PtraceRegs(c.arch, general)
	if err != nil {
		return state, fmt.Errorf("a 32-bit process: %w", errors.ErrUnsupported)
	}
	for _, note := range extraRegisterSets[c.arch] {
		set, _ := thread.RegisterSet(note, extraSetSize) // the processor may lack the feature
		state.AddRegisterSet(note, set)
	}
	return state, nil
}
