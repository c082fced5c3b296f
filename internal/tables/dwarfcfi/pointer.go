package dwarfcfi

import "example.com/unspool/internal/base/binread"

// The DW_EH_PE pointer encodings: a format in the low four bits, what it is
// relative to in the next three, and a flag.
const (
	peAbsptr  = 0x00
	peULEB128 = 0x01
	peUdata2  = 0x02
	peUdata4  = 0x03
	peUdata8  = 0x04
	peSigned  = 0x08
	peSLEB128 = 0x09
	peSdata2  = 0x0a
	peSdata4  = 0x0b
	peSdata8  = 0x0c

	pePCRel   = 0x10
	peTextRel = 0x20
	peDataRel = 0x30
	peFuncRel = 0x40
	peAligned = 0x50

	peIndirect = 0x80
	peOmit     = 0xff

	peFormatMask = 0x0f
	peBaseMask   = 0x70
)

// bases are the addresses that encoded pointers are relative to. On these
// targets the data base is 0 outside .eh_frame_hdr.
type bases struct {
	section  uint64 // the address of the reader's offset 0
	text     uint64
	data     uint64
	function uint64
}

// readPointer reads an encoded pointer, leaving peIndirect to the caller. An
// unknown encoding fails r.
func readPointer(r *binread.Reader, encoding byte, b bases) uint64 {
	here := b.section + uint64(r.Pos())
	var base uint64
	switch encoding & peBaseMask {
	case peAbsptr:
		// The base is 0.
	case peTextRel:
		base = b.text
	case pePCRel:
		base = here
	case peDataRel:
		base = b.data
	case peFuncRel:
		base = b.function
	case peAligned:
		r.Skip(-here & 7) // to a multiple of 8
	default:
		r.Fail()
	}
	return base + readEncoded(r, encoding)
}

// readEncoded reads a number in the format of an encoding.
func readEncoded(r *binread.Reader, encoding byte) uint64 {
	switch encoding & peFormatMask {
	case peSdata4:
		return uint64(int32(r.U32()))
	case peAbsptr, peSigned, peUdata8, peSdata8:
		return r.U64()
	case peUdata4:
		return uint64(r.U32())
	case peUdata2:
		return uint64(r.U16())
	case peSdata2:
		return uint64(int16(r.U16()))
	case peULEB128:
		return r.ULEB()
	case peSLEB128:
		return uint64(r.SLEB())
	}
	r.Fail()
	return 0
}

// readAddress reads a code address. An indirect one can be followed only if it
// points into the section, which is all the memory there is.
func (t *Table) readAddress(r *binread.Reader, encoding byte, function uint64) uint64 {
	addr := readPointer(r, encoding, bases{section: t.section.Addr, text: t.section.TextAddr, function: function})
	if encoding&peIndirect != 0 {
		slot := binread.At(t.section.Data, addr-t.section.Addr)
		addr = slot.U64()
		if slot.Failed() {
			r.Fail()
		}
	}
	return addr
}
