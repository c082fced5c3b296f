package cfi_test

import (
	"encoding/binary"
	"slices"

	"example.com/unspool/cfi"
	"example.com/unspool/machine"
)

// This file assembles sections byte by byte.

var le = binary.LittleEndian

func uleb(v uint64) []byte { return binary.AppendUvarint(nil, v) }

func sleb(v int64) (b []byte) {
	for ; v < -64 || v > 63; v >>= 7 {
		b = append(b, byte(v)|0x80)
	}
	return append(b, byte(v)&0x7f)
}

func u16(v uint64) []byte { return le.AppendUint16(nil, uint16(v)) }
func u32(v uint64) []byte { return le.AppendUint32(nil, uint32(v)) }
func u64(v uint64) []byte { return le.AppendUint64(nil, v) }

func cat(parts ...[]byte) []byte { return slices.Concat(parts...) }

func op(code byte, operands ...[]byte) []byte { return append([]byte{code}, cat(operands...)...) }

// block is an expression with its length.
func block(code ...[]byte) []byte { return cat(uleb(uint64(len(cat(code...)))), cat(code...)) }

// entry is a CIE or FDE with a 32-bit length.
func entry(parts ...[]byte) []byte { return cat(u32(uint64(len(cat(parts...)))), cat(parts...)) }

// x86-64 registers, by DWARF number.
const (
	rax, rbx, rbp, rsp, r12, rip = 0, 3, 6, 7, 12, 16
)

const (
	sectionAddr = 0x8000
	funcStart   = 0x1000
	funcSize    = 0x100000
)

// atEntry is the x86-64 CIE's program: the CFA is rsp+8, and rip is at CFA-8.
var atEntry = cat(op(0x0c, uleb(rsp), uleb(8)), op(0x80|rip, uleb(1)))

// plainCIE has no augmentation, so its FDEs have 8-byte absolute addresses.
var plainCIE = entry(u32(0), []byte{1, 0}, uleb(1), sleb(-8), []byte{rip}, atEntry)

// withFDE appends an FDE for the plain CIE at the start of section.
func withFDE(section []byte, start, size uint64, program ...[]byte) []byte {
	return cat(section, entry(u32(uint64(len(section)+4)), u64(start), u64(size), cat(program...)))
}

func mustNew(s cfi.Section) *cfi.Table {
	t, err := cfi.New(s)
	if err != nil {
		panic(err)
	}
	return t
}

func x86Table(section []byte) *cfi.Table {
	return mustNew(cfi.Section{Arch: machine.AMD64, Data: section, Addr: sectionAddr})
}

// function returns an x86-64 table of one function, at funcStart.
func function(program ...[]byte) *cfi.Table {
	return x86Table(withFDE(plainCIE, funcStart, funcSize, program...))
}
