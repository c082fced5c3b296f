package unwind

import (
	"math"

	"example.com/unspool/internal/unwinding/gorule"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A frameRule is the answer for one address. It is comparable, and does not change
// once it is cached.
type frameRule struct {
	rule.Rule
	method      Method // 0 if no method has an answer
	trampoline  bool   // the code is a signal trampoline
	generated   bool   // see stepGenerated
	afterClone  bool   // the thread may be one that has not run yet
	stackSwitch gorule.StackSwitch

	// With no method: how a stack that gets here ends.
	reason Reason
	err    error
}

// guesses reports whether the return address that r finds must be vetted.
func (r *frameRule) guesses() bool { return r.method == Instructions || r.method == FramePointer }

// A shortRule is what the sprinter needs of a rule, in one word:
//
//	slot = (usesFP ? fp : sp) + returnAt
//	pc'  = *slot
//	sp'  = slot + cfaAt
//	fp'  = savesFP ? *(slot + fpAt) : fp
//
// From the low end it has a byte of flags, a byte of the flags that this step
// rules out for the next, the method, and the three offsets in units of 8 bytes.
type shortRule uint64

const (
	notShort  shortRule = 1 << iota // the rule has no short form
	outermost                       // there is no caller
	usesSP                          // ruled out while SP is only a lower bound
	unvetted                        // not yet seen to follow a call; ruled out after a guess
	refuted                         // seen not to follow a call
	usesFP
	losesFP
	savesFP // the sign bit of its byte

	ruledOutShift = 8
	methodShift   = 16
	fpAtShift     = 24
	cfaAtShift    = 32
	returnAtShift = 48
)

// stepBy returns the part of a shortRule that the next frame inherits.
func stepBy(m Method, spKnown, guessed bool) shortRule {
	ruledOut := notShort | outermost
	if !spKnown {
		ruledOut |= usesSP
	}
	if guessed {
		ruledOut |= unvetted
	}
	return ruledOut<<ruledOutShift | shortRule(m)<<methodShift
}

func (s shortRule) rulesOut(next shortRule) bool { return uint8(s>>ruledOutShift)&uint8(next) != 0 }
func (s shortRule) method() Method               { return Method(s >> methodShift) }
func (s shortRule) fpAt() uint64                 { return uint64(int8(s>>fpAtShift)) * 8 }
func (s shortRule) cfaAt() uint64                { return uint64(uint16(s>>cfaAtShift)) * 8 }
func (s shortRule) returnAt() uint64             { return uint64(int64(s)>>returnAtShift) * 8 }

// fpMask is all ones if savesFP is set, and else zero.
func (s shortRule) fpMask() uint64 { return uint64(int64(int8(s)) >> 63) }

// shorten returns the short form of r, if r needs no register but SP and FP
// and no memory but two slots of its frame.
func (r *frameRule) shorten(a machine.Arch, exact bool) shortRule {
	const none = notShort | unvetted
	abi := rule.ABIOf(a)
	switch {
	case r.method == 0 || r.stackSwitch.Exists() || r.afterClone || r.generated:
		return none
	case r.method == FramePointer && a == machine.RISCV64 && exact: // it may be a leaf: see chooseRecord
		return none
	case r.Outermost:
		return outermost | unvetted
	case r.Interrupted || r.CFA.Kind != rule.RegPlus || r.Return.Kind != rule.AtCFA || r.Return.Offset >= 0:
		return none
	}
	s, ok := unvetted, true
	put := func(shift int, bytes, least, most int64) {
		ok = ok && bytes%8 == 0 && bytes/8 >= least && bytes/8 <= most
		s |= shortRule(bytes/8&(most-least|math.MaxUint8)) << shift
	}
	ret := int64(r.Return.Offset)
	put(returnAtShift, int64(r.CFA.Offset)+ret, math.MinInt16, math.MaxInt16)
	put(cfaAtShift, -ret, 0, math.MaxUint16)

	switch r.CFA.Reg {
	case abi.SP:
		s |= usesSP
	case abi.FP:
		s |= usesFP
	default:
		return none
	}
	switch fp := r.Regs[abi.FP]; fp.Kind {
	case rule.Default, rule.Same:
	case rule.AtCFA:
		s |= savesFP
		put(fpAtShift, int64(fp.Offset)-ret, math.MinInt8, 0)
	case rule.Lost:
		s |= losesFP
	case rule.AtReg: // Go's arm64 frames keep it below SP, and none needs it
		ok, s = ok && r.method == GoTable, s|losesFP
	default:
		return none
	}
	sp := r.Regs[abi.SP]
	if !ok || sp.Kind > rule.Lost && sp != (rule.Loc{Kind: rule.CFAPlus}) {
		return none
	}
	return s | stepBy(r.method, sp.Kind != rule.Lost, r.guesses())
}
