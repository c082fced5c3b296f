package unwind

import (
	"math"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A shortRule is what the fast path needs of a rule, in one word. It stands for
// this step:
//
//	returnSlot = (usesFP ? fp : sp) + returnOffset
//	caller's pc = *returnSlot
//	caller's sp = returnSlot + cfaOffset
//	caller's fp = savesFP ? *(returnSlot + fpOffset) : fp
//
// The offsets are stored as numbers of words:
//
//	bits  0-7   flags
//	bits  8-15  the flags that the next frame's rule must not have
//	bits 16-23  the Method
//	bits 24-31  fpOffset, signed and never positive
//	bits 32-47  cfaOffset, unsigned
//	bits 48-63  returnOffset, signed
//
// The second byte lets one test, forbidsNext, find every reason that lies in the
// rules for the fast path to stop.
type shortRule uint64

// The flags of a shortRule.
const (
	notShort  shortRule = 1 << iota // the rule does not fit this form; always forbidden
	outermost                       // there is no caller; always forbidden
	usesSP                          // forbidden after a step that leaves SP unknown

	// These two are about the address and not its rule. They are the only bits that
	// change in the cache: see cacheEntry.recordCallCheck.
	callUnchecked // it has not been seen to follow a call; forbidden after a guess
	notAfterCall  // it has been seen not to follow one, and callUnchecked stays set

	usesFP
	losesFP // the caller's FP cannot be recovered
	savesFP // must be the sign bit of its byte: see savesFPMask
)

// noShortRule is the lack of a shortRule. Every real one has a flag or a method.
const noShortRule shortRule = 0

// Where the fields of a shortRule start.
const (
	forbiddenShift    = 8
	methodShift       = 16
	fpOffsetShift     = 24
	cfaOffsetShift    = 32
	returnOffsetShift = 48
)

// stepBy returns the part of a shortRule that bears on the next frame: the method
// that found the frame, and what its rule must not do.
func stepBy(m Method, spKnown, guessed bool) shortRule {
	forbidden := notShort | outermost
	if !spKnown {
		forbidden |= usesSP
	}
	if guessed {
		forbidden |= callUnchecked
	}
	return forbidden<<forbiddenShift | shortRule(m)<<methodShift
}

func (s shortRule) has(flag shortRule) bool { return s&flag != 0 }

// forbidsNext reports whether the fast path must stop at the rule next, in a frame
// that s has led to.
func (s shortRule) forbidsNext(next shortRule) bool {
	return uint8(s>>forbiddenShift)&uint8(next) != 0
}

// spUnknown reports whether s gives only a lower bound of the caller's SP.
func (s shortRule) spUnknown() bool { return s&(usesSP<<forbiddenShift) != 0 }

// wasGuess reports whether the return address that s finds is a guess.
func (s shortRule) wasGuess() bool { return s&(callUnchecked<<forbiddenShift) != 0 }

func (s shortRule) method() Method       { return Method(s >> methodShift) }
func (s shortRule) fpOffset() uint64     { return uint64(int8(s>>fpOffsetShift)) * wordSize }
func (s shortRule) cfaOffset() uint64    { return uint64(uint16(s>>cfaOffsetShift)) * wordSize }
func (s shortRule) returnOffset() uint64 { return uint64(int64(s)>>returnOffsetShift) * wordSize }

// savesFPMask is all ones if savesFP is set, and else zero.
func (s shortRule) savesFPMask() uint64 { return uint64(int64(int8(s)) >> 63) }

// shorten returns the short form of r. That has notShort set if r needs a register
// other than SP and FP, or memory other than two slots of its frame.
func (r *frameRule) shorten(a machine.Arch, exact bool) shortRule {
	const tooComplex = notShort | callUnchecked
	if r.needsJudgement(a, exact) {
		return tooComplex
	}
	if r.Outermost {
		return outermost | callUnchecked
	}
	// The return address must lie below the CFA, so that each step raises SP. The
	// fast path has no other test of progress.
	returnsFromFrame := r.Return.Kind == rule.AtCFA && r.Return.Offset < 0
	if r.Interrupted || !returnsFromFrame || r.VectorLength.Kind != rule.Default {
		return tooComplex
	}

	abi := rule.ABIOf(a)
	flags := callUnchecked
	switch {
	case r.CFA.IsOffsetFrom(abi.SP):
		flags |= usesSP
	case r.CFA.IsOffsetFrom(abi.FP):
		flags |= usesFP
	default:
		return tooComplex
	}

	returnFromCFA := int64(r.Return.Offset)
	var fpOffset int64
	switch fp := r.Regs[abi.FP]; {
	case fp.Kind == rule.Default || fp.Kind == rule.Same:
		// The caller has the same FP, which needs no flag.
	case fp.Kind == rule.AtCFA:
		flags |= savesFP
		fpOffset = int64(fp.Offset) - returnFromCFA
	case fp.Kind == rule.Lost:
		flags |= losesFP
	case fp.Kind == rule.AtReg && r.method == GoTable:
		// Go's arm64 frames keep FP below SP, out of the fast path's reach. Dropping
		// it costs little, as no Go frame needs it.
		flags |= losesFP
	default:
		return tooComplex
	}

	sp := r.Regs[abi.SP]
	spIsCFA := sp.Kind == rule.Default || sp == rule.Loc{Kind: rule.CFAPlus}
	if !spIsCFA && sp.Kind != rule.Lost {
		return tooComplex
	}

	offsets, fit := packOffsets(int64(r.CFA.Offset)+returnFromCFA, -returnFromCFA, fpOffset)
	if !fit {
		return tooComplex
	}
	return flags | offsets | stepBy(r.method, spIsCFA, r.isGuess())
}

// needsJudgement reports whether a step by r involves more than applying it.
func (r *frameRule) needsJudgement(a machine.Arch, exact bool) bool {
	// An interrupted function may be a leaf with a record of its own kind: see chooseRecord.
	mayHaveLeafRecord := r.method == FramePointer && exact && archOf(a).leafRecord != nil
	return !r.exists() || r.uncalled || r.stackSwitch.Exists() || r.afterClone || r.checkAgainstStack || mayHaveLeafRecord
}

// packOffsets returns the fields of a shortRule for three offsets in bytes, and
// reports whether they fit.
//
// A positive fpOffset is refused although its field could hold one. The fast path
// checks only the return address against the end of the stack, and then reads the
// saved FP unchecked.
func packOffsets(returnOffset, cfaOffset, fpOffset int64) (fields shortRule, fit bool) {
	fit = isWordsWithin(returnOffset, math.MinInt16, math.MaxInt16) &&
		isWordsWithin(cfaOffset, 0, math.MaxUint16) &&
		isWordsWithin(fpOffset, math.MinInt8, 0)
	fields |= shortRule(uint16(returnOffset/wordSize)) << returnOffsetShift
	fields |= shortRule(uint16(cfaOffset/wordSize)) << cfaOffsetShift
	fields |= shortRule(uint8(fpOffset/wordSize)) << fpOffsetShift
	return fields, fit
}

// isWordsWithin reports whether bytes is a whole number of words, from least to most.
func isWordsWithin(bytes, least, most int64) bool {
	return bytes%wordSize == 0 && bytes >= least*wordSize && bytes <= most*wordSize
}
