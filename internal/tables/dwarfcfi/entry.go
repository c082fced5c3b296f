package dwarfcfi

import (
	"bytes"
	"fmt"
	"math"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// maxCIE is the limit on the size of a CIE, in bytes. Real ones take about 24.
const maxCIE = 4096

// A cie is a Common Information Entry: what the FDEs of one unit share.
type cie struct {
	offset      int
	codeAlign   uint64
	dataAlign   int64
	returnReg   machine.Reg
	encoding    byte // of the addresses in FDEs
	segmentSize uint8
	augmented   bool // FDEs have augmentation data
	signal      bool
	initial     state
	err         error
}

// An fde is a Frame Description Entry: the table of one function.
type fde struct {
	cie        *cie
	start, end uint64
	program    binread.Reader
}

func (f *fde) covers(addr uint64) bool { return f.start <= addr && addr < f.end }

// A record is the framing that CIEs and FDEs share.
type record struct {
	body       binread.Reader // after the ID field
	next       int
	terminator bool
	isCIE      bool
	cieOffset  uint64
}

func (t *Table) recordAt(offset uint64) (rec record, err error) {
	r := binread.At(t.section.Data, offset)
	length := uint64(r.U32())
	wide := length == math.MaxUint32
	if wide {
		length = r.U64()
	}
	if r.Limit(length); r.Failed() {
		return rec, &FormatError{offset, "an entry runs past the end of the section"}
	}
	idAt := uint64(r.Pos())
	rec.next, rec.terminator = r.Pos()+r.Len(), length == 0
	switch {
	case !t.section.Debug: // the field has four bytes even after a 64-bit length
		id := uint64(r.U32())
		rec.isCIE, rec.cieOffset = id == 0, idAt-id
	case wide:
		rec.cieOffset = r.U64()
		rec.isCIE = rec.cieOffset == math.MaxUint64
	default:
		rec.cieOffset = uint64(r.U32())
		rec.isCIE = rec.cieOffset == math.MaxUint32
	}
	rec.body = r
	return rec, nil
}

func (t *Table) fdeAt(offset int) (f fde, err error) {
	rec, err := t.recordAt(uint64(offset))
	if err != nil {
		return f, err
	}
	if rec.isCIE || rec.terminator || rec.cieOffset >= uint64(len(t.section.Data)) {
		return f, malformed(offset, "not an FDE, or one whose CIE is outside the section")
	}
	c := t.cieAt(int(rec.cieOffset))
	if c.err != nil {
		return f, c.err
	}
	r := rec.body
	r.Skip(uint64(c.segmentSize))
	f.cie, f.start = c, t.readAddress(&r, c.encoding, 0)
	f.end = f.start + readEncoded(&r, c.encoding)
	if c.augmented {
		r.Skip(r.ULEB())
	}
	if r.Failed() {
		return fde{}, malformed(offset, "an FDE is cut short, or its addresses cannot be decoded")
	}
	f.program = r
	return f, nil
}

// cieAt returns the CIE at offset, parsed once. One that is malformed has err set.
func (t *Table) cieAt(offset int) *cie {
	if c := t.lastCIE.Load(); c != nil && c.offset == offset {
		return c
	}
	t.mu.RLock()
	c := t.cies[offset]
	t.mu.RUnlock()
	if c == nil {
		c = &cie{offset: offset}
		c.err = t.parseCIE(c)
		t.charge(200 + len(c.initial.columns)*columnSize)
		t.mu.Lock()
		if t.cies == nil {
			t.cies = map[int]*cie{}
		}
		t.cies[offset] = c
		t.mu.Unlock()
	}
	t.lastCIE.Store(c)
	return c
}

func (t *Table) parseCIE(c *cie) error {
	rec, err := t.recordAt(uint64(c.offset))
	if err != nil {
		return err
	}
	r := &rec.body
	if !rec.isCIE || rec.terminator {
		return malformed(c.offset, "an FDE points here, but this is no CIE")
	}
	if r.Len() > maxCIE {
		return malformed(c.offset, fmt.Sprintf("a CIE is longer than the limit of %d bytes", maxCIE))
	}
	version, augmentation := r.U8(), r.CString()
	if version != 1 && version != 3 && version != 4 {
		return malformed(c.offset, fmt.Sprintf("unknown CIE version %d", version))
	}
	if rest, old := bytes.CutPrefix(augmentation, []byte("eh")); old { // GCC 2
		augmentation = rest
		r.Skip(8)
	}
	if version == 4 {
		if r.U8() == 4 { // address_size
			c.encoding = peUdata4
		}
		c.segmentSize = r.U8()
	}
	c.codeAlign, c.dataAlign = r.ULEB(), r.SLEB()
	if version == 1 {
		c.returnReg = machine.Reg(r.U8())
	} else {
		c.returnReg = readReg(r)
	}
	if err := t.parseAugmentation(c, r, augmentation); err != nil {
		return err
	}
	if r.Failed() {
		return malformed(c.offset, "a CIE is cut short")
	}
	var row Row
	p := t.start(&row, &fde{cie: c, end: math.MaxUint64, program: *r})
	err = p.runPast(math.MaxUint64 - 1)
	c.initial = row.state
	return err
}

func (t *Table) parseAugmentation(c *cie, r *binread.Reader, letters []byte) error {
	data := r
	if letters, c.augmented = bytes.CutPrefix(letters, []byte("z")); c.augmented {
		size := r.ULEB()
		sub := *r
		sub.Limit(size)
		r.Skip(size)
		data = &sub
	}
	for _, letter := range letters {
		switch letter {
		case 'R':
			c.encoding = data.U8()
		case 'L': // the encoding of a pointer in FDEs, which is skipped by length
			data.Skip(1)
		case 'P':
			if encoding := data.U8(); encoding != peOmit {
				readPointer(data, encoding, bases{section: t.section.Addr})
			}
		case 'S':
			c.signal = true
		case 'B', 'G': // arm64: signed with the B key; the stack has memory tags
		default:
			if c.augmented { // the length lets the rest be skipped
				return nil
			}
			return malformed(c.offset, fmt.Sprintf("unknown augmentation %q", letters))
		}
	}
	if data.Failed() {
		return malformed(c.offset, "the augmentation data of a CIE is cut short")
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
