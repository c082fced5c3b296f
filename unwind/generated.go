package unwind

import (
	"math"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// Code with no file is as a rule a JIT compiler's. It keeps a frame pointer but
// not the ABI, and a capture may hold its names without its bytes. So a rule for
// it is held against the stack each time.

// maxPrologue is how far into a generated function its frame record is made, in
// bytes: V8 and the JVM first make a check of 14 and of 7. Until then nothing is
// on the stack that an earlier call could have left there.
const maxPrologue = 16

// pushedRule is for an x86-64 function between "push %rbp" and "mov %rsp,%rbp".
var pushedRule = func() frameRule {
	r := recordRule(machine.AMD64, 16)
	r.CFA.Reg = rule.ABIOf(machine.AMD64).SP
	return r
}()

// doubtful reports whether r, found for code with no file, is for stepGenerated.
func (r *frameRule) doubtful(a machine.Arch, exact bool) bool {
	if r.method == FramePointer {
		return exact
	}
	return r.method == Instructions && !r.Outermost && r.CFA.Reg != rule.ABIOf(a).FP
}

// stepGenerated leaves a frame of generated code, whose rule is r.
func (w *walker) stepGenerated(r *frameRule) bool {
	if r.method == FramePointer {
		if r = w.prologueRule(); r == nil {
			return w.stepFramePointer()
		}
	}
	// Analysis cannot see a frame that a callee has made for its caller, as in
	// V8's baseline code. What it then takes for a return address is data.
	if w.u.allows(FramePointer) && w.leads(r) == toData {
		// A signal trampoline may be in no mapping, so r keeps the last word.
		if record := chooseRecord(&w.regs, &w.mem, w.floor, w.frame.Exact); record != nil && w.leads(record) == toCode {
			return w.apply(record)
		}
	}
	return w.apply(r)
}

// A lead is what the return address that a rule finds points to.
type lead uint8

const (
	nowhere lead = iota // the rule cannot be applied
	toData
	toCode
)

func (w *walker) leads(r *frameRule) lead {
	switch {
	case r.Apply(&w.step, &w.regs, &w.mem, w.frame.Exact).Kind != rule.OK:
		return nowhere
	case w.space.Find(w.step.Regs.PC()&w.mask-1) == nil && w.space.Find(w.step.Regs.PC()&w.mask) == nil: // a trampoline may start its mapping
		return toData
	}
	return toCode
}

// prologueRule returns the rule of a function that was interrupted before it had
// made its frame record, which the frame pointer would skip the caller of. It
// has only the function's start to go by, and returns nil if that is far or unknown.
func (w *walker) prologueRule() *frameRule {
	offset := w.offsetInFunction(w.frame.PC)
	if offset > maxPrologue || offset > 0 && w.arch != machine.AMD64 ||
		offset == 0 && w.offsetInFunction(w.frame.PC+1) != 1 { // a Resolver need not give offsets
		return nil
	}
	fp, _ := w.regs.Get(w.abi.FP)
	r := &w.compiled
	*r = frameRule{Rule: rule.Entry(w.arch), method: FramePointer}
	if top, ok := w.mem.Word(w.regs.SP()); ok && top == fp && w.arch == machine.AMD64 {
		r = &pushedRule
	}
	if w.leads(r) != toCode {
		return nil
	}
	return r
}

// offsetInFunction asks the mapping's Resolver. Without an answer it returns the
// largest offset.
func (w *walker) offsetInFunction(addr uint64) uint64 {
	defer clear(w.names[:])
	if m := w.region.mapping; m.Resolver != nil && addr < m.End {
		if found, _ := m.Resolver.Resolve(w.names[:0], addr); len(found) > 0 {
			return found[len(found)-1].Offset
		}
	}
	return math.MaxUint64
}
