package unwind_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// This file writes small ELF programs, so that a test can state the code and
// the unwind table of each function beside the stack that it unwinds.

const (
	loadAddr     = 0x40_0000
	textOffset   = 0x1000
	functionSize = 0x100 // each function starts at a multiple of this
)

// A function is one function of a program.
type function struct {
	code string // its bytes in hexadecimal; spaces are ignored
	cfi  []byte // the instructions of its FDE; nil if it has no FDE
}

// at returns the address of a byte of the program's nth function.
func at(n int, offset uint64) uint64 {
	return loadAddr + textOffset + uint64(n)*functionSize + offset
}

// filler is the code of a function that only its table describes.
func filler(size int) string { return strings.Repeat("00", size) }

// The call frame instructions (DWARF 5, 6.4.2). The CIE's code alignment factor
// is 1, and its data alignment factor is -8.

func cfi(instructions ...[]byte) []byte { return append([]byte{0}, slices.Concat(instructions...)...) }
func advance(size byte) []byte          { return []byte{0x40 | size} }
func undefined(reg byte) []byte         { return []byte{0x07, reg} }

func defCFA(reg byte, offset uint64) []byte {
	return binary.AppendUvarint([]byte{0x0c, reg}, offset)
}

func savedBelowCFA(reg byte, distance uint64) []byte {
	return binary.AppendUvarint([]byte{0x80 | reg}, distance/8)
}

// An abi has the DWARF numbers that the psABI of an architecture gives.
type abi struct {
	machine elf.Machine
	sp, fp  byte
	ret     byte // the column of the return address
	saved   byte // a callee-saved register other than fp
}

var abis = map[machine.Arch]abi{
	machine.AMD64:   {elf.EM_X86_64, 7, 6, 16, 3},
	machine.ARM64:   {elf.EM_AARCH64, 31, 29, 30, 19},
	machine.RISCV64: {elf.EM_RISCV, 2, 8, 1, 9},
}

// program returns a space in which an executable with these functions is mapped.
// The first function is its entry point.
func program(t testing.TB, a machine.Arch, functions ...function) *module.Space {
	return new(module.Space).Map(module.Mapping{
		Start: at(0, 0), End: at(len(functions), 0), Offset: textOffset, Module: executable(t, a, functions...),
	})
}

func executable(t testing.TB, a machine.Arch, functions ...function) *module.Module {
	t.Helper()
	text := make([]byte, len(functions)*functionSize)
	symbols := []elf.Sym64{{}}
	frames := commonEntry(a)
	for i, f := range functions {
		code, err := hex.DecodeString(strings.ReplaceAll(f.code, " ", ""))
		if err != nil {
			t.Fatal(err)
		}
		copy(text[i*functionSize:], code)
		start, size := at(i, 0), uint64(len(code))
		symbols = append(symbols, elf.Sym64{
			Name: 1, Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC), Shndx: 1, Value: start, Size: size,
		})
		if f.cfi != nil {
			toCIE := uint32(len(frames) + 4)
			frames = append(frames, withLength(pack(toCIE, start, size, f.cfi))...)
		}
	}
	frames = append(frames, 0, 0, 0, 0)

	const names = "\x00f\x00.text\x00.eh_frame\x00.symtab\x00.strtab\x00"
	image := make([]byte, textOffset)
	sections := []elf.Section64{{}}
	add := func(name string, data []byte, s elf.Section64) {
		s.Name, s.Off, s.Size = uint32(strings.Index(names, name)), uint64(len(image)), uint64(len(data))
		if s.Flags&uint64(elf.SHF_ALLOC) != 0 {
			s.Addr = loadAddr + s.Off
		}
		sections = append(sections, s)
		image = append(image, data...)
	}
	add(".text", text, elf.Section64{Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC | elf.SHF_EXECINSTR)})
	add(".eh_frame", frames, elf.Section64{Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC)})
	add(".symtab", pack(symbols), elf.Section64{Type: uint32(elf.SHT_SYMTAB), Link: 4, Info: 1, Entsize: elf.Sym64Size})
	add(".strtab", []byte(names), elf.Section64{Type: uint32(elf.SHT_STRTAB)})

	size := uint64(len(image))
	copy(image, pack(
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), 1},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(abis[a].machine), Version: 1, Entry: at(0, 0), Ehsize: 64,
			Phoff: 64, Phentsize: 56, Phnum: 1,
			Shoff: size, Shentsize: 64, Shnum: uint16(len(sections)), Shstrndx: 4,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAddr, Filesz: size, Memsz: size},
	))
	image = append(image, pack(sections)...)

	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	return store.Image("program", bytes.NewReader(image), int64(len(image)))
}

// commonEntry returns the CIE, which has the rule at a function's first instruction.
func commonEntry(a machine.Arch) []byte {
	abi := abis[a]
	initial := defCFA(abi.sp, 0)
	if a == machine.AMD64 {
		initial = cfi(defCFA(abi.sp, 8), savedBelowCFA(abi.ret, 8))
	}
	const version, noAugmentation, codeFactor, minusEight = 1, 0, 1, 0x78
	return withLength(pack(uint32(0), []byte{version, noAugmentation, codeFactor, minusEight, abi.ret}, initial))
}

func withLength(entry []byte) []byte { return pack(uint32(len(entry)), entry) }

func pack(values ...any) (data []byte) {
	for _, v := range values {
		var err error
		if data, err = binary.Append(data, binary.LittleEndian, v); err != nil {
			panic(err)
		}
	}
	return data
}
