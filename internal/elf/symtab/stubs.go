package symtab

import (
	"debug/elf"
	"math"

	"example.com/unspool/machine"
)

// A stubFormat is what the PLT stubs of one architecture look like.
type stubFormat struct {
	align     int    // a power of two; every stub starts at a multiple of it
	irelative uint32 // the relocation that calls an IFUNC's resolver
	// decode reads the stub at the start of code, which lies at addr. jmprel is
	// the table of DT_JMPREL.
	decode func(code []byte, addr uint64, jmprel []byte) (decodedStub, bool)
}

// padding returns the distance from offset to the next place where a stub may start.
func (f stubFormat) padding(offset uint64) int { return int(-offset % uint64(f.align)) }

type decodedStub struct {
	slot uint64 // the address of the GOT slot that it jumps through
	read int    // how many bytes were recognized
	size int    // how many it takes, unless another stub starts sooner
}

var stubFormats = map[machine.Arch]stubFormat{
	machine.AMD64:   {align: 8, irelative: uint32(elf.R_X86_64_IRELATIVE), decode: decodeAMD64},
	machine.ARM64:   {align: 4, irelative: uint32(elf.R_AARCH64_IRELATIVE), decode: decodeARM64},
	machine.RISCV64: {align: 4, irelative: rRISCVIRelative, decode: decodeRISCV64},
}

const rRISCVIRelative = 58 // R_RISCV_IRELATIVE, which debug/elf lacks

// An x86Pattern matches an instruction by the bytes before its operand.
type x86Pattern struct {
	opcode      string
	operandSize int
}

// An x86Matcher consumes x86-64 instructions from the start of code.
type x86Matcher struct {
	code    []byte
	read    int
	operand []byte // the operand of the last instruction that was taken
}

// take consumes the next instruction if it matches one of the patterns.
func (m *x86Matcher) take(patterns ...x86Pattern) bool {
	rest := m.code[m.read:]
	for _, p := range patterns {
		size := len(p.opcode) + p.operandSize
		if len(rest) >= size && string(rest[:len(p.opcode)]) == p.opcode {
			m.operand = rest[len(p.opcode):size]
			m.read += size
			return true
		}
	}
	return false
}

// decodeAMD64 reads these forms, each after an optional endbr64:
//
//	[bnd] jmp *slot(%rip)                 GNU ld, gold and lld
//	mov $index, %r11d; jmp *slot(%rip)    mold
//	mov slot(%rip), %r11                  lld -z retpolineplt
//
// and this one only after an endbr64, without which it is the tail of the first:
//
//	push $index; [bnd] jmp header         the lazy half of a stub in .plt.sec
func decodeAMD64(code []byte, addr uint64, jmprel []byte) (decodedStub, bool) {
	const usualSize, retpolineSize = 16, 32
	var (
		endbr64    = x86Pattern{"\xf3\x0f\x1e\xfa", 0}
		pushIndex  = x86Pattern{"\x68", 4}
		jmp        = x86Pattern{"\xe9", 4}
		bndJmp     = x86Pattern{"\xf2\xe9", 4}
		loadR11    = x86Pattern{"\x4c\x8b\x1d", 4}
		movIndex   = x86Pattern{"\x41\xbb", 4}
		jmpSlot    = x86Pattern{"\xff\x25", 4}
		bndJmpSlot = x86Pattern{"\xf2\xff\x25", 4}
	)
	m := x86Matcher{code: code}
	if m.take(endbr64) && m.take(pushIndex) {
		// The lazy half does not name its slot, but the relocation that fills it.
		at := uint64(le.Uint32(m.operand)) * relaSize
		if at+relaSize > uint64(len(jmprel)) || !m.take(jmp, bndJmp) {
			return decodedStub{}, false
		}
		return decodedStub{slot: readRelocation(jmprel[at:]).slot, read: usualSize, size: usualSize}, true
	}
	size := retpolineSize
	if !m.take(loadR11) {
		size = usualSize
		m.take(movIndex)
		if !m.take(jmpSlot, bndJmpSlot) {
			return decodedStub{}, false
		}
	}
	rip := addr + uint64(m.read)
	displacement := int32(le.Uint32(m.operand))
	return decodedStub{slot: rip + uint64(displacement), read: m.read, size: size}, true
}

