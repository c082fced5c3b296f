package sframe

import (
	"errors"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

var (
	errCutShort = errors.New("rows are cut short")
	errBadRow   = errors.New("a row is malformed")
)

// frameRule sets rule to the one that holds offset bytes into function i.
func (u *unit) frameRule(frameRule *rule.Rule, i uint32, offset uint64) (bool, error) {
	f := u.function(i)
	switch {
	case f.rows.Failed():
		return false, errCutShort
	case f.fdeType > fdeTypeFlex: // reserved for later versions
		return false, nil
	case f.count == 0:
		// The assembler also writes no rows for a signal frame that it cannot describe.
		if u.version < 3 || f.signal || f.fdeType != fdeTypeDefault {
			return false, nil
		}
		*frameRule = rule.Rule{Outermost: true}
		return true, nil
	}
	row, ok, err := f.find(offset)
	if !ok {
		return false, err
	}
	if row.words.Len() == 0 { // the return address is undefined (2.4.1)
		*frameRule = rule.Rule{Outermost: true}
		return true, nil
	}
	return true, u.compile(frameRule, &row, &f)
}

// A row is one FRE (2.4).
type row struct {
	fromSP   bool // the CFA rests on the stack pointer, not the frame pointer
	words    binread.Reader
	wordSize uint64
}

// find returns the last row that starts at or before offset.
func (f *function) find(offset uint64) (found row, ok bool, err error) {
	if f.startSize > 4 || f.repeats && f.blockSize == 0 {
		return found, false, errors.New("descriptor is malformed")
	}
	if f.repeats {
		offset %= uint64(f.blockSize)
	}
	for range f.count {
		start, info := unsigned(&f.rows, f.startSize), f.rows.U8()
		wordSize, count := uint64(1)<<(info>>5&3), uint64(info>>1&0xf)
		words := f.rows.Bytes(wordSize * count)
		switch {
		case f.rows.Failed():
			return found, false, errCutShort
		case wordSize > 4:
			return found, false, errBadRow
		case uint64(start) > offset:
			return found, ok, nil
		}
		// The bit for a signed return address is not needed: every one is stripped.
		found, ok = row{fromSP: info&1 != 0, words: binread.New(words), wordSize: wordSize}, true
	}
	return found, ok, nil
}

func (u *unit) compile(frameRule *rule.Rule, row *row, f *function) error {
	abi := rule.ABIOf(u.arch)
	var cfa, ra, fp rule.Loc
	if f.fdeType == fdeTypeFlex {
		cfa, ra, fp = row.flexible(), row.flexible(), row.flexible()
	} else { // 3.1
		cfa = rule.Loc{Kind: rule.RegPlus, Reg: abi.FP, Offset: row.signed()}
		if row.fromSP {
			cfa.Reg = abi.SP
		}
		if u.fixedRA == 0 {
			ra = row.slot()
		}
		fp = row.slot()
	}
	if row.words.Failed() || cfa.Kind != rule.RegPlus && cfa.Kind != rule.AtReg {
		return errBadRow
	}

	entry := rule.Entry(u.arch)
	*frameRule = rule.Rule{CFA: cfa, Return: orFixed(ra, u.fixedRA), Interrupted: f.signal}
	if frameRule.Return.Kind == rule.Default {
		frameRule.Return = entry.Return
	}
	// Once there is a frame, the registers that the format ignores may be saved in it.
	for reg := range machine.Reg(abi.NumRegs) {
		if cfa != entry.CFA && abi.CalleeSaved.Has(reg) {
			frameRule.Regs[reg].Kind = rule.Lost
		}
	}
	frameRule.Regs[abi.FP] = orFixed(fp, u.fixedFP)
	return nil
}

// orFixed applies the header's offset, if it has one, to a value that the row leaves out.
func orFixed(loc rule.Loc, fixed int8) rule.Loc {
	if loc.Kind == rule.Default && fixed != 0 {
		return rule.Loc{Kind: rule.AtCFA, Offset: int32(fixed)}
	}
	return loc
}

// slot reads the offset of a saved register, if the row has another word.
func (r *row) slot() rule.Loc {
	if r.words.Len() == 0 {
		return rule.Loc{}
	}
	return rule.Loc{Kind: rule.AtCFA, Offset: r.signed()}
}

// flexible reads a control word and its offset, or a lone zero for "as usual" (3.2).
func (r *row) flexible() rule.Loc {
	if r.words.Len() == 0 {
		return rule.Loc{}
	}
	control := unsigned(&r.words, r.wordSize)
	if control == 0 {
		return rule.Loc{}
	}
	// The low bits are reg_p and deref_p.
	kinds := [4]rule.Kind{rule.CFAPlus, rule.RegPlus, rule.AtCFA, rule.AtReg}
	loc := rule.Loc{Kind: kinds[control&3], Offset: r.signed()}
	if control&1 != 0 {
		loc.Reg = machine.Reg(min(control>>3, 0xffff))
	}
	return loc
}

func (r *row) signed() int32 {
	unused := 32 - 8*r.wordSize
	return int32(unsigned(&r.words, r.wordSize)<<unused) >> unused
}

// unsigned reads a number of 1, 2 or 4 bytes.
func unsigned(r *binread.Reader, size uint64) uint32 {
	switch size {
	case 1:
		return uint32(r.U8())
	case 2:
		return uint32(r.U16())
	}
	return r.U32()
}
