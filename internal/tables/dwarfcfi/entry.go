package dwarfcfi

import (
	"math"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// An fde is a Frame Description Entry: the table of one function.
type fde struct {
	record     // what is left of its body is the instructions
	cie        *cie
	start, end uint64
	overlapped bool // see Row.Overlapped; only find sets it
}

func (f *fde) covers(addr uint64) bool { return f.start <= addr && addr < f.end }

// A record is the framing that CIEs and FDEs share.
type record struct {
	body       binread.Reader // after the ID field
	next       int            // the offset of the next record
	terminator bool           // its length is 0, which ends .eh_frame
	isCIE      bool
	cieOffset  uint64 // in an FDE, the offset of its CIE
}

// readRecord reads the length and the ID field of the entry at offset into rec.
//
// Here and in readFDE the result is filled in place. A copy of it would have to wait
// for the narrow stores that have just made it, and every lookup comes this way.
func (t *Table) readRecord(rec *record, offset uint64) error {
	r := &rec.body
	*r = binread.New(t.section.Data)
	r.Skip(offset)
	length := uint64(r.U32())
	dwarf64 := length == math.MaxUint32
	if dwarf64 {
		length = r.U64()
	}
	r.Limit(length)
	if r.Failed() {
		return &FormatError{offset, "an entry runs past the end of the section"}
	}
	idAt := uint64(r.Pos())
	rec.next = r.Pos() + r.Len()
	rec.terminator = length == 0
	// In .eh_frame the ID is 0 for a CIE, and for an FDE the distance back to its
	// CIE. In .debug_frame it is all ones for a CIE, and else the CIE's offset.
	switch {
	case !t.section.Debug:
		id := uint64(r.U32()) // four bytes even after a 64-bit length
		rec.isCIE = id == 0
		rec.cieOffset = idAt - id
	case dwarf64:
		rec.cieOffset = r.U64()
		rec.isCIE = rec.cieOffset == math.MaxUint64
	default:
		rec.cieOffset = uint64(r.U32())
		rec.isCIE = rec.cieOffset == math.MaxUint32
	}
	return nil
}

// readFDE parses the FDE at offset into f, up to its instructions.
func (t *Table) readFDE(f *fde, offset int) error {
	if err := t.readRecord(&f.record, uint64(offset)); err != nil {
		return err
	}
	if f.isCIE || f.terminator || f.cieOffset >= uint64(len(t.section.Data)) {
		return malformed(offset, "not an FDE, or one whose CIE is outside the section")
	}
	c := t.cieAt(int(f.cieOffset))
	if c.err != nil {
		return c.err
	}
	r := &f.body
	r.Skip(uint64(c.segmentSize))
	f.cie = c
	if c.encoding == pePCRel|peSdata4 {
		// This is what compilers write, and it is spared the general decoder.
		here := t.section.Addr + uint64(r.Pos())
		f.start = here + uint64(int32(r.U32()))
		f.end = f.start + uint64(int32(r.U32()))
	} else {
		f.start = t.readAddress(r, c.encoding, 0)
		f.end = f.start + readEncoded(r, c.encoding)
	}
	if c.augmented {
		r.Skip(r.ULEB())
	}
	if r.Failed() {
		return malformed(offset, "an FDE is cut short, or its addresses cannot be decoded")
	}
	return nil
}

// readReg reads a register number. One out of range fails r.
func readReg(r *binread.Reader) machine.Reg {
	n := r.ULEB()
	if n >= math.MaxUint16 {
		r.Fail()
	}
	return machine.Reg(n)
}
