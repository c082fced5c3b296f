package postmortem

import "example.com/unspool/machine"

// A dead process cannot be asked to run what(). But nearly every what() is a getter,
// which returns a literal, a member, or c_str() of a member:
//
//	mov 8(%rdi), %rax        ldr x0, [x0, #8]        ld a0, 8(a0)
//	ret                      ret                     ret
//
// So it is interpreted. The interpreter knows only moves, additions, calls and jumps,
// which is enough for such code without optimization too, and the test of one bit by which
// libc++ tells a short string from a long one. At any other instruction, or at memory
// that the capture lacks, it gives up.

const (
	maxGetterSteps = 100
	// The stack and the return address are made up, where no process has memory.
	getterStack  = 0xfff0_0000_0001_0000
	getterReturn = 0xfff0_0000_0000_0000
)

// An interpreter runs one call. A register that the caller did not set is zero, and
// a getter only saves and restores those.
type interpreter struct {
	mem    *memory
	pc     uint64
	regs   [32]uint64 // by their numbers in instructions
	stores map[uint64]uint64
	failed bool

	// The condition flags are known only from a test until the next arithmetic.
	hasFlags, zeroFlag bool
}

// callGetter returns the result of the method at function for an object.
func (e *Examiner) callGetter(function, object uint64) (result uint64, ok bool) {
	in := &interpreter{mem: &e.mem, pc: function, stores: map[uint64]uint64{}}
	var step func()
	var resultReg int
	switch e.sample.Thread.Regs.Arch() {
	case machine.AMD64:
		in.regs[amd64RDI], in.regs[amd64RSP] = object, getterStack
		in.store(getterStack, getterReturn)
		step, resultReg = in.stepAMD64, amd64RAX
	case machine.ARM64:
		in.regs[0], in.regs[arm64SP], in.regs[arm64LR] = object, getterStack, getterReturn
		step, resultReg = in.stepARM64, 0
	case machine.RISCV64:
		in.regs[riscvA0], in.regs[riscvSP], in.regs[riscvRA] = object, getterStack, getterReturn
		step, resultReg = in.stepRISCV64, riscvA0
	default:
		return 0, false
	}
	for i := 0; i < maxGetterSteps && !in.failed && in.pc != getterReturn; i++ {
		step()
	}
	return in.regs[resultReg], !in.failed && in.pc == getterReturn
}

func (in *interpreter) load(addr uint64) uint64 {
	v, ok := in.stores[addr]
	if !ok {
		v, ok = in.mem.word(addr)
	}
	in.failed = in.failed || !ok
	return v
}

func (in *interpreter) loadByte(addr uint64) uint64 { return in.load(addr) & 0xff }

// test sets the flags by the result of an AND.
func (in *interpreter) test(result uint64) { in.hasFlags, in.zeroFlag = true, result == 0 }

// wasZero reports whether the last test gave zero.
func (in *interpreter) wasZero() bool {
	in.failed = in.failed || !in.hasFlags
	return in.zeroFlag
}

// store writes to the made-up stack. Code that writes elsewhere is no getter.
func (in *interpreter) store(addr, v uint64) {
	in.stores[addr] = v
	in.failed = in.failed || addr < getterReturn || addr > getterStack
}

// field returns width bits of an instruction, from bit low up.
func field(insn uint32, low, width int) uint64 { return uint64(insn >> low & (1<<width - 1)) }

// signExtend widens a two's complement number of that many bits.
func signExtend(v uint64, width int) uint64 { return uint64(int64(v<<(64-width)) >> (64 - width)) }
