package unwind

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// Code with no file is usually a JIT compiler's. It keeps a frame pointer but not
// the ABI, and a capture may hold its names without its bytes. So a guessed rule for
// it can be right for one stack and wrong for the next, and is checked against each.

// isGenerated reports whether r is a mapping that never had a file.
func (r *region) isGenerated() bool { return r.mapping != nil && r.mapping.Module == nil }

// isDoubtfulInGeneratedCode reports whether a step by r must be left to stepGenerated.
func (r *frameRule) isDoubtfulInGeneratedCode(a machine.Arch, exact bool) bool {
	switch r.method {
	case FramePointer:
		// An interrupted function may not have made its frame record yet.
		return exact
	case Instructions:
		// A rule that does not go by the frame record may have missed a frame, or have
		// taken the data before a function for a part of its prologue.
		return !r.Outermost && !r.readsRecord(a)
	}
	return false
}

// readsRecord reports whether r finds the return address where a frame record has it.
func (r *frameRule) readsRecord(a machine.Arch) bool {
	record := archOf(a).record
	isInFrame := r.CFA.Reg == record.CFA.Reg && r.Return.Kind == rule.AtCFA
	return isInFrame && r.CFA.Offset+r.Return.Offset == record.CFA.Offset+record.Return.Offset
}

// stepGenerated moves p to the caller of generated code, whose rule is r, or ends
// the stack.
func (p *fullPath) stepGenerated(r *frameRule) {
	if r.method == FramePointer {
		r = p.prologueRule()
		if r == nil {
			p.stepFramePointer()
			return
		}
	}
	// Analysis cannot see a frame that a callee has made for its caller, as in
	// V8's baseline code. What it then takes for a return address is data.
	if p.u.allows(FramePointer) && p.tryRule(r) == leadsToData {
		// That could also be a signal trampoline in no mapping, so r gives way only
		// to a record that does better.
		record := chooseRecord(&p.regs, &p.mem, p.minSP, p.frame.Exact)
		if record != nil && p.tryRule(record) == leadsToCode {
			r = record
		}
	}
	p.stepByRule(r)
}

// A trialResult is what the return address that a rule finds points to.
type trialResult uint8

const (
	leadsNowhere trialResult = iota // the rule cannot be applied
	leadsToData
	leadsToCode
)

// tryRule says where r would lead, without moving p.
func (p *fullPath) tryRule(r *frameRule) trialResult {
	fault := r.Apply(&p.step, &p.regs, &p.mem, p.frame.Exact)
	if fault.Kind != rule.OK {
		return leadsNowhere
	}
	// A call may end its mapping, and a trampoline may start one.
	pc := p.step.Regs.PC() & p.addressMask
	if p.space.Find(pc-1) != nil || p.space.Find(pc) != nil {
		return leadsToCode
	}
	return leadsToData
}

// prologueRule returns the rule of a function that was interrupted before it had
// made its frame record, or nil if that does not seem to be so. There the frame
// pointer is still the caller's, and following it would skip the caller.
func (p *fullPath) prologueRule() *frameRule {
	if !p.mayBeInPrologue() {
		return nil
	}
	r := &p.compiled
	*r = frameRule{Rule: rule.Entry(p.arch), method: FramePointer}

	// If FP is on top of the stack, the function has just pushed it.
	fp, _ := p.regs.Get(p.abi.FP)
	top, readable := p.mem.Word(p.regs.SP())
	if pushed := archOf(p.arch).pushedRecord; pushed != nil && readable && top == fp {
		r = pushed
	}
	if p.tryRule(r) != leadsToCode {
		return nil
	}
	return r
}

// mayBeInPrologue reports whether the frame's PC is near the start of its function.
// Without the code there is nothing else to go by.
func (p *fullPath) mayBeInPrologue() bool {
	offset, known := p.offsetInFunction(p.frame.PC)
	if !known || offset > archOf(p.arch).maxPrologue {
		return false
	}
	if offset > 0 {
		return true
	}
	// A Resolver that gives no offsets says zero for every address.
	next, known := p.offsetInFunction(p.frame.PC + 1)
	return known && next == 1
}

// offsetInFunction asks the mapping's Resolver how far addr lies into its function.
func (p *fullPath) offsetInFunction(addr uint64) (offset uint64, known bool) {
	m := p.region.mapping
	if m.Resolver == nil || addr >= m.End {
		return 0, false
	}
	defer clear(p.locations[:]) // A pooled fullPath must not keep the names alive.
	found, _ := m.Resolver.Resolve(p.locations[:0], addr)
	if len(found) == 0 {
		return 0, false
	}
	// The others are inlined into the last.
	return found[len(found)-1].Offset, true
}