// A wordPattern matches the 32-bit instructions that have these bits under mask.
type wordPattern struct{ mask, bits uint32 }

func exactly(instruction uint32) wordPattern { return wordPattern{math.MaxUint32, instruction} }

// A wordMatcher consumes 32-bit instructions from the start of code.
type wordMatcher struct {
	code []byte
	read int
	last uint32 // the last instruction that was taken
}

// take consumes the next instruction if it matches one of the patterns.
func (m *wordMatcher) take(patterns ...wordPattern) bool {
	if len(m.code)-m.read < 4 {
		return false
	}
	next := le.Uint32(m.code[m.read:])
	for _, p := range patterns {
		if next&p.mask == p.bits {
			m.last = next
			m.read += 4
			return true
		}
	}
	return false
}

// decodeARM64 reads the form of the System V ABI for the Arm 64-bit
// Architecture, "Procedure Linkage Table":
//
//	[bti c]; adrp x16, slot; ldr x17, [x16, :lo12:slot]
//	[add x16, x16, :lo12:slot]; [autia1716]; br x17; [nop ...]
func decodeARM64(code []byte, addr uint64, _ []byte) (decodedStub, bool) {
	const maxSize, pageSize = 24, 4096
	var (
		btiC      = exactly(0xd503245f)
		adrpX16   = wordPattern{0x9f00001f, 0x90000010}
		ldrX17    = wordPattern{0xffc003ff, 0xf9400211}
		addX16    = wordPattern{0xffc003ff, 0x91000210}
		autia1716 = exactly(0xd503219f)
		autib1716 = exactly(0xd50321df)
		brX17     = exactly(0xd61f0220)
		nop       = exactly(0xd503201f)
		brk       = wordPattern{0xffe0001f, 0xd4200000}
	)
	m := wordMatcher{code: code}
	m.take(btiC)
	ownPage := (addr + uint64(m.read)) &^ (pageSize - 1)
	if !m.take(adrpX16) {
		return decodedStub{}, false
	}
	slotPage := ownPage + uint64(adrpPages(m.last)*pageSize)
	if !m.take(ldrX17) {
		return decodedStub{}, false
	}
	imm12 := (m.last >> 10) & 0xfff // counts 8-byte words
	slot := slotPage + uint64(imm12)*8
	m.take(addX16)
	m.take(autia1716, autib1716)
	if !m.take(brX17) {
		return decodedStub{}, false
	}
	for m.read < maxSize {
		if !m.take(nop, brk) {
			break
		}
	}
	return decodedStub{slot: slot, read: m.read, size: m.read}, true
}

// adrpPages returns the operand of an adrp, a signed number of 21 bits in two fields.
func adrpPages(instruction uint32) int64 {
	const unusedBits = 32 - 21
	immhi := (instruction >> 5) & 0x7ffff
	immlo := (instruction >> 29) & 3
	pages := immhi<<2 | immlo
	return int64(int32(pages<<unusedBits) >> unusedBits)
}

// decodeRISCV64 reads the form of the RISC-V psABI, "Procedure Linkage Table":
//
//	[lpad]; auipc t3, %pcrel_hi(slot); ld t3, %pcrel_lo(slot)(t3); jalr t1, t3
func decodeRISCV64(code []byte, addr uint64, _ []byte) (decodedStub, bool) {
	const size = 16
	var (
		lpad     = wordPattern{0xfff, 0x017}
		auipcT3  = wordPattern{0xfff, 0xe17}
		ldT3     = wordPattern{0xfffff, 0xe3e03}
		jalrT1T3 = exactly(0x000e0367)
	)
	m := wordMatcher{code: code}
	m.take(lpad)
	pc := addr + uint64(m.read)
	if !m.take(auipcT3) {
		return decodedStub{}, false
	}
	high := int32(m.last &^ 0xfff)
	if !m.take(ldT3) {
		return decodedStub{}, false
	}
	low := int32(m.last) >> 20
	if !m.take(jalrT1T3) {
		return decodedStub{}, false
	}
	return decodedStub{slot: pc + uint64(high) + uint64(low), read: m.read, size: size}, true
}
