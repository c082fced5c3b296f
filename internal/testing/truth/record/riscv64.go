package record

import (
	"debug/elf"
	"encoding/binary"
	"slices"
)

const (
	riscvZero = 0
	riscvRA   = 1
	riscvT0   = 5
)

var riscv64 = &arch{
	name:               "riscv64",
	machine:            elf.EM_RISCV,
	emulator:           "qemu-riscv64",
	registerNames:      slices.Concat([]string{""}, xRegisters(1, 31), []string{"pc"}),
	pc:                 32,
	sp:                 2,
	link:               riscvRA,
	syscallNumber:      17,
	syscallArgs:        [2]int{10, 11},
	syscalls:           genericSyscalls,
	maxInstructionSize: 4,
	decode:             decodeRISCV,
}

func decodeRISCV(code []byte) instruction {
	bits := binary.LittleEndian.Uint32(code)
	rd, rs1 := bits>>7&31, bits>>15&31 // compressed jumps keep rs1 in rd's place
	switch {
	case bits&0xf07f == 0x8002 && rd != riscvZero: // c.jr
		return riscvJump(riscvZero, rd)
	case bits&0xf07f == 0x9002 && rd != riscvZero: // c.jalr
		return riscvJump(riscvRA, rd)
	case bits&0x707f == 0x67: // jalr
		return riscvJump(rd, rs1)
	case bits&0x7f == 0x6f && (rd == riscvRA || rd == riscvT0): // jal
		return riscvJump(rd, riscvZero)
	case bits == 0x73: // ecall
		return instruction{op: opSyscall, size: 4}
	}
	return instruction{}
}

// riscvJump classifies a jump by its registers. Only ra and t0 link: the
// "jalr t1, t3" of a PLT entry never comes back. "jr t0" may be a millicode
// return or an ordinary jump; the shadow stack tells them apart by target.
func riscvJump(rd, rs1 uint32) instruction {
	switch {
	case rd == riscvRA:
		return instruction{op: opCall, link: riscvRA}
	case rd == riscvT0:
		return instruction{op: opMillicodeCall, link: riscvT0}
	case rs1 == riscvRA:
		return instruction{op: opReturn}
	}
	return instruction{op: opIndirectJump}
}
