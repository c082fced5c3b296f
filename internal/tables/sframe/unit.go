package sframe

import (
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// magic is SFRAME_MAGIC, 0xdee2, in little-endian order.
const magic = "\xe2\xde"

// Header flags (2.1.3).
const (
	flagFDESorted      = 1 // SFRAME_F_FDE_SORTED
	flagFuncStartPCRel = 4 // SFRAME_F_FDE_FUNC_START_PCREL
)

// abiArch gives the architecture of an ABI identifier (2.2.1).
var abiArch = map[uint8]machine.Arch{
	2: machine.ARM64, // SFRAME_ABI_AARCH64_ENDIAN_LITTLE
	3: machine.AMD64, // SFRAME_ABI_AMD64_ENDIAN_LITTLE
}

// fdeSize gives the size of a descriptor in each version.
var fdeSize = [...]uint64{1: 17, 2: 20, 3: 16}

// A unit is a header with its descriptors and rows.
type unit struct {
	arch             machine.Arch
	version          uint8
	sorted           bool
	fixedFP, fixedRA int8 // offsets from the CFA that rows leave out; 0 for none

	count      uint32 // of descriptors
	fdes, fres []byte

	// A function's start counts from base, or if pcRel from its own descriptor,
	// the first of which is at base.
	base  uint64
	pcRel bool
}

// parseUnit reads the unit that starts data, at addr, and returns its size (2.2).
func parseUnit(data []byte, addr uint64, arch machine.Arch) (u unit, size uint64, err error) {
	r := binread.New(data)
	if string(r.Bytes(2)) != magic {
		return u, 0, errors.New("wrong magic number")
	}
	version := r.U8()
	flags := r.U8()
	abi := r.U8()
	u = unit{arch: arch, version: version, sorted: flags&flagFDESorted != 0, base: addr}
	u.fixedFP = int8(r.U8())
	u.fixedRA = int8(r.U8())
	auxLen := uint64(r.U8())
	u.count = r.U32()
	r.U32() // the number of rows
	freLen := uint64(r.U32())
	fdeOffset := uint64(r.U32())
	freOffset := uint64(r.U32())
	switch {
	case r.Failed():
		return u, 0, errors.New("header is cut short")
	case version == 0 || int(version) >= len(fdeSize):
		return u, 0, fmt.Errorf("unknown version %d", version)
	case abiArch[abi] != arch:
		return u, 0, fmt.Errorf("ABI %d is not that of %v", abi, arch)
	}

	headerEnd := uint64(r.Pos()) + auxLen
	fdeAt := headerEnd + fdeOffset
	fdeEnd := fdeAt + uint64(u.count)*fdeSize[version]
	freAt := headerEnd + freOffset
	freEnd := freAt + freLen
	size = max(fdeEnd, freEnd)
	if size > uint64(len(data)) {
		return u, 0, fmt.Errorf("header describes %d bytes, but there are %d", size, len(data))
	}
	u.fdes, u.fres = data[fdeAt:fdeEnd], data[freAt:freEnd]

	// The assembler always asks for a relative relocation. Older GNU linkers
	// rebase it on the section, and those that do not sort have left it alone.
	if flags&flagFuncStartPCRel != 0 || !u.sorted {
		u.base = addr + fdeAt
		u.pcRel = true
	}
	return u, size, nil
}

// extent returns the code that descriptor i covers (2.3.1).
func (u *unit) extent(i uint32) Range {
	le := binary.LittleEndian
	at := uint64(i) * fdeSize[u.version]
	fde := u.fdes[at:]
	start, size := uint64(int32(le.Uint32(fde))), le.Uint32(fde[4:])
	if u.version == 3 { // the start has 64 bits
		start, size = le.Uint64(fde), le.Uint32(fde[8:])
	}
	start += u.base
	if u.pcRel {
		start += at
	}
	return Range{start, start + uint64(size)}
}

// Bits and values of a descriptor's info bytes (2.3.3).
const (
	infoFREType    = 0x0f // log2 of the size of a row's start address
	infoPCTypeMask = 0x10 // the rows repeat, as a PLT's do
	infoSignal     = 0x80 // the function is a signal trampoline
	info2FDEType   = 0x1f // in the second byte, which version 3 adds

	fdeTypeDefault = 0 // SFRAME_FDE_TYPE_DEFAULT
	fdeTypeFlex    = 1 // SFRAME_FDE_TYPE_FLEX
)

// pltEntrySize is the size of a repeating block in version 1, which has no field for it.
const pltEntrySize = 16

// A function is what a descriptor says of its rows.
type function struct {
	rows      binread.Reader
	count     uint32
	startSize uint64 // of the field that begins a row
	repeats   bool   // the rows describe each block of blockSize bytes
	blockSize uint8
	fdeType   uint8
	signal    bool
}

// function reads descriptor i. If it is damaged, the Reader of its rows has failed.
func (u *unit) function(i uint32) function {
	var f function
	var info uint8
	fde := binread.At(u.fdes, uint64(i)*fdeSize[u.version])
	if u.version == 3 {
		fde.Skip(8 + 4) // the start and the size
		f.rows = binread.At(u.fres, uint64(fde.U32()))
		// In this version the attributes stand before the rows (2.3.2).
		f.count = uint32(f.rows.U16())
		info = f.rows.U8()
		f.fdeType = f.rows.U8() & info2FDEType
		f.blockSize = f.rows.U8()
		f.signal = info&infoSignal != 0
	} else {
		fde.Skip(4 + 4) // the start and the size
		f.rows = binread.At(u.fres, uint64(fde.U32()))
		f.count = fde.U32()
		info = fde.U8()
		f.blockSize = pltEntrySize
		if u.version == 2 {
			f.blockSize = fde.U8()
		}
	}
	f.startSize = 1 << (info & infoFREType)
	f.repeats = info&infoPCTypeMask != 0
	return f
}
