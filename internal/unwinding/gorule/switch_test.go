package gorule

import (
	"encoding/binary"
	"testing"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// From Go 1.27 the arguments of a callback are in registers until cgocallbackg spills them.
func TestCallbackWhoseArgumentsAreNotSpilled(t *testing.T) {
	const m, g0, gsignal, goroutine, goroutineSP, twinSP = 0x100, 0x200, 0x300, 0x400, 0x500, 0x600
	mem := rule.Memory{Stack: machine.Bytes{Data: make([]byte, 0x700)}}
	for addr, word := range map[int]uint64{
		m: g0, m + 72: gsignal, m + 184: goroutine,
		g0 + gM: m, gsignal + gM: m, goroutine + gM: m,
		g0 + gSchedSP: twinSP,
	} {
		binary.LittleEndian.PutUint64(mem.Stack.Data[addr:], word)
	}
	for _, arch := range []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64} {
		for calleeExact, want := range map[bool]Outcome{true: Crossed, false: Stranded} {
			regs := machine.NewRegs(arch, 1, goroutineSP)
			regs.Set(conventionsOf[arch].g, goroutine)
			got := StackSwitch{kind: fromCallback, offset: 32}.Cross(&regs, &mem, calleeExact)
			if got != want || (got == Crossed && regs.SP() != twinSP) {
				t.Errorf("%v, callee interrupted %v: got outcome %d and SP %#x", arch, calleeExact, got, regs.SP())
			}
		}
	}
}

func TestCallOfTwoInstructions(t *testing.T) {
	var high, call insn.Effect
	riscv := insn.Of(machine.RISCV64)
	riscv.Decode(&high, []byte{0x97, 0x1f, 0, 0}, 0x4000)       // auipc t6, 1
	riscv.Decode(&call, []byte{0xe7, 0x80, 0x8f, 0xff}, 0x4004) // jalr ra, -8(t6)
	if target, ok := callTarget(&high, &call); !ok || target != 0x4ff8 {
		t.Errorf("got %#x, %v; want 0x4ff8", target, ok)
	}
}
