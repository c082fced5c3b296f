package corefile

import (
	"encoding/binary"
	"fmt"
	"slices"

	"example.com/unspool/machine"
)

// A Thread is what the notes say of one thread.
type Thread struct {
	TID, Signal int
	Regs        machine.Regs
	PACMask     uint64 // on arm64, the bits of a code pointer that hold its signature
	Siginfo     []byte // the start of the siginfo_t of Signal, if the core has it
}

// prstatusSize is the size of struct elf_prstatus. It tells a Linux core from
// that of another system, which numbers its notes alike.
var prstatusSize = map[machine.Arch]int{machine.AMD64: 336, machine.ARM64: 392, machine.RISCV64: 376}

// parsePRStatus reads struct elf_prstatus, which starts each thread's notes.
func (r *noteReader) parsePRStatus(desc []byte) {
	// These are the offsets of its fields, on every architecture that is read.
	const prCursig, prPID, prReg = 12, 32, 112
	// If this note is damaged, the register sets after it belong to no thread.
	r.current = nil
	if len(desc) != prstatusSize[r.Arch] {
		r.addProblem(fmt.Errorf("an NT_PRSTATUS note has %d bytes, where Linux on %v has %d", len(desc), r.Arch, prstatusSize[r.Arch]))
		return
	}
	regs, err := machine.PtraceRegs(r.Arch, desc[prReg:])
	if err != nil {
		r.addProblem(err)
		return
	}
	r.Threads = append(r.Threads, Thread{
		TID:    int(int32(binary.LittleEndian.Uint32(desc[prPID:]))),
		Signal: int(binary.LittleEndian.Uint16(desc[prCursig:])),
		Regs:   regs,
	})
	r.current = &r.Threads[len(r.Threads)-1]
}

// AddRegisterSet takes what unwinding needs from one of the register sets beyond
// the general one, and ignores any other.
func (t *Thread) AddRegisterSet(typ uint32, set []byte) {
	switch t.Regs.Arch() {
	case machine.ARM64:
		t.addARM64Set(typ, set)
	case machine.RISCV64:
		t.addRISCVSet(typ, set)
	}
}

// addRISCVSet reads the size of a vector register from struct __riscv_v_regset_state.
func (t *Thread) addRISCVSet(typ uint32, set []byte) {
	const vlenbOffset = 32 // after vstart, vl, vtype and vcsr
	if typ != NTRISCVVector || len(set) < vlenbOffset+8 {
		return
	}
	if size := binary.LittleEndian.Uint64(set[vlenbOffset:]); size != 0 {
		vlenb, _ := machine.RISCV64.Reg("vlenb")
		t.Regs.Set(vlenb, size)
	}
}

func (t *Thread) addARM64Set(typ uint32, set []byte) {
	const (
		structSize   = 16    // of both struct user_pac_mask and struct user_sve_header
		insnMask     = 8     // an offset in struct user_pac_mask
		vl, flags    = 8, 12 // offsets in struct user_sve_header
		svePTRegsSVE = 1     // SVE_PT_REGS_SVE, in flags
	)
	if len(set) < structSize {
		return
	}
	// In streaming mode the vector length of NT_ARM_SSVE is the one in force.
	streaming := typ == NTARMSSVE && set[flags]&svePTRegsSVE != 0
	switch {
	case typ == NTARMPACMask:
		t.PACMask = binary.LittleEndian.Uint64(set[insnMask:])
	case typ == NTARMSVE || streaming:
		// The size of a frame that holds vectors is given in terms of VG, the
		// vector length in 64-bit granules.
		if length := binary.LittleEndian.Uint16(set[vl:]); length != 0 {
			vg, _ := machine.ARM64.Reg("vg")
			t.Regs.Set(vg, uint64(length)/8)
		}
	}
}

// putSignalledFirst moves the first thread that has a signal to the front, and
// takes the signal from all others. The kernel and gdb give the signal to every
// thread, and list the one that took it first.
func putSignalledFirst(threads []Thread) {
	index := slices.IndexFunc(threads, func(t Thread) bool { return t.Signal != 0 })
	if index < 0 {
		return
	}
	signalled := threads[index]
	copy(threads[1:], threads[:index])
	for i := range threads {
		threads[i].Signal = 0
	}
	threads[0] = signalled
}
