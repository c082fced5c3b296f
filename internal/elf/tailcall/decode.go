package tailcall

import (
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// transferSizes are the lengths that a direct call or jump can have.
var transferSizes = map[machine.Arch][]uint64{
	machine.AMD64:   {2, 5, 6}, // jmp or jcc rel8; call or jmp rel32; jcc rel32
	machine.ARM64:   {4},
	machine.RISCV64: {2, 4, 8}, // c.j; jal; auipc and jalr
}

func isCall(flow insn.Flow) bool { return flow == insn.Call }

// isJump includes a branch, since clang makes conditional tail calls.
func isJump(flow insn.Flow) bool { return flow == insn.Jump || flow == insn.Branch }

// decodeBefore returns the target of the direct call or jump that ends at end. Code
// cannot be read backwards, so each length is tried, and just one may lead to a function.
func decodeBefore(o *objfile.OpenModule, end uint64, wanted func(insn.Flow) bool) (found target) {
	for _, size := range transferSizes[o.Main.Arch] {
		t, decodedEnd := decodeAt(o, end-size, wanted)
		if decodedEnd != end || t.isUnknown() {
			continue
		}
		if !found.isUnknown() {
			return target{}
		}
		found = t
	}
	return found
}

// decodeAt returns the target of the direct call or jump that starts at pc, and its end.
func decodeAt(o *objfile.OpenModule, pc uint64, wanted func(insn.Flow) bool) (t target, end uint64) {
	var e insn.Effect
	decode := func() bool {
		code, isa := o.Main.At(pc), insn.Of(o.Main.Arch)
		if len(code) == 0 || isa == nil {
			return false
		}
		isa.Skim(&e, code, pc)
		pc += uint64(e.Size)
		return true
	}
	if !decode() {
		return target{}, 0
	}
	base, baseValue := insn.Zero, uint64(0)
	if ops := e.Ops(); e.Flow == insn.Next && len(ops) == 1 && ops[0].Kind == insn.Add && ops[0].A == insn.Zero {
		// This is riscv64's far call: auipc t1, high; jalr low(t1).
		base, baseValue = ops[0].Dst, uint64(ops[0].Imm)
		if o.Main.Arch != machine.RISCV64 || !decode() {
			return target{}, 0
		}
	}
	if !wanted(e.Flow) || e.Via != base {
		return target{}, 0
	}
	return targetAt(o, baseValue+e.Target), pc
}
