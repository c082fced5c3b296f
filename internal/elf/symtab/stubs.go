package symtab

import (
	"bytes"
	"debug/elf"

	"example.com/unspool/machine"
)

// A stubFormat is what the PLT stubs of one architecture look like.
type stubFormat struct {
	align     int
	irelative uint32 // the relocation that calls an IFUNC's resolver
	// decode reads the stub at the start of code, which lies at addr. lazy is
	// the table of DT_JMPREL.
	decode func(code []byte, addr uint64, lazy []byte) (decoded, bool)
}

type decoded struct {
	slot uint64
	read int // bytes that were recognized
	size int // bytes that it takes, unless another stub starts sooner
}

var stubFormats = map[machine.Arch]stubFormat{
	machine.AMD64:   {8, uint32(elf.R_X86_64_IRELATIVE), decodeAMD64},
	machine.ARM64:   {4, uint32(elf.R_AARCH64_IRELATIVE), decodeARM64},
	machine.RISCV64: {4, rRISCVIRelative, decodeRISCV64},
}

const rRISCVIRelative = 58 // R_RISCV_IRELATIVE, which debug/elf lacks

// decodeAMD64 reads these forms, each after an optional endbr64:
//
//	[bnd] jmp *slot(%rip)                 GNU ld, gold and lld
//	mov $index, %r11d; jmp *slot(%rip)    mold
//	mov slot(%rip), %r11                  lld -z retpolineplt
//	push $index; [bnd] jmp header         the lazy half of a stub in .plt.sec
func decodeAMD64(code []byte, addr uint64, lazy []byte) (decoded, bool) {
	const size, retpolineSize = 16, 32
	rest := code
	// take consumes an opcode and its operand of n bytes.
	var operand []byte
	take := func(n int, opcode ...byte) bool {
		if len(rest) < len(opcode)+n || !bytes.HasPrefix(rest, opcode) {
			return false
		}
		operand, rest = rest[len(opcode):], rest[len(opcode)+n:]
		return true
	}
	ripRelative := func(size int) (decoded, bool) {
		read := len(code) - len(rest)
		return decoded{addr + uint64(read) + uint64(int32(le.Uint32(operand))), read, size}, true
	}

	if take(0, 0xf3, 0x0f, 0x1e, 0xfa) && take(4, 0x68) {
		at := uint64(le.Uint32(operand)) * relaSize
		if at+relaSize > uint64(len(lazy)) || !take(4, 0xe9) && !take(4, 0xf2, 0xe9) {
			return decoded{}, false
		}
		return decoded{le.Uint64(lazy[at:]), size, size}, true
	}
	if take(4, 0x4c, 0x8b, 0x1d) {
		return ripRelative(retpolineSize)
	}
	take(4, 0x41, 0xbb)
	if take(4, 0xff, 0x25) || take(4, 0xf2, 0xff, 0x25) {
		return ripRelative(size)
	}
	return decoded{}, false
}

// words reads 32-bit instructions.
type words struct {
	code []byte
	read int
	last uint32
}

// take consumes the next instruction if its bits under mask equal want.
func (w *words) take(mask, want uint32) bool {
	if len(w.code)-w.read < 4 || le.Uint32(w.code[w.read:])&mask != want {
		return false
	}
	w.last = le.Uint32(w.code[w.read:])
	w.read += 4
	return true
}

func (w *words) takeExactly(want uint32) bool { return w.take(^uint32(0), want) }

// decodeARM64 reads the form of the System V ABI for the Arm 64-bit
// Architecture, "Procedure Linkage Table":
//
//	[bti c]; adrp x16, slot; ldr x17, [x16, :lo12:slot]
//	[add x16, x16, :lo12:slot]; [autia1716]; br x17; [nop ...]
func decodeARM64(code []byte, addr uint64, _ []byte) (decoded, bool) {
	const (
		btiC, autia1716, autib1716 = 0xd503245f, 0xd503219f, 0xd50321df
		brX17, nop, brk            = 0xd61f0220, 0xd503201f, 0xd4200000
		maxSize                    = 24
	)
	w := words{code: code}
	w.takeExactly(btiC)
	page := (addr + uint64(w.read)) &^ 0xfff
	if !w.take(0x9f00001f, 0x90000010) {
		return decoded{}, false
	}
	pages := w.last>>5&0x7ffff<<2 | w.last>>29&3
	page += uint64(int64(int32(pages<<11)) << 1) // 21 signed bits, times 4096
	if !w.take(0xffc003ff, 0xf9400211) {
		return decoded{}, false
	}
	slot := page + uint64(w.last>>10&0xfff)*8
	w.take(0xffc003ff, 0x91000210)
	_ = w.takeExactly(autia1716) || w.takeExactly(autib1716)
	if !w.takeExactly(brX17) {
		return decoded{}, false
	}
	for padded := true; padded && w.read < maxSize; {
		padded = w.takeExactly(nop) || w.take(0xffe0001f, brk)
	}
	return decoded{slot, w.read, w.read}, true
}

// decodeRISCV64 reads the form of the RISC-V psABI, "Procedure Linkage Table":
//
//	[lpad]; auipc t3, %pcrel_hi(slot); ld t3, %pcrel_lo(slot)(t3); jalr t1, t3
func decodeRISCV64(code []byte, addr uint64, _ []byte) (decoded, bool) {
	const lpad, jalrT1T3, size = 0x017, 0x000e0367, 16
	w := words{code: code}
	w.take(0xfff, lpad)
	slot := addr + uint64(w.read)
	if !w.take(0xfff, 0xe17) {
		return decoded{}, false
	}
	slot += uint64(int32(w.last &^ 0xfff))
	if !w.take(0xfffff, 0xe3e03) {
		return decoded{}, false
	}
	slot += uint64(int32(w.last) >> 20)
	if !w.takeExactly(jalrT1T3) {
		return decoded{}, false
	}
	return decoded{slot, w.read, size}, true
}
