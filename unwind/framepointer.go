package unwind

import (
	"errors"
	"fmt"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// recordRules follow a frame record: the caller's frame pointer, and after it
// the return address.
var recordRules = [...]frameRule{
	machine.AMD64:   recordRule(machine.AMD64, 16),
	machine.ARM64:   recordRule(machine.ARM64, 16),
	machine.RISCV64: recordRule(machine.RISCV64, 0), // s0 points past the record
}

func recordRule(a machine.Arch, fpToEnd int32) frameRule {
	abi := rule.ABIOf(a)
	r := frameRule{method: FramePointer}
	r.CFA = rule.Loc{Kind: rule.RegPlus, Reg: abi.FP, Offset: fpToEnd}
	r.Return = rule.Loc{Kind: rule.AtCFA, Offset: -8}
	for reg := range abi.NumRegs {
		r.Regs[reg].Kind = rule.Lost
	}
	r.Regs[abi.FP] = rule.Loc{Kind: rule.AtCFA, Offset: -16}
	if a != machine.ARM64 { // there the record may be anywhere in the frame
		r.Regs[abi.SP].Kind = rule.Default
	}
	return r
}

// riscvLeafRule is for a GCC leaf, which saves only s0 and leaves the return address in ra.
var riscvLeafRule = func() frameRule {
	r, abi := recordRule(machine.RISCV64, 0), rule.ABIOf(machine.RISCV64)
	r.Return, r.Regs[abi.FP].Offset = rule.Loc{Kind: rule.RegPlus, Reg: abi.Link}, -8
	return r
}()

var errNoRecord = errors.New("the frame pointer does not point to a frame record")

// chooseRecord returns the rule for the record that regs point to, or nil if the
// frame pointer is none: a record is aligned, and lies at or above floor.
func chooseRecord(regs *machine.Regs, mem *rule.Memory, floor uint64, exact bool) *frameRule {
	a := regs.Arch()
	fp, known := regs.Get(rule.ABIOf(a).FP)
	r := &recordRules[a]
	if !known {
		return r // which will say so
	}
	if a == machine.RISCV64 && exact {
		// A leaf's last slot holds a frame pointer, a little above its own, where
		// any other function has a code address.
		const maxFrameSize = 1 << 20
		if last, ok := mem.Word(fp - 8); ok && last%16 == 0 && last-fp < maxFrameSize {
			r = &riscvLeafRule
		}
	}
	if record := fp + uint64(r.CFA.Offset-16); fp%8 != 0 || record < floor || record > record+16 {
		return nil
	}
	return r
}

// FramePointers is the frame-pointer walker alone. It is a module.Stepper.
type FramePointers struct{}

// Step follows the frame record that the frame pointer points to, and takes a
// zero frame pointer or return address for the outermost frame. Only PC, SP and
// the frame pointer are known afterwards, and on arm64 not SP. It is right only
// for code that keeps a frame pointer, and is past its prologue.
func (FramePointers) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	abi := rule.ABIOf(regs.Arch())
	if abi == nil {
		return machine.Declined, fmt.Errorf("unwind: unsupported architecture %v", regs.Arch())
	}
	fp, known := regs.Get(abi.FP)
	if known && fp == 0 {
		return machine.Outermost, nil
	}
	w := walkers.Get().(*walker)
	defer w.release()
	w.mem.Rest = mem
	r := chooseRecord(regs, &w.mem, regs.SP(), addr == regs.PC())
	if r == nil {
		return machine.Declined, nil
	}
	if err := r.Apply(&w.step, regs, &w.mem, false).Err(regs.Arch()); err != nil {
		return machine.Declined, fmt.Errorf("unwind: %w", err)
	}
	caller := &w.step.Regs
	if caller.PC() == 0 {
		return machine.Outermost, nil
	}
	if regs.Arch() == machine.ARM64 {
		if next, _ := caller.Get(abi.FP); next == fp { // with no SP, nothing else would end the loop
			return machine.Declined, nil
		}
		caller.SetPC(caller.PC() &^ rule.DefaultPACMask)
	}
	*regs = *caller
	return machine.Called, nil
}

// stepFramePointer leaves the frame by its record.
func (w *walker) stepFramePointer() bool {
	fp, known := w.regs.Get(w.abi.FP)
	trusted := w.trustsLinks(w.frame, FramePointer)
	r := chooseRecord(&w.regs, &w.mem, w.floor, w.frame.Exact)
	switch {
	case trusted && known && fp == 0:
		return w.stop(ZeroLink, 0, nil)
	case trusted && r == nil && w.floor-fp < maxStackReach:
		return w.stop(NoProgress, fp, nil)
	case r != nil && w.apply(r):
		return true
	case r != nil && trusted && w.end.Reason != Unreadable:
		return false
	}
	return w.stop(NoRule, w.frame.PC, errNoRecord)
}

// trustsLinks reports whether what method finds for f is taken at its word even
// when it leads nowhere. The frame pointer is not, as a last resort in a file:
// the register may hold anything, and a zero there is no sign of the end.
func (w *walker) trustsLinks(f Frame, method Method) bool {
	e := w.space.Find(f.Addr())
	return e != nil && (method != FramePointer || f.Method == FramePointer || e.Value.Value.Module == nil || !w.u.readsFiles())
}

// recordServes reports whether the frame record can stand in for a rule that
// failed: the size of an SVE frame is unknown without the vector length.
func (w *walker) recordServes(r *frameRule, fault rule.Fault) bool {
	const vg = 46
	return fault.Kind == rule.Unknown && fault.Reg == vg && w.arch == machine.ARM64 &&
		r.Regs[w.abi.FP].Kind > rule.Same && w.u.allows(FramePointer)
}

// recoverSP works out the stack pointer that an arm64 frame record did not give.
// If r says where this frame has its own record, that is where x29 points.
// Otherwise the callee's record is taken to have ended its frame, as is usual in
// clang's and hand-written code. Either is a guess.
func (w *walker) recoverSP(r *frameRule) {
	sp, record := w.floor, r.Regs[w.abi.FP]
	fp, known := w.regs.Get(w.abi.FP)
	if known && record.Kind == rule.AtCFA && r.CFA.Kind == rule.RegPlus && r.CFA.Reg == w.abi.SP {
		if own := fp - uint64(record.Offset) - uint64(r.CFA.Offset); own-w.floor < maxStackReach {
			sp = own
		}
	}
	w.regs.SetSP(sp)
	w.guessed = !r.Interrupted
}
