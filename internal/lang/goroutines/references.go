package goroutines

import (
	"encoding/binary"
	"slices"

	"example.com/unspool/machine"
)

// This file finds the variables that a function uses, by the instructions with which
// Go's assembler reaches one. Whoever asks checks what lies at each address, so an
// address too many does no harm, and x86-64 code need not be split into instructions.

// maxScannedCode is several times the size of any function that is scanned.
const maxScannedCode = 16 << 10

var le = binary.LittleEndian

// references returns, in order, the addresses that the code at start refers to.
func references(arch machine.Arch, code []byte, start uint64) (addrs []uint64) {
	var decode func(code []byte, pc uint64) (uint64, bool)
	var step int
	switch arch {
	case machine.AMD64:
		decode, step = referenceAMD64, 1
	case machine.ARM64:
		decode, step = referenceARM64, 4
	case machine.RISCV64:
		decode, step = referenceRISCV64, 2
	default:
		return nil
	}
	const longest = 8
	for i := 0; i+longest <= len(code); i += step {
		if addr, ok := decode(code[i:], start+uint64(i)); ok {
			addrs = append(addrs, addr)
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// referenceAMD64 knows a mov or a lea of a whole word, relative to rip:
//
//	48 8b 05 xx xx xx xx    mov x(%rip), %rax
func referenceAMD64(code []byte, pc uint64) (uint64, bool) {
	const store, load, lea, size = 0x89, 0x8b, 0x8d, 7
	hasREXW := code[0]&0xf8 == 0x48
	isMove := code[1] == store || code[1] == load || code[1] == lea
	isRelative := code[2]&0xc7 == 0x05
	return pc + size + uint64(int32(le.Uint32(code[3:]))), hasREXW && isMove && isRelative
}

// referenceARM64 knows a pair that makes an address from its page and the rest:
//
//	adrp x27, page
//	add  x0, x27, #rest    or    ldr x0, [x27, #rest]    or    str x0, [x27, #rest]
func referenceARM64(code []byte, pc uint64) (uint64, bool) {
	first, second := le.Uint32(code), le.Uint32(code[4:])
	isADRP := first&0x9f000000 == 0x90000000
	if usesPage := second>>5&31 == first&31; !isADRP || !usesPage {
		return 0, false
	}
	pages := int32((first>>5&0x7ffff<<2|first>>29&3)<<11) >> 11
	page := pc&^0xfff + uint64(pages)<<12
	rest := uint64(second >> 10 & 0xfff)
	const add, load, store = 0x91000000, 0xf9400000, 0xf9000000
	switch second & 0xffc00000 {
	case add:
		return page + rest, true
	case load, store:
		return page + rest*wordSize, true
	}
	return 0, false
}

// referenceRISCV64 knows the like pair, neither half of which is ever compressed:
//
//	auipc t6, upper
//	addi  a0, t6, rest    or    ld a0, rest(t6)    or    sd a0, rest(t6)
func referenceRISCV64(code []byte, pc uint64) (uint64, bool) {
	first, second := le.Uint32(code), le.Uint32(code[4:])
	isAUIPC := first&0x7f == 0x17
	if usesUpper := second>>15&31 == first>>7&31; !isAUIPC || !usesUpper {
		return 0, false
	}
	upper := pc + uint64(int32(first&0xfffff000))
	const addi, load, store = 0x0013, 0x3003, 0x3023
	switch second & 0x707f {
	case addi, load:
		return upper + uint64(int32(second)>>20), true
	case store:
		return upper + uint64(int32(second)>>25<<5|int32(second>>7&31)), true
	}
	return 0, false
}
