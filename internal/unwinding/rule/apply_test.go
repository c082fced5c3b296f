package rule

import (
	"encoding/binary"
	"testing"

	"example.com/unspool/machine"
)

const (
	sp            = 0x7000
	returnAddress = 0x1234
	rbx, rsp      = 3, 7
	x19, x30      = 19, 30
	arm64SP       = 31
	t0, ra        = 5, 1
)

// stackAt returns a Memory that holds these words, from addr on.
func stackAt(addr uint64, words ...uint64) *Memory {
	data, _ := binary.Append(nil, binary.LittleEndian, words)
	return &Memory{Stack: machine.Bytes{Addr: addr, Data: data}}
}

func saved(offset int32) Loc { return Loc{Kind: AtCFA, Offset: offset} }

func step(t *testing.T, r *Rule, regs machine.Regs, mem *Memory, exact bool) *machine.Regs {
	t.Helper()
	var out Step
	if err := r.Apply(&out, &regs, mem, exact).Err(regs.Arch()); err != nil {
		t.Fatal(err)
	}
	return &out.Regs
}

// GCC's tables for x86-64 go on naming the slot of rbx after "pop %rbx".
func TestPoppedSlotsOfX86(t *testing.T) {
	const inRegister, inSlot = 1, 2
	for _, c := range []struct {
		name  string
		slot  int32
		mem   *Memory
		exact bool
		want  uint64
	}{
		{"the capture starts at SP, as perf's does", -16, stackAt(sp, returnAddress), true, inRegister},
		{"the slot is in the red zone, where a leaf may keep it", -16, stackAt(sp-8, inSlot, returnAddress), true, inSlot},
		{"the slot is below the red zone", -144, stackAt(sp-136, []uint64{inSlot, 17: returnAddress}...), true, inRegister},
		{"a function that is making a call is not in its epilogue", -144, stackAt(sp-136, []uint64{inSlot, 17: returnAddress}...), false, inSlot},
	} {
		r := Rule{CFA: Loc{RegPlus, rsp, 8}, Return: saved(-8)}
		r.Regs[rbx] = saved(c.slot)
		regs := machine.NewRegs(machine.AMD64, 0x1000, sp)
		regs.Set(rbx, inRegister)
		if got, _ := step(t, &r, regs, c.mem, c.exact).Get(rbx); got != c.want {
			t.Errorf("%s: rbx is %d, want %d", c.name, got, c.want)
		}
	}
}

// After "ldp x19, x30, [sp], #16" a signal handler may have overwritten both slots.
func TestPoppedSlotsOfARM64(t *testing.T) {
	r := Rule{CFA: Loc{RegPlus, arm64SP, 0}, Return: saved(-8)}
	r.Regs[x19], r.Regs[x30] = saved(-16), saved(-8)
	regs := machine.NewRegs(machine.ARM64, 0x1000, sp)
	regs.Set(x19, 7)
	regs.Set(x30, returnAddress)
	caller := step(t, &r, regs, stackAt(sp-16, 0xbad, 0xbad), true)
	if got, _ := caller.Get(x19); got != 7 || caller.PC() != returnAddress {
		t.Errorf("x19 is %#x and pc is %#x", got, caller.PC())
	}
}

func TestLinkRegisterOfTheCaller(t *testing.T) {
	const inLink, inT0, onStack = 0x100, 0x200, 0x300
	for _, c := range []struct {
		name        string
		ret, link   Loc
		interrupted bool
		want        uint64 // 0 for unknown
	}{
		{name: "a leaf returns through it", ret: Loc{RegPlus, ra, 0}},
		{name: "it is reloaded from the stack", ret: saved(-8), link: saved(-8)},
		{name: "the rule leaves it out, and returns through the stack", ret: saved(-8)},
		{name: "millicode returns through t0 and spares it", ret: Loc{RegPlus, t0, 0}, want: inLink},
		{name: "a signal came just after a return", ret: saved(-8), link: saved(-8), interrupted: true, want: onStack},
	} {
		r := Rule{CFA: Loc{RegPlus, 2, 8}, Return: c.ret, Interrupted: c.interrupted}
		r.Regs[ra] = c.link
		regs := machine.NewRegs(machine.RISCV64, 0x1000, sp)
		regs.Set(ra, inLink)
		regs.Set(t0, inT0)
		if got, _ := step(t, &r, regs, stackAt(sp, onStack), true).Get(ra); got != c.want {
			t.Errorf("%s: ra is %#x, want %#x", c.name, got, c.want)
		}
	}
}
