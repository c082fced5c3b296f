package unwind

import (
	"math"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A packedRule is what a Cursor needs beside the shortRule, which finds the CFA and
// the return address: where in the frame the registers are saved. Rule.Apply looks at
// every register and is ready for any kind of place. Here all that is worked out
// beforehand, and a step is a load for each register that was saved.
type packedRule struct {
	// short is the shortRule that goes with it, less what is known of the address. It
	// is noShortRule if the rule does not fit this form.
	short shortRule
	depth uint16 // the slots lie in so many bytes below the CFA
	// The saves come in groups, which are filled up with saves of SP that the step
	// then overwrites. A loop over just the real ones would end at a mispredicted branch.
	hasSecondGroup bool
	saves          [2][groupSize]packedSave

	lost              rule.RegSet // unknown in the caller
	restored, scratch rule.RegSet // as in rule.Step
}

// A packedSave says that a register is so many bytes below the CFA.
type packedSave struct {
	reg   machine.Reg
	below uint16
}

// groupSize is how many registers a callee preserves on x86-64. Twice that is enough
// for the other architectures.
const groupSize = 6

// pack returns the packed form of r, whose short form is given. It does as
// Rule.Apply would where every slot can be read and none lies below SP.
func (r *frameRule) pack(abi *rule.ABI, short shortRule) packedRule {
	isOrdinary := !short.has(notShort|outermost) && r.method != FramePointer && !r.trampoline
	if !isOrdinary || r.Regs[abi.SP].Kind != rule.Default || !isPackedSlot(r.Return) {
		return packedRule{}
	}
	packed := packedRule{
		short:    short &^ (callUnchecked | notAfterCall),
		depth:    uint16(-r.Return.Offset),
		restored: 1 << abi.SP,
		scratch:  abi.General() &^ (abi.CalleeSaved | 1<<abi.SP),
	}
	for i := range 2 * groupSize {
		packed.saves[i/groupSize][i%groupSize] = packedSave{abi.SP, packed.depth}
	}
	count := 0
	if abi.HasLinkRegister() {
		packed.lost = 1 << abi.Link // the call has overwritten it
	}
	for i, loc := range r.Regs[:abi.NumRegs] {
		if loc.Kind == rule.Default {
			continue
		}
		reg := machine.Reg(i)
		packed.scratch &^= 1 << reg
		switch {
		case reg == abi.Link && loc == r.Return:
			packed.restored |= 1 << reg
		case loc.Kind == rule.Lost:
			packed.lost |= 1 << reg
		case reg == abi.Link:
			return packedRule{} // the call may have linked through another register
		case loc.Kind == rule.Same:
			// The register stays as it is.
		case isPackedSlot(loc) && count < 2*groupSize:
			below := uint16(-loc.Offset)
			packed.saves[count/groupSize][count%groupSize] = packedSave{reg, below}
			count++
			packed.depth = max(packed.depth, below)
			packed.restored |= 1 << reg
		default:
			return packedRule{}
		}
	}
	packed.hasSecondGroup = count > groupSize
	return packed
}

// goesWith reports whether r is the packed form of the rule whose short form is given.
// The cache may have got the two from different compilations.
func (r *packedRule) goesWith(short shortRule) bool {
	return r.short != noShortRule && r.short == short&^(callUnchecked|notAfterCall)
}

func isPackedSlot(loc rule.Loc) bool {
	return loc.Kind == rule.AtCFA && loc.Offset <= -wordSize && loc.Offset >= -math.MaxUint16
}
