// Package gsym reads and writes version 1 of LLVM's GSYM format, which
// llvm-gsymutil and blazesym use. Its layout, with LLVM's names:
//
//	Header
//	address offsets     where each function starts, sorted, from Header.BaseAddress
//	info offsets        where in the file the FunctionInfo of each is
//	file table          a count, then a directory and a base name for each
//	string table        NUL-terminated; other tables hold offsets into it
//	FunctionInfos       a size and a name, then records: a LineTable (lines.go)
//	                    and an InlineInfo (inline.go)
//
// It holds less than package index, whose types it shares: no columns,
// discriminators, start lines or program headers. It has no checksums either, so
// damage is noticed only where it breaks the structure.
package gsym

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
)

const (
	magic        = "MYSG" // GSYM_MAGIC, little-endian
	swappedMagic = "GSYM"
	version      = 1
	maxUUID      = 20
)

// HeadSize is how many bytes from the start of a file Recognize and BuildID need.
const HeadSize = 48

type header struct {
	Magic        [len(magic)]byte
	Version      uint16
	AddrOffSize  uint8
	UUIDSize     uint8
	BaseAddress  uint64
	NumAddresses uint32
	StrtabOffset uint32
	StrtabSize   uint32
	UUID         [maxUUID]byte
}

// The values of InfoType, which starts each record of a FunctionInfo.
const (
	infoEndOfList = iota
	infoLineTable
	infoInline
)

const (
	infoOffsetSize = 4
	fileEntrySize  = 8
	tableAlign     = 4 // of the info offsets and of each FunctionInfo

	maxDepth = 2048    // frames at one address
	maxName  = 4 << 20 // bytes of a string
)

var le = binary.LittleEndian

func damaged(what string) error { return errors.New("the GSYM file is damaged: " + what) }

// Recognize reports whether the file that starts with head is GSYM.
func Recognize(head []byte) bool {
	return bytes.HasPrefix(head, []byte(magic)) || bytes.HasPrefix(head, []byte(swappedMagic))
}

// BuildID returns the build ID of the GSYM file that starts with head, or "" if it
// has none or cannot be read. The format keeps only an ID's first 20 bytes.
func BuildID(head []byte) string {
	h, err := readHeader(head)
	if err != nil {
		return ""
	}
	return hex.EncodeToString(h.UUID[:h.UUIDSize])
}

func readHeader(data []byte) (header, error) {
	var h header
	if !Recognize(data) {
		return h, errors.New("not a GSYM file")
	}
	if _, err := binary.Decode(data, le, &h); err != nil {
		return h, damaged("its header is cut short")
	}
	knownWidth := h.AddrOffSize == 1 || h.AddrOffSize == 2 || h.AddrOffSize == 4 || h.AddrOffSize == 8
	switch {
	case string(h.Magic[:]) == swappedMagic:
		return h, errors.New("a big-endian GSYM file: only x86-64, arm64 and riscv64 are supported")
	case h.Version != version:
		return h, fmt.Errorf("a GSYM file of version %d, and only version %d is read", h.Version, version)
	case !knownWidth || h.UUIDSize > maxUUID:
		return h, damaged("its header is impossible")
	}
	return h, nil
}

// paddingAfter returns the distance from offset to the next multiple of tableAlign.
func paddingAfter(offset int) int { return -offset & (tableAlign - 1) }
