package record

import (
	"bytes"
	"debug/elf"
)

var x86 = &arch{
	name:    "x86-64",
	machine: elf.EM_X86_64,
	registerNames: []string{
		"rip", "rsp", "rax", "rdi", "rsi", "rdx", "rcx", "rbx", "rbp",
		"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
	},
	pc:            0,
	sp:            1,
	link:          linkOnStack,
	returnSlot:    wordSize,
	redZone:       128,
	syscallNumber: 2,
	syscallArgs:   [2]int{3, 4},
	syscalls: map[Word]syscallKind{
		13: sysSigaction,
		15: sysSigreturn,
		60: sysExit, 231: sysExit,
		56: sysSpawn, 57: sysSpawn, 58: sysSpawn, 59: sysSpawn, 322: sysSpawn, 435: sysSpawn,
	},
	maxInstructionSize: 15,
	decode:             decodeX86,
}

func decodeX86(code []byte) instruction {
	prefixes := 0
	for prefixes < len(code)-2 && isX86Prefix(code[prefixes]) {
		prefixes++
	}
	opcode, next := code[prefixes], code[prefixes+1]
	extension := next >> 3 & 7 // the reg field of ModRM
	switch {
	case opcode == 0xe8, opcode == 0xff && extension == 2:
		return instruction{op: opCall, link: linkOnStack}
	case opcode == 0xc3, opcode == 0xc2:
		return instruction{op: opReturn}
	case opcode == 0xff && extension == 4:
		return instruction{op: opIndirectJump}
	case opcode == 0x0f && next == 0x05:
		return instruction{op: opSyscall, size: Word(prefixes + 2)}
	}
	return instruction{}
}

var x86LegacyPrefixes = []byte{0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3}

func isX86Prefix(b byte) bool {
	isREX := b&0xf0 == 0x40
	return isREX || bytes.IndexByte(x86LegacyPrefixes, b) >= 0
}
