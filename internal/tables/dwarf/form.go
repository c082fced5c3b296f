package dwarf

import (
	"fmt"
	"math"

	"example.com/unspool/internal/base/binread"
)

// A format is what the sizes of forms depend on.
type format struct {
	version              uint16
	offsetSize, addrSize uint8
}

// A class says what the number in a value means.
type class uint8

const (
	classOther    class = iota
	classConstant       // also an offset into the section that the attribute implies
	classAddress
	classAddrIndex  // into .debug_addr
	classAddrOffset // an index into .debug_addr in the high half, and what to add in the low
	classRangeIndex // into the offsets of .debug_rnglists
	classUnitRef    // offset of an entry in its unit
	classInfoRef    // offset of an entry in .debug_info
	classSupRef     // offset of an entry in the supplement's .debug_info
	classInline     // offset of a string in the data being read
	classStr        // offset in .debug_str
	classSupStr     // offset in the supplement's .debug_str
	classLineStr    // offset in .debug_line_str
	classStrIndex   // into .debug_str_offsets
)

// A value is the value of an attribute, with any reference not yet followed.
type value struct {
	class class
	n     uint64
}

// A width is a size in bytes or, from widthULEB up, a way to find one.
type width uint8

const (
	widthULEB width = 0x80 + iota
	widthSLEB
	widthString     // up to a NUL
	widthBlock      // after a LEB128 length
	widthBlock1     // after a 1-byte length
	widthBlock2     // after a 2-byte length
	widthBlock4     // after a 4-byte length
	widthIndirect   // the form is in the entry
	widthAddrOffset // a LEB128 index and a 4-byte offset
	widthUnknown
)

// A layout is a form reduced to what reading it takes.
type layout struct {
	class class
	width width
}

// layoutOf returns the layout of a form (7.5.5).
func (f format) layoutOf(form uint64) layout {
	offset := width(f.offsetSize)
	switch form {
	case formAddr:
		return layout{classAddress, width(f.addrSize)}
	case formAddrx, formGNUAddrIndex:
		return layout{classAddrIndex, widthULEB}
	case formAddrx1, formAddrx2, formAddrx3, formAddrx4:
		return layout{classAddrIndex, width(form - formAddrx1 + 1)}
	case formLLVMAddrxOffset:
		return layout{classAddrOffset, widthAddrOffset}
	case formData1, formFlag:
		return layout{classConstant, 1}
	case formData2:
		return layout{classConstant, 2}
	case formData4:
		return layout{classConstant, 4}
	case formData8:
		return layout{classConstant, 8}
	case formUdata:
		return layout{classConstant, widthULEB}
	case formSdata:
		return layout{classConstant, widthSLEB}
	case formImplicitConst: // the value is in the abbreviation
		return layout{classConstant, 0}
	case formSecOffset:
		return layout{classConstant, offset}
	case formRnglistx:
		return layout{classRangeIndex, widthULEB}
	case formRef1, formRef2, formRef4, formRef8:
		return layout{classUnitRef, 1 << (form - formRef1)}
	case formRefUdata:
		return layout{classUnitRef, widthULEB}
	case formRefAddr:
		if f.version == 2 {
			return layout{classInfoRef, width(f.addrSize)}
		}
		return layout{classInfoRef, offset}
	case formRefSup4:
		return layout{classSupRef, 4}
	case formRefSup8:
		return layout{classSupRef, 8}
	case formGNURefAlt:
		return layout{classSupRef, offset}
	case formString:
		return layout{classInline, widthString}
	case formStrp:
		return layout{classStr, offset}
	case formLineStrp:
		return layout{classLineStr, offset}
	case formStrpSup, formGNUStrpAlt:
		return layout{classSupStr, offset}
	case formStrx, formGNUStrIndex:
		return layout{classStrIndex, widthULEB}
	case formStrx1, formStrx2, formStrx3, formStrx4:
		return layout{classStrIndex, width(form - formStrx1 + 1)}
	case formFlagPresent:
		return layout{classOther, 0}
	case formRefSig8:
		return layout{classOther, 8}
	case formData16:
		return layout{classOther, 16}
	case formLoclistx:
		return layout{classOther, widthULEB}
	case formBlock, formExprloc:
		return layout{classOther, widthBlock}
	case formBlock1:
		return layout{classOther, widthBlock1}
	case formBlock2:
		return layout{classOther, widthBlock2}
	case formBlock4:
		return layout{classOther, widthBlock4}
	case formIndirect:
		return layout{classOther, widthIndirect}
	}
	return layout{classOther, widthUnknown}
}

// read reads one value. A Reader that runs out is left for the caller to notice.
func (f format) read(r *binread.Reader, l layout) (value, error) {
	v := value{class: l.class}
	switch l.width {
	case widthULEB:
		v.n = r.ULEB()
	case widthSLEB:
		v.n = uint64(r.SLEB())
	case widthString:
		v.n = uint64(r.Pos())
		r.CString()
	case widthBlock:
		r.Skip(r.ULEB())
	case widthBlock1:
		r.Skip(uint64(r.U8()))
	case widthBlock2:
		r.Skip(uint64(r.U16()))
	case widthBlock4:
		r.Skip(uint64(r.U32()))
	case widthAddrOffset:
		index := r.ULEB()
		if index > math.MaxUint32 {
			return v, fmt.Errorf("index %d is outside .debug_addr", index)
		}
		v.n = index<<32 | uint64(r.U32())
	case widthIndirect:
		actual := f.layoutOf(r.ULEB())
		if actual.width != widthIndirect {
			return f.read(r, actual)
		}
		// A chain of indirect forms would recurse as deep as the unit is long.
		fallthrough
	case widthUnknown:
		return v, fmt.Errorf("the value at offset %#x has an unknown form", r.Pos())
	default:
		v.n = readUint(r, uint8(l.width))
	}
	return v, nil
}
