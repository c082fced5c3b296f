package record

import (
	"debug/elf"
	"encoding/binary"
)

const arm64LR = 30

var arm64 = &arch{
	name:               "arm64",
	machine:            elf.EM_AARCH64,
	emulator:           "qemu-aarch64 -cpu max",
	registerNames:      append(xRegisters(0, 30), "sp", "pc"),
	pc:                 32,
	sp:                 31,
	link:               arm64LR,
	syscallNumber:      8,
	syscallArgs:        [2]int{0, 1},
	syscalls:           genericSyscalls,
	maxInstructionSize: 4,
	decode:             decodeARM64,
}

func decodeARM64(code []byte) instruction {
	bits := binary.LittleEndian.Uint32(code)
	// The mask ignores the operands and the pointer-authentication variants.
	registerBranch := bits & 0xfefff000
	switch {
	case bits&0xfc000000 == 0x94000000, registerBranch == 0xd63f0000: // bl, blr
		return instruction{op: opCall, link: arm64LR}
	case registerBranch == 0xd65f0000: // ret
		return instruction{op: opReturn}
	case registerBranch == 0xd61f0000: // br
		return instruction{op: opIndirectJump}
	case bits&0xffe0001f == 0xd4000001: // svc
		return instruction{op: opSyscall, size: 4}
	case bits&0x3fe00000 == 0x08400000, bits&0xbfe00000 == 0x88600000: // ldxr, ldxp
		return instruction{op: opLoadExclusive}
	case bits&0x3fe00000 == 0x08000000, bits&0xbfe00000 == 0x88200000: // stxr, stxp
		return instruction{op: opStoreExclusive, size: 4}
	}
	return instruction{}
}
