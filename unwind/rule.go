package unwind

import (
	"math"

	"example.com/unspool/internal/frame"
	"example.com/unspool/machine"
)

// A rule is the answer for one address. It is comparable, and does not change
// once it is cached.
type rule struct {
	frame.Rule
	method     Method // 0 if no method has an answer
	trampoline bool   // the code is a signal trampoline
	crossing   crossing

	// With no method: how a stack that gets here ends.
	reason Reason
	err    error
}

// guesses reports whether the return address that r finds must be vetted.
func (r *rule) guesses() bool { return r.method == Instructions || r.method == FramePointer }

// A shortRule is what the sprinter needs of a rule, in one word: flags, the
// method, and three signed 16-bit counts of 8-byte words.
//
//	slot = (usesFP ? fp : sp) + 8*returnAt
//	pc'  = *slot
//	sp'  = slot + 8*cfaAt
//	fp'  = savesFP ? *(slot + 8*fpAt) : fp
type shortRule uint64

const (
	// The sprinter stops at a rule with a flag that its state rules out.
	notShort  shortRule = 1 << iota // the rule has no short form
	outermost                       // there is no caller
	usesFP
	usesSP
	unvetted // this address has not been seen to follow a call

	// The first two, shifted right by ruledOutShift, are the flags that a step
	// rules out for the next one.
	losesSP // sp' is only a lower bound
	guessed // pc' must be vetted
	savesFP
	losesFP

	refuted // this address has been seen not to follow a call

	ruledOutShift = 2
	methodShift   = 12
	fpAtShift     = 16
	cfaAtShift    = 32
	returnAtShift = 48
)

func (s shortRule) method() Method   { return Method(s >> methodShift & 0xf) }
func (s shortRule) fpAt() uint64     { return uint64(int16(s>>fpAtShift)) * 8 }
func (s shortRule) cfaAt() uint64    { return uint64(int16(s>>cfaAtShift)) * 8 }
func (s shortRule) returnAt() uint64 { return uint64(int64(s)>>returnAtShift) * 8 }

// shorten returns the short form of r, if r needs no register but SP and FP
// and no memory but two slots of its frame.
func (r *rule) shorten(a machine.Arch, exact bool) shortRule {
	const none = notShort | unvetted
	abi := frame.ABIOf(a)
	switch {
	case r.method == 0 || r.crossing != 0:
		return none
	case r.method == FramePointer && a == machine.RISCV64 && exact: // it may be a leaf: see chooseRecord
		return none
	case r.Outermost:
		return outermost | unvetted
	case r.Interrupted || r.CFA.Kind != frame.RegPlus || r.Return.Kind != frame.AtCFA || r.Return.Offset >= 0:
		return none
	}
	s, ok := unvetted|shortRule(r.method)<<methodShift, true
	put := func(shift int, bytes int64) {
		ok = ok && bytes%8 == 0 && bytes/8 >= math.MinInt16 && bytes/8 <= math.MaxInt16
		s |= shortRule(uint16(bytes/8)) << shift
	}
	ret := int64(r.Return.Offset)
	put(returnAtShift, int64(r.CFA.Offset)+ret)
	put(cfaAtShift, -ret)

	switch r.CFA.Reg {
	case abi.SP:
		s |= usesSP
	case abi.FP:
		s |= usesFP
	default:
		return none
	}
	switch fp := r.Regs[abi.FP]; fp.Kind {
	case frame.Default, frame.Same:
	case frame.AtCFA:
		s |= savesFP
		put(fpAtShift, int64(fp.Offset)-ret)
	case frame.Lost:
		s |= losesFP
	default:
		return none
	}
	switch sp := r.Regs[abi.SP]; {
	case sp.Kind == frame.Lost:
		s |= losesSP
	case sp.Kind != frame.Default && sp != frame.Loc{Kind: frame.CFAPlus}:
		return none
	}
	if r.guesses() {
		s |= guessed
	}
	if !ok {
		return none
	}
	return s
}
