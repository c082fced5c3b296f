package machine

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
)

// Regs keeps each general register in the slot of its DWARF number, which is below
// 32. The other registers come after them.
const (
	vectorLengthSlot = 32 + iota
	pcSlot
	noSlot
)

// Regs is a set of integer registers, each known or unknown. It holds no
// pointers: assignment copies it and == compares it. The zero value has no
// architecture and no registers.
type Regs struct {
	arch Arch
	// These are copied from the layout, so that the common calls can be inlined.
	numGeneral, sp         uint8
	pcReg, vectorLengthReg Reg

	known uint64         // a bit for each slot of val but the PC's, which is always known
	val   [noSlot]uint64 // zero where unknown, so that == compares only what is known
}

// NewRegs returns a set in which only PC and SP are known.
func NewRegs(a Arch, pc, sp uint64) Regs {
	r := emptyRegs(a)
	r.SetPC(pc)
	r.SetSP(sp)
	return r
}

func emptyRegs(a Arch) Regs {
	l := a.layout()
	return Regs{arch: a, numGeneral: uint8(len(l.regNames)), sp: uint8(l.sp), pcReg: l.pc, vectorLengthReg: l.vectorLength}
}

// PerfRegs reads a PERF_SAMPLE_REGS_USER block: one value per set bit of mask,
// which must include the program counter and the stack pointer.
func PerfRegs(a Arch, mask uint64, values []uint64) (Regs, error) {
	l := a.layout()
	if l == &unsupported {
		return Regs{}, fmt.Errorf("machine: unsupported architecture %v", a)
	}
	if n := bits.OnesCount64(mask); n != len(values) {
		return Regs{}, fmt.Errorf("machine: perf register mask %#x names %d registers, but there are %d values", mask, n, len(values))
	}
	r := emptyRegs(a)
	rest := mask
	for _, v := range values {
		bit := bits.TrailingZeros64(rest)
		rest &= rest - 1 // clears that bit
		switch {
		case bit == l.perfPC:
			r.SetPC(v)
		case bit < len(l.perf):
			r.Set(l.perf[bit], v)
		}
	}
	_, hasSP := r.Get(l.sp)
	hasPC := mask&(1<<l.perfPC) != 0
	if !hasSP || !hasPC {
		return Regs{}, fmt.Errorf("machine: perf register mask %#x lacks the program counter or the stack pointer", mask)
	}
	return r, nil
}

// PtraceRegs reads the NT_PRSTATUS register set, as PTRACE_GETREGSET gives it.
func PtraceRegs(a Arch, regset []byte) (Regs, error) {
	l := a.layout()
	if l == &unsupported {
		return Regs{}, fmt.Errorf("machine: unsupported architecture %v", a)
	}
	if len(regset) < 8*len(l.ptrace) {
		return Regs{}, fmt.Errorf("machine: %d bytes are too few for the registers of %v", len(regset), a)
	}
	r := emptyRegs(a)
	for i, reg := range l.ptrace {
		v := binary.LittleEndian.Uint64(regset[8*i:])
		if i == l.ptracePC {
			r.SetPC(v)
		} else {
			r.Set(reg, v)
		}
	}
	return r, nil
}

// Arch returns the architecture, or 0 for the zero Regs.
func (r *Regs) Arch() Arch { return r.arch }

// PC returns the program counter.
func (r *Regs) PC() uint64 { return r.val[pcSlot] }

// SP returns the stack pointer, or 0 if it is unknown.
func (r *Regs) SP() uint64 { return r.val[r.sp] }

// SetPC sets the program counter.
func (r *Regs) SetPC(v uint64) { r.val[pcSlot] = v }

// SetSP sets the stack pointer.
func (r *Regs) SetSP(v uint64) { r.Set(Reg(r.sp), v) }

// Get returns the value of reg, or 0 and false if it is unknown.
func (r *Regs) Get(reg Reg) (v uint64, known bool) {
	switch slot := r.slot(reg); slot {
	case noSlot:
		return 0, false
	case pcSlot:
		return r.val[slot], true
	default:
		return r.val[slot], r.known>>slot&1 != 0
	}
}

// Set makes reg known. It ignores registers that play no part in unwinding,
// such as vectors.
func (r *Regs) Set(reg Reg, v uint64) {
	if slot := r.slot(reg); slot != noSlot {
		r.val[slot] = v
		r.known |= (1 << slot) &^ (1 << pcSlot)
	}
}

// Forget makes reg unknown. The program counter is always known.
func (r *Regs) Forget(reg Reg) {
	if slot := r.slot(reg); slot < pcSlot {
		r.val[slot] = 0
		r.known &^= 1 << slot
	}
}

// All yields the known registers in order of number, without the program counter.
func (r *Regs) All() iter.Seq2[Reg, uint64] {
	return func(yield func(Reg, uint64) bool) {
		for rest := r.known; rest != 0; rest &= rest - 1 {
			slot := bits.TrailingZeros64(rest)
			reg := Reg(slot)
			if slot == vectorLengthSlot {
				reg = r.vectorLengthReg
			}
			if !yield(reg, r.val[slot]) {
				return
			}
		}
	}
}

// slot returns the index of reg in r.val, or noSlot.
func (r *Regs) slot(reg Reg) uint8 {
	switch {
	case reg < Reg(r.numGeneral):
		return uint8(reg)
	case reg == noReg || reg == 0:
		// Either could match below by mistake: the two are noReg where the
		// architecture lacks them, and 0 in the zero Regs.
		return noSlot
	case reg == r.vectorLengthReg:
		return vectorLengthSlot
	case reg == r.pcReg:
		return pcSlot
	}
	return noSlot
}
