package dwarfcfi

import (
	"bytes"
	"fmt"
	"math"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// maxCIESize is the limit on the size of a CIE, in bytes. Real ones take about 24.
const maxCIESize = 4096

// A cie is a Common Information Entry: what the FDEs of one unit share.
type cie struct {
	offset      int
	codeAlign   uint64      // code_alignment_factor, by which advances are multiplied
	dataAlign   int64       // data_alignment_factor, by which offsets are multiplied
	returnReg   machine.Reg // the column that holds the return address
	encoding    byte        // of the addresses in FDEs
	segmentSize uint8
	augmented   bool  // FDEs have augmentation data
	signal      bool  // FDEs describe signal trampolines
	initial     state // what the initial instructions leave
	err         error
}

// cieOverhead is roughly the heap that a parsed CIE takes, apart from its columns.
const cieOverhead = 200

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
		t.charge(cieOverhead + len(c.initial.columns)*columnSize)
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

// parseCIE fills in c from the entry at c.offset (DWARF 5, 6.4.1).
func (t *Table) parseCIE(c *cie) error {
	var rec record
	if err := t.readRecord(&rec, uint64(c.offset)); err != nil {
		return err
	}
	r := &rec.body
	if !rec.isCIE || rec.terminator {
		return malformed(c.offset, "an FDE points here, but this is no CIE")
	}
	if r.Len() > maxCIESize {
		return malformed(c.offset, fmt.Sprintf("a CIE is longer than the limit of %d bytes", maxCIESize))
	}
	version := r.U8()
	augmentation := r.CString()
	if version != 1 && version != 3 && version != 4 {
		return malformed(c.offset, fmt.Sprintf("unknown CIE version %d", version))
	}
	// GCC 2 wrote "eh", and then a pointer to its exception table.
	augmentation, hasEHData := bytes.CutPrefix(augmentation, []byte("eh"))
	if hasEHData {
		r.Skip(8)
	}
	if version == 4 {
		addressSize := r.U8()
		if addressSize == 4 {
			c.encoding = peUdata4
		}
		c.segmentSize = r.U8()
	}
	c.codeAlign = r.ULEB()
	c.dataAlign = r.SLEB()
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
	// The initial instructions run as if they were an FDE that covers every address.
	var row Row
	var p program
	p.start(t, &row, &fde{record: rec, cie: c, end: math.MaxUint64})
	err := p.runTo(math.MaxUint64 - 1)
	c.initial = row.state
	return err
}

// parseAugmentation reads the data that the letters of the augmentation string
// announce. A leading 'z' says that the data begins with its own length.
func (t *Table) parseAugmentation(c *cie, r *binread.Reader, letters []byte) error {
	data := r
	letters, c.augmented = bytes.CutPrefix(letters, []byte("z"))
	if c.augmented {
		size := r.ULEB()
		sub := *r
		sub.Limit(size)
		r.Skip(size)
		data = &sub
	}
	for _, letter := range letters {
		switch letter {
		case 'R': // the encoding of the addresses in FDEs
			c.encoding = data.U8()
		case 'L': // the encoding of the LSDA pointer in FDEs, which only exceptions need
			data.Skip(1)
		case 'P': // the personality routine, which is read only to get past it
			encoding := data.U8()
			if encoding != peOmit {
				readPointer(data, encoding, bases{section: t.section.Addr})
			}
		case 'S': // a signal frame
			c.signal = true
		case 'B', 'G':
			// On arm64 these say that return addresses are signed with the B key, and
			// that the stack has memory tags. Neither has data or changes a rule.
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
