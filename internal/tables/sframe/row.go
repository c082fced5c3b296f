package sframe

import (
	"errors"
	"math"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

var (
	errCutShort = errors.New("rows are cut short")
	errBadRow   = errors.New("a row is malformed")
)

// dst sets dst to the rule that holds offset bytes into function i.
func (u *unit) ruleAt(dst *rule.Rule, i uint32, offset uint64) (bool, error) {
	f := u.function(i)
	switch {
	case f.rows.Failed():
		return false, errCutShort
	case f.fdeType > fdeTypeFlex: // reserved for later versions
		return false, nil
	case f.count == 0:
		// From version 3, a function with no rows is the outermost. But the assembler
		// also writes none for a signal frame that it cannot describe.
		outermost := u.version >= 3 && !f.signal && f.fdeType == fdeTypeDefault
		if !outermost {
			return false, nil
		}
		*dst = rule.Rule{Outermost: true}
		return true, nil
	}
	row, ok, err := f.find(offset)
	if !ok {
		return false, err
	}
	if row.words.Len() == 0 { // the return address is undefined (2.4.1)
		*dst = rule.Rule{Outermost: true}
		return true, nil
	}
	return true, u.compile(dst, &row, &f)
}

// A row is one FRE (2.4).
type row struct {
	fromSP   bool // the CFA rests on the stack pointer, not the frame pointer
	words    binread.Reader
	wordSize uint64
}

// The fields of a row's info byte (2.4.1). The top bit, for a signed return
// address, is not needed: every return address is stripped.
const (
	freBaseIsSP       = 0x01
	freWordCountShift = 1
	freWordCountMask  = 0x0f
	freWordSizeShift  = 5 // the field is log2 of the size
	freWordSizeMask   = 0x03
)

// maxFieldSize is the largest size of a row's start address, and of its words.
const maxFieldSize = 4

// find returns the last row that starts at or before offset.
func (f *function) find(offset uint64) (found row, ok bool, err error) {
	if f.startSize > maxFieldSize || (f.repeats && f.blockSize == 0) {
		return found, false, errors.New("descriptor is malformed")
	}
	if f.repeats {
		offset %= uint64(f.blockSize)
	}
	for range f.count {
		start := readUint(&f.rows, f.startSize)
		info := f.rows.U8()
		wordSize := uint64(1) << ((info >> freWordSizeShift) & freWordSizeMask)
		count := uint64((info >> freWordCountShift) & freWordCountMask)
		words := f.rows.Bytes(wordSize * count)
		switch {
		case f.rows.Failed():
			return found, false, errCutShort
		case wordSize > maxFieldSize:
			return found, false, errBadRow
		case uint64(start) > offset:
			return found, ok, nil
		}
		found = row{fromSP: info&freBaseIsSP != 0, words: binread.New(words), wordSize: wordSize}
		ok = true
	}
	return found, ok, nil
}

// compile sets dst to the rule that row gives. Its words describe the CFA, the
// return address and the frame pointer, in that order, and may stop early.
func (u *unit) compile(dst *rule.Rule, row *row, f *function) error {
	abi := rule.ABIOf(u.arch)
	var cfa, ra, fp rule.Loc
	if f.fdeType == fdeTypeFlex {
		cfa = row.flexible()
		ra = row.flexible()
		fp = row.flexible()
	} else {
		// Each word is an offset. There is none for a return address whose place
		// the header fixes, as on x86-64 (3.1).
		cfa = rule.Loc{Kind: rule.RegPlus, Reg: abi.FP, Offset: row.signed()}
		if row.fromSP {
			cfa.Reg = abi.SP
		}
		if u.fixedRA == 0 {
			ra = row.savedAt()
		}
		fp = row.savedAt()
	}
	cfaFromRegister := cfa.Kind == rule.RegPlus || cfa.Kind == rule.AtReg
	if row.words.Failed() || !cfaFromRegister {
		return errBadRow
	}

	entry := rule.Entry(u.arch)
	*dst = rule.Rule{CFA: cfa, Return: orFixedOffset(ra, u.fixedRA), Interrupted: f.signal}
	if dst.Return.Kind == rule.Default {
		dst.Return = entry.Return
	}
	// Once there is a frame, the registers that the format ignores may be saved in it.
	for reg := range machine.Reg(abi.NumRegs) {
		if cfa != entry.CFA && abi.CalleeSaved.Has(reg) {
			dst.Regs[reg].Kind = rule.Lost
		}
	}
	dst.Regs[abi.FP] = orFixedOffset(fp, u.fixedFP)
	return nil
}

// orFixedOffset applies the header's offset, if it has one, to a value that the row leaves out.
func orFixedOffset(loc rule.Loc, fixed int8) rule.Loc {
	if loc.Kind == rule.Default && fixed != 0 {
		return rule.Loc{Kind: rule.AtCFA, Offset: int32(fixed)}
	}
	return loc
}

// savedAt reads the offset of a saved register, if the row has another word.
func (r *row) savedAt() rule.Loc {
	if r.words.Len() == 0 {
		return rule.Loc{}
	}
	return rule.Loc{Kind: rule.AtCFA, Offset: r.signed()}
}

// The fields of a control word (3.2).
const (
	flexRegP     = 1 // reg_p: the base is a register, and not the CFA
	flexDerefP   = 2 // deref_p: the value is in memory at the base plus the offset
	flexRegShift = 3 // the register's number
)

var flexKinds = [...]rule.Kind{
	0:                     rule.CFAPlus,
	flexRegP:              rule.RegPlus,
	flexDerefP:            rule.AtCFA,
	flexRegP | flexDerefP: rule.AtReg,
}

// flexible reads a control word and its offset, or a lone zero for "as usual" (3.2).
func (r *row) flexible() rule.Loc {
	if r.words.Len() == 0 {
		return rule.Loc{}
	}
	control := readUint(&r.words, r.wordSize)
	if control == 0 {
		return rule.Loc{}
	}
	loc := rule.Loc{Kind: flexKinds[control&(flexRegP|flexDerefP)], Offset: r.signed()}
	if control&flexRegP != 0 {
		loc.Reg = machine.Reg(min(control>>flexRegShift, math.MaxUint16))
	}
	return loc
}

// signed reads a word and extends its sign.
func (r *row) signed() int32 {
	unused := 32 - 8*r.wordSize
	return int32(readUint(&r.words, r.wordSize)<<unused) >> unused
}

// readUint reads a number of 1, 2 or 4 bytes.
func readUint(r *binread.Reader, size uint64) uint32 {
	switch size {
	case 1:
		return uint32(r.U8())
	case 2:
		return uint32(r.U16())
	}
	return r.U32()
}
