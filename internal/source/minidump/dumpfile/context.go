package dumpfile

import (
	"encoding/binary"

	"example.com/unspool/machine"
)

// A contextLayout says where a thread's context has its registers. They are words
// that follow one another.
type contextLayout struct {
	arch    machine.Arch
	flagsAt int
	flags   uint32 // any of these bits in context_flags marks the architecture
	regsAt  int
	regs    []machine.Reg // by DWARF number, in the context's order
	pcAt    int
}

// maxContextRead reaches the last register that any layout has.
const maxContextRead = 272

var contextLayouts = []contextLayout{
	// MDRawContextAMD64 has rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 to r15, and rip.
	{
		arch: machine.AMD64, flagsAt: 48, flags: 0x00100000, pcAt: 248,
		regsAt: 120, regs: []machine.Reg{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15},
	},
	// Crashpad's MDRawContextARM64 and the MDRawContextARM64_Old of Breakpad and lldb
	// differ in their flags, but both have x0 to x30, sp and pc at the same place.
	{arch: machine.ARM64, flags: 0x00400000 | 0x80000000, regsAt: 8, regs: registersFrom(0), pcAt: 264},
	// MDRawContextRISCV64 has pc in the place of x0.
	{arch: machine.RISCV64, flags: 0x08000000, regsAt: 16, regs: registersFrom(1), pcAt: 8},
}

// registersFrom returns the numbers from first to 31.
func registersFrom(first machine.Reg) (regs []machine.Reg) {
	for r := first; r < 32; r++ {
		regs = append(regs, r)
	}
	return regs
}

// matches reports whether data is such a context, and has all the general registers.
func (c *contextLayout) matches(data []byte) bool {
	end := max(c.regsAt+8*len(c.regs), c.pcAt+8)
	return len(data) >= end && binary.LittleEndian.Uint32(data[c.flagsAt:])&c.flags != 0
}

// readContext returns the registers at l, or the zero Regs. If the architecture is not
// known yet, the context tells it.
func (f *File) readContext(l location) machine.Regs {
	data := f.read(l, maxContextRead)
	for i := range contextLayouts {
		c := &contextLayouts[i]
		mayBe := f.Arch == c.arch || (f.Arch == 0 && isSizeOf(c.arch, l.size))
		if !mayBe || !c.matches(data) {
			continue
		}
		f.Arch = c.arch
		regs := machine.NewRegs(c.arch, binary.LittleEndian.Uint64(data[c.pcAt:]), 0)
		for k, reg := range c.regs {
			regs.Set(reg, binary.LittleEndian.Uint64(data[c.regsAt+8*k:]))
		}
		return regs
	}
	return machine.Regs{}
}

// isSizeOf tells x86-64's context from the others, which have a register where it has
// its flags. Breakpad's is the only one that is ever read without a known architecture.
func isSizeOf(arch machine.Arch, size uint64) bool {
	const amd64Size = 1232
	return (arch == machine.AMD64) == (size == amd64Size)
}
